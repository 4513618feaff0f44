package process

import (
	"context"
	"encoding/json"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// A launch is what a process starts with. Its environment may hold secrets.
type launch struct {
	Argv []string `json:"argv"`
	Env  []string `json:"env,omitempty"`
	User string   `json:"user,omitempty"`
	// Instance and Tainted belong to one start, and are empty in a definition.
	Instance string `json:"instance,omitempty"`
	Tainted  string `json:"tainted,omitempty"`
}

func launchOf(s providers.Service) launch {
	return launch{Argv: s.Argv(), Env: s.Env, User: s.User}
}

func (l launch) encode() []byte {
	// Strings always marshal.
	out, _ := json.MarshalIndent(l, "", "  ")
	return append(out, '\n')
}

// decodeLaunch gives an empty launch for a damaged file, which Define repairs.
func decodeLaunch(file []byte) launch {
	var l launch
	if json.Unmarshal(file, &l) != nil {
		return launch{}
	}
	return l
}

func (m *Manager) readLaunch(ctx context.Context, path string) (l launch, found bool, err error) {
	file, err := m.host.ReadFile(ctx, path)
	return decodeLaunch(file), err == nil, host.UnlessAbsent(err)
}

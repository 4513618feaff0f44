package foreign

import (
	"context"
	"strings"

	"github.com/etcdform/etcdform/providers/resolve"
)

// An Owner is what starts a member: a unit, a container, a unit that starts a container, or a static pod. The tags are
// a part of the format of takeover.json.
type Owner struct {
	Unit      string `json:"unit,omitempty"`
	Container string `json:"container,omitempty"`
	// RestartPolicy and RestartRetries are the container's.
	RestartPolicy  string   `json:"restart_policy,omitempty"`
	RestartRetries int      `json:"restart_retries,omitempty"`
	Manifests      []string `json:"manifests,omitempty"`

	// Files are moved away to disarm Unit. SharesName is true if etcdform's own unit or container takes the owner's name.
	Files      []string `json:"files,omitempty"`
	SharesName bool     `json:"shares_name,omitempty"`
}

func (o Owner) String() string {
	switch {
	case len(o.Manifests) > 0:
		return "the static pod " + o.Manifests[0]
	case o.Unit != "":
		return o.Unit
	case o.Container != "":
		return "the container " + o.Container
	}
	return "another program"
}

// Kind is a word for the owner.
func (o Owner) Kind() string {
	switch {
	case len(o.Manifests) > 0:
		return "static pod"
	case o.Container != "" && o.Unit == "":
		return "container"
	}
	return "unit"
}

// Name is the owner's as a providers.Service would have it.
func (o Owner) Name() string {
	if o.Container != "" {
		return o.Container
	} else if o.Unit != "" {
		return strings.TrimSuffix(o.Unit, ".service")
	}
	return "the static pod"
}

// YieldingTo returns the owner with all that must make way for a unit, or a container, of that name.
func (o Owner) YieldingTo(ctx context.Context, machine *resolve.Machine, name string, isContainer bool) (Owner, error) {
	o.SharesName = (isContainer && o.Container == name) || (!isContainer && o.Unit == name+".service")
	if o.Unit == "" {
		return o, nil
	}
	u, err := machine.Systemd().ReadForeign(ctx, o.Unit)
	if err != nil {
		return o, err
	}
	if o.Files, err = machine.Systemd().Links(ctx, u); err != nil || isContainer || !o.SharesName {
		return o, err
	}
	files, err := machine.Systemd().LocalFiles(ctx, o.Unit)
	o.Files = append(o.Files, files...)
	return o, err
}

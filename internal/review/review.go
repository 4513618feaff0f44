// Package review binds a run to the changes that somebody has seen. It is pure, but for the file of a saved plan.
package review

import (
	"strings"

	"github.com/etcdform/etcdform/internal/change"
)

// A Plan is what was shown. None of its text has a secret. The tags are the format of a saved plan.
type Plan struct {
	Changes []Change `json:"changes"`
	// Troubled are the blocks that had a problem.
	Troubled []string  `json:"troubled,omitempty"`
	Clusters []Cluster `json:"clusters,omitempty"`
}

// A Change is a change.Change without the means to make it.
type Change struct {
	Address string      `json:"address"`
	Kind    change.Kind `json:"kind"`
	Subject string      `json:"subject"`
	Summary string      `json:"summary"`
	// Keys has the revision of each key that the change writes, and zero for a key that does not exist.
	Keys map[string]int64 `json:"keys,omitempty"`
	// Rights has a line for each role or permission that the change grants or revokes.
	Rights  []string `json:"rights,omitempty"`
	Resumes bool     `json:"-"`
}

// Describe converts a change. hide removes secrets.
func Describe(c change.Change, hide func(string) string) Change {
	described := Change{Address: c.Address, Kind: c.Kind, Subject: hide(c.Subject), Summary: hide(c.Summary), Resumes: c.Resumes}
	for _, right := range c.Rights {
		described.Rights = append(described.Rights, strings.ToValidUTF8(hide(right), "?"))
	}
	if c.Keys != nil {
		described.Keys = map[string]int64{}
		for key, revision := range c.Keys {
			// Keys with secret names may look alike, and then the newest write stands for all.
			name := strings.ToValidUTF8(hide(key), "?")
			described.Keys[name] = max(described.Keys[name], revision)
		}
	}
	return described
}

// A Cluster holds the facts that a plan's changes do not show, and that its reader relied on.
type Cluster struct {
	Address string `json:"address"`
	// Identity is empty before the cluster exists.
	Identity string `json:"identity,omitempty"`
	// Foreign are the IDs of the members that the files do not declare.
	Foreign []string `json:"foreign,omitempty"`
	Alarms  []string `json:"alarms,omitempty"`
}

// Package record remembers what was applied where. Convergence never needs it:
// it serves to notice blocks that were removed and clusters that vanished. It
// holds no secret and no key's value.
package record

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/applied"
)

// Record is what one workspace has applied. The zero value is an empty one.
type Record struct {
	// Serial counts writes, and is 0 for a record that is not stored.
	Serial uint64 `json:"serial"`
	// Files are all that its resources were applied from, sorted, and relative to
	// the directory of the configuration, so that a checkout may move.
	Files []string `json:"files,omitempty"`
	// Resources and Clusters are sorted by address.
	Resources []Resource `json:"resources,omitempty"`
	Clusters  []Cluster  `json:"clusters,omitempty"`
	// Applied is kept here only for files that declare no member, and so have no host to keep it.
	Applied applied.Mark `json:"applied,omitzero"`
}

// Resource is an applied block, with what it takes to find it once the block is
// gone. A fact that would reveal a secret is empty.
type Resource struct {
	Address string `json:"address"`
	Type    string `json:"type"`
	// Host is the address of a host block, and empty for this machine.
	Host string `json:"host,omitempty"`
	// Origin tells apart the configurations that share a backend.
	Origin string `json:"origin,omitempty"`
	// ClusterName is the name by which hosts know the cluster of Members.
	ClusterName string `json:"cluster_name,omitempty"`

	Installation *Installation `json:"installation,omitempty"`
	Members      []Member      `json:"members,omitempty"`
	Key          *Key          `json:"key,omitempty"`
	Prefix       *Prefix       `json:"prefix,omitempty"`
	Certificate  *Certificate  `json:"certificate,omitempty"`
	Backup       *Backup       `json:"backup,omitempty"`
}

// Installation identifies binaries or an image.
type Installation struct {
	Method     string `json:"method"`
	Version    string `json:"version,omitempty"`
	Source     string `json:"source,omitempty"`
	Checksum   string `json:"checksum,omitempty"`
	BinDir     string `json:"bin_dir,omitempty"`
	Repo       string `json:"repo,omitempty"`
	Tag        string `json:"tag,omitempty"`
	InstallDir string `json:"install_dir,omitempty"`
	// Partial says that a fact was left out as a secret.
	Partial bool `json:"partial,omitempty"`
}

// Member names the description on a host, which says all else about a member.
type Member struct {
	Name string `json:"name"`
	Host string `json:"host,omitempty"`
	// Place tells apart the machines that configurations in one backend call Host.
	Place string `json:"place,omitempty"`
	// Installation is set if the member may have installed its own etcd.
	Installation *Installation `json:"installation,omitempty"`
}

// Key is the name of a key, a role or a user, and the way to its cluster, less any password.
type Key struct {
	// Name is bytes because a key need not be UTF-8.
	Name      []byte   `json:"name"`
	Cluster   string   `json:"cluster,omitempty"`
	Endpoints []string `json:"endpoints,omitempty"`
	CAFile    string   `json:"ca_file,omitempty"`
	CertFile  string   `json:"cert_file,omitempty"`
	KeyFile   string   `json:"key_file,omitempty"`
	Username  string   `json:"username,omitempty"`
	// Servers are the addresses of the blocks that the connection led to.
	Servers []string `json:"servers,omitempty"`
	// Sensitive says that the value that was applied must not be shown.
	Sensitive bool `json:"sensitive,omitempty"`
}

// Prefix is the keys that a block set. Its Name is the prefix, under which other
// keys are not the block's.
type Prefix struct {
	Key
	Keys [][]byte `json:"keys,omitempty"`
}

// Certificate is where a client's files are: in Directory under their default names, or else at the three paths.
type Certificate struct {
	Directory string `json:"directory"`
	CAFile    string `json:"ca_file,omitempty"`
	CertFile  string `json:"cert_file,omitempty"`
	KeyFile   string `json:"key_file,omitempty"`
}

// Backup names the timers on the hosts of the cluster at an address.
type Backup struct {
	Name      string `json:"name"`
	Cluster   string `json:"cluster"`
	Directory string `json:"directory,omitempty"`
}

// Cluster is one that has been created, and whose data has not been deleted.
type Cluster struct {
	Address string `json:"address"`
	// Local says that the cluster has had a member on this machine, which a later
	// run must observe although no host block names it.
	Local bool `json:"local,omitempty"`
	// Revoked are the serial numbers of its revoked certificates, for a restore onto hosts that have none of its files.
	Revoked []string `json:"revoked,omitempty"`
}

// Empty reports whether there is nothing to remember.
func (r *Record) Empty() bool { return len(r.Resources)+len(r.Clusters) == 0 }

// StaleOver reports whether r is not based on what is stored. A record that was
// lost may be written again.
func (r *Record) StaleOver(stored *Record) bool {
	return stored.Serial != r.Serial && stored.Serial != 0
}

// Cluster returns the cluster at an address, if it is known.
func (r *Record) Cluster(address string) (Cluster, bool) {
	if at := slices.IndexFunc(r.Clusters, func(c Cluster) bool { return c.Address == address }); at >= 0 {
		return r.Clusters[at], true
	}
	return Cluster{}, false
}

// An Update is what one run did. What it does not mention stays as it is.
type Update struct {
	Files   []string
	Applied []Resource
	Created []Cluster
	// Removed and Erased are addresses: of resources, and of clusters whose data
	// was deleted.
	Removed, Erased []string
}

// With returns the record after an update.
func (r *Record) With(u Update) *Record {
	next := &Record{
		Serial:    r.Serial,
		Files:     r.Files,
		Applied:   r.Applied,
		Resources: merge(r.Resources, u.Applied, u.Removed, func(r Resource) string { return r.Address }),
		Clusters:  merge(r.Clusters, u.Created, u.Erased, func(c Cluster) string { return c.Address }),
	}
	if len(u.Applied)+len(u.Created) > 0 {
		next.Files = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Files, u.Files))))
	}
	return next
}

func merge[T any](old, added []T, removed []string, address func(T) string) []T {
	merged := slices.Grow([]T(nil), max(len(old), len(added)))
	skip := make(map[string]bool, len(added)+len(removed))
	for _, gone := range removed {
		skip[gone] = true
	}
	for _, items := range [][]T{added, old} {
		for _, item := range items {
			if !skip[address(item)] {
				skip[address(item)] = true
				merged = append(merged, item)
			}
		}
	}
	slices.SortFunc(merged, func(a, b T) int { return strings.Compare(address(a), address(b)) })
	return merged
}

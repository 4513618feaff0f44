package prune

import (
	"bytes"
	"slices"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/record"
)

// origins returns the marks of this configuration's entries, first the one for
// new entries. A configuration is recognised by its checkout, and in another checkout by
// a recorded member or key that it also manages. Without a backend block, nothing else
// shares the record, and the only mark is "".
func origins(files *config.Config, recorded *record.Record, place Place) (origins []string) {
	if !files.Backend.Shared() {
		return []string{""}
	}
	own, others := place.Checkout, map[string]*record.Resource{}
	for i, entry := range recorded.Resources {
		if entry.Origin != own && entry.Origin != "" {
			others[entry.Address] = &recorded.Resources[i]
		}
	}
	if len(others) > 0 {
		Entries(files, place, func(entry record.Resource, _ bool) {
			if other := others[entry.Address]; other != nil && !slices.Contains(origins, other.Origin) && sameThing(entry, *other) {
				origins = append(origins, other.Origin)
			}
		})
	}
	return append(origins, own)
}

// sameThing reports whether two entries of one address are one member, or one
// item on one server. Unrelated configurations often have the same labels and
// installations. A key in a declared server proves nothing either: the server's members decide.
func sameThing(a, b record.Resource) bool {
	x, y := keyOf(a), keyOf(b)
	if x == nil || y == nil {
		return a.Backup == nil && slices.ContainsFunc(a.Members, func(m record.Member) bool {
			return slices.ContainsFunc(b.Members, func(other record.Member) bool { return m.Name == other.Name && m.Place == other.Place })
		})
	}
	shared := func(endpoint string) bool { return slices.Contains(y.Endpoints, endpoint) }
	// Sensitive endpoints are not recorded.
	oneServer := len(x.Endpoints)+len(y.Endpoints) == 0 || slices.ContainsFunc(x.Endpoints, shared)
	return len(x.Servers) == 0 && a.Host == b.Host && oneServer && bytes.Equal(x.Name, y.Name)
}

func keyOf(e record.Resource) *record.Key {
	if e.Prefix != nil {
		return &e.Prefix.Key
	}
	return e.Key
}

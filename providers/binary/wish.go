package binary

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
)

// A wish is a request, with what is known of its source without the network.
// It decides which installations the request stands for.
type wish struct {
	providers.Installation
	// source has a checksum if it is a local file.
	source release.Origin
}

func (i *Installer) identify(ctx context.Context, want providers.Installation) (w wish, err error) {
	w.Installation = want
	if want.Source != "" {
		w.source, err = i.store.Identify(ctx, want.Source)
	}
	return w, err
}

// open reports whether the request leaves the choice of etcd to us.
func (w wish) open() bool { return w.Version == nil && w.Source == "" }

func (w wish) allowsVersion(in installation) bool {
	return w.Version == nil || w.Version.Equal(in.version)
}

func (w wish) allowsOrigin(o release.Origin) bool {
	switch {
	case w.Checksum != "" && o.Checksum != w.Checksum:
		return false
	case w.Source == "":
		return w.Checksum != "" || o.Kind == release.FromRelease
	case w.source.Checksum != "":
		return o.Checksum == w.source.Checksum
	case w.Checksum != "":
		// The query may be a signature that differs on every run.
		return o.Location == w.source.Location
	}
	return o.ID == w.source.ID
}

func (w wish) satisfiedBy(in installation) bool {
	if !w.allowsVersion(in) {
		return false
	}
	// Moving a member to another build of its version would restart it for nothing.
	if w.Source == "" && w.Checksum == "" && (w.open() || in.program() == w.Current) {
		return true
	}
	return slices.ContainsFunc(in.origins, w.allowsOrigin)
}

// pick prefers what the member runs, and then the highest version.
func (w wish) pick(all []installation) (found installation, ok bool) {
	for _, in := range all {
		if w.satisfiedBy(in) && (!ok || in.program() == w.Current) {
			found, ok = in, true
		}
	}
	return found, ok
}

// guess finds, for a request that no manifest satisfies, an installation that
// it must mean all the same. It uses no network.
func (i *Installer) guess(ctx context.Context, inv inventory, w wish) (installation, bool) {
	matches := func(in installation) bool {
		if w.Source == "" && w.Checksum == "" {
			return w.allowsVersion(in)
		}
		return len(in.origins) == 0 && w.allowsVersion(in) && (w.Version != nil || in.program() == w.Current)
	}
	if w.source.Checksum != "" {
		if !slices.ContainsFunc(inv.all, func(in installation) bool { return len(in.origins) == 0 }) {
			return installation{}, false
		}
		b, err := i.store.Get(ctx, w.request(inv))
		matches = func(in installation) bool { return err == nil && in.dir == inv.home(b).dir }
	}
	if n := slices.IndexFunc(inv.all, matches); n >= 0 {
		return inv.all[n], true
	}
	return installation{}, false
}

func (w wish) request(inv inventory) release.Request {
	return release.Request{Platform: inv.platform(), Version: w.Version, Source: w.Source, Checksum: w.Checksum, Mirror: w.Mirror}
}

package binary

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
)

// A request is a block's settings, with what is known of the source without the network.
// It decides which installations match the settings.
type request struct {
	settings providers.Installation
	// source has a checksum if it is a local file.
	source release.Origin
}

func (i *Installer) identify(ctx context.Context, settings providers.Installation) (r request, err error) {
	r.settings = settings
	if settings.Source != "" {
		r.source, err = i.store.Identify(ctx, settings.Source)
	}
	return r, err
}

// anyVersion reports whether the request leaves the choice of etcd to etcdform.
func (r request) anyVersion() bool { return r.settings.Version == nil && r.settings.Source == "" }

func (r request) allowsVersion(in installation) bool {
	return r.settings.Version == nil || r.settings.Version.Equal(in.version)
}

func (r request) allowsOrigin(o release.Origin) bool {
	switch {
	case r.settings.Checksum != "" && o.Checksum != r.settings.Checksum:
		return false
	case r.settings.Source == "":
		return r.settings.Checksum != "" || o.Kind == release.FromRelease
	case r.source.Checksum != "":
		return o.Checksum == r.source.Checksum
	case r.settings.Checksum != "":
		// The query may be a signature that differs on every run.
		return o.Location == r.source.Location
	}
	return o.ID == r.source.ID
}

func (r request) satisfiedBy(in installation) bool {
	if !r.allowsVersion(in) {
		return false
	}
	// Moving a member to another build of its version would restart it for nothing.
	if !r.pinned() && (r.anyVersion() || in.program() == r.settings.Current) {
		return true
	}
	return slices.ContainsFunc(in.origins, r.allowsOrigin)
}

// pick prefers what the member runs, and then the highest version.
func (r request) pick(all []installation) (found installation, ok bool) {
	for _, in := range all {
		if r.satisfiedBy(in) && (!ok || in.program() == r.settings.Current) {
			found, ok = in, true
		}
	}
	return found, ok
}

// guess finds, for a request that no manifest satisfies, an installation that
// it must mean all the same. It uses no network.
func (i *Installer) guess(ctx context.Context, inv inventory, r request) (installation, bool) {
	matches := func(in installation) bool {
		if !r.pinned() {
			return r.allowsVersion(in)
		}
		return len(in.origins) == 0 && r.allowsVersion(in) && (r.settings.Version != nil || in.program() == r.settings.Current)
	}
	if r.source.Checksum != "" {
		if !slices.ContainsFunc(inv.all, func(in installation) bool { return len(in.origins) == 0 }) {
			return installation{}, false
		}
		b, err := i.store.Get(ctx, r.download(inv))
		matches = func(in installation) bool { return err == nil && in.dir == inv.home(b).dir }
	}
	if n := slices.IndexFunc(inv.all, matches); n >= 0 {
		return inv.all[n], true
	}
	return installation{}, false
}

func (r request) download(inv inventory) release.Request {
	return release.Request{
		Platform: inv.platform(), Version: r.settings.Version,
		Source: r.settings.Source, Checksum: r.settings.Checksum, Mirror: r.settings.Mirror,
	}
}

// pinned reports whether the request names one build of etcd, and not only a version.
func (r request) pinned() bool { return r.settings.Source != "" || r.settings.Checksum != "" }

package binary

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
)

// choose decides what a request stands for on this host, and fetches programs
// only if the host lacks them.
func (i *Installer) choose(ctx context.Context, inv inventory, settings providers.Installation) (desiredState, currentState, error) {
	r, err := i.identify(ctx, settings)
	if err != nil {
		return desiredState{}, currentState{}, err
	}
	if r.anyVersion() && r.settings.Checksum != "" {
		return desiredState{}, currentState{}, change.Refuse("`checksum` needs the `version` or `source` that it belongs to")
	}
	if running, ok, err := i.currentElsewhere(ctx, inv, r); err != nil {
		return desiredState{}, currentState{}, err
	} else if ok {
		return i.relocate(ctx, inv, r, running)
	}
	if settings.Foreign != nil {
		return i.copyForeign(ctx, inv, r)
	}
	candidates := inv.all
	if running, ok := inv.at(path.Dir(r.settings.Current)); ok {
		candidates = inv.with(running)
	}
	if in, ok := r.pick(candidates); ok {
		return i.keep(ctx, inv, r, in)
	}

	var b *release.Bundle
	if version := cmp.Or(r.settings.Fallback, i.store.BuiltinVersion()); !r.anyVersion() {
		b, err = i.store.Get(ctx, r.download(inv))
	} else if version != nil {
		b, err = i.builtinOrRelease(ctx, inv, r, *version)
	} else {
		err = change.Refuse("%s has no etcd installed, and this program has none built in; give `version` or `source`", i.host.Name())
	}
	if err != nil {
		return desiredState{}, currentState{}, err
	}
	in := inv.home(b)
	current, err := i.observe(ctx, in)
	in.files = filesOf(b)
	return desiredState{target: in, bundle: b}, current, err
}

func (i *Installer) builtinOrRelease(ctx context.Context, inv inventory, r request, version semver.Version) (*release.Bundle, error) {
	if i.store.HasBuiltin(version, inv.platform()) {
		return i.store.Builtin(ctx)
	}
	return i.store.Get(ctx, release.Request{Platform: inv.platform(), Version: &version, Mirror: r.settings.Mirror})
}

// keep returns the desired state of an installation that stays, repaired if need be.
func (i *Installer) keep(ctx context.Context, inv inventory, r request, in installation) (desiredState, currentState, error) {
	current, err := i.observe(ctx, in)
	if err != nil {
		return desiredState{}, current, err
	}
	desired := desiredState{target: in}
	if found := current.files(); desired.target.files == nil && in.namedAfter(found) {
		desired.target.files = found
	}
	if desired.target.files != nil && len(desired.uploads(current)) == 0 {
		return desired, current, nil
	}
	if desired.bundle, err = i.replacement(ctx, inv, r, in); err != nil {
		return desiredState{}, current, fmt.Errorf("%s on %s needs repair: %w", in.dir, i.host.Name(), err)
	}
	desired.target.files = filesOf(desired.bundle)
	// The replacement may be another build. A server that is intact stays, since
	// members run it, and so does all else that is.
	if server, ok := in.files[release.Server]; ok && current.programs[release.Server].file.same(server) {
		fresh := desired.target.files
		desired.target.files = maps.Clone(in.files)
		for name, f := range in.files {
			if f.Link != "" || current.programs[name].file.same(f) {
				continue
			}
			if desired.target.files[name] = fresh[name]; fresh[name].SHA256 == "" {
				delete(desired.target.files, name)
			}
		}
	}
	return desired, current, nil
}

// replacement returns programs of a damaged installation's version, from where
// it came if that is known.
func (i *Installer) replacement(ctx context.Context, inv inventory, r request, in installation) (*release.Bundle, error) {
	download := r.download(inv)
	download.Version = &in.version
	if r.settings.Source != "" {
		if n := slices.IndexFunc(in.origins, r.allowsOrigin); n >= 0 {
			download.Checksum = in.origins[n].Checksum
		}
		return i.store.Get(ctx, download)
	}
	var failed error
	for _, o := range in.origins {
		if o.Kind == release.FromBuiltin {
			return i.builtinOrRelease(ctx, inv, r, in.version)
		}
		if r.settings.Checksum != "" && r.settings.Checksum != o.Checksum || o.Kind == release.FromRelease && r.settings.Mirror != "" {
			continue
		}
		b, err := i.store.Get(ctx, release.Request{
			Platform: download.Platform, Version: download.Version, Source: o.Location, Checksum: o.Checksum, Recorded: true,
		})
		if err == nil {
			b.Origin = o
			return b, nil
		}
		failed = fmt.Errorf("%w (it was installed from there; `source` or `mirror` can name another place)", err)
	}
	if failed != nil && r.settings.Mirror == "" {
		return nil, failed
	}
	if len(in.origins) == 0 && i.store.HasBuiltin(in.version, download.Platform) {
		if b, err := i.store.Builtin(ctx); err != nil || r.anyVersion() || in.namedAfter(filesOf(b)) {
			return b, err
		}
	}
	return i.store.Get(ctx, download)
}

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
	if !r.pinned() && (r.anyVersion() || in.program() == r.settings.Current || (r.settings.Adopted && in.files != nil && len(in.origins) == 0)) {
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

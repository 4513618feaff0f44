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
func (i *Installer) choose(ctx context.Context, inv inventory, want providers.Installation) (goal, condition, error) {
	w, err := i.identify(ctx, want)
	if err != nil {
		return goal{}, condition{}, err
	}
	if w.open() && w.Checksum != "" {
		return goal{}, condition{}, change.Refuse("`checksum` needs the `version` or `source` that it belongs to")
	}
	candidates := inv.all
	if current, ok := inv.at(path.Dir(w.Current)); ok {
		candidates = inv.with(current)
	}
	if in, ok := w.pick(candidates); ok {
		return i.keep(ctx, inv, w, in)
	}

	var b *release.Bundle
	if version := cmp.Or(w.Fallback, i.store.BuiltinVersion()); !w.open() {
		b, err = i.store.Get(ctx, w.request(inv))
	} else if version != nil {
		b, err = i.builtinOrRelease(ctx, inv, w, *version)
	} else {
		err = change.Refuse("%s has no etcd installed, and this program has none built in; give `version` or `source`", i.host.Name())
	}
	if err != nil {
		return goal{}, condition{}, err
	}
	in := inv.home(b)
	seen, err := i.examine(ctx, in)
	in.files = filesOf(b)
	return goal{installation: in, bundle: b}, seen, err
}

func (i *Installer) builtinOrRelease(ctx context.Context, inv inventory, w wish, version semver.Version) (*release.Bundle, error) {
	if i.store.HasBuiltin(version, inv.platform()) {
		return i.store.Builtin(ctx)
	}
	return i.store.Get(ctx, release.Request{Platform: inv.platform(), Version: &version, Mirror: w.Mirror})
}

// keep returns the goal for an installation that stays, repaired if need be.
func (i *Installer) keep(ctx context.Context, inv inventory, w wish, in installation) (goal, condition, error) {
	seen, err := i.examine(ctx, in)
	if err != nil {
		return goal{}, seen, err
	}
	g := goal{installation: in}
	if found := seen.files(); g.files == nil && in.namedAfter(found) {
		g.files = found
	}
	if g.files != nil && len(g.uploads(seen)) == 0 {
		return g, seen, nil
	}
	if g.bundle, err = i.replacement(ctx, inv, w, in); err != nil {
		return goal{}, seen, fmt.Errorf("%s on %s needs repair: %w", in.dir, i.host.Name(), err)
	}
	g.files = filesOf(g.bundle)
	// The replacement may be another build. A server that is intact stays, since
	// members run it, and so does all else that is.
	if server, ok := in.files[release.Server]; ok && seen.programs[release.Server].same(server) {
		fresh := g.files
		g.files = maps.Clone(in.files)
		for name, f := range in.files {
			if f.Link != "" || seen.programs[name].same(f) {
				continue
			}
			if g.files[name] = fresh[name]; fresh[name].SHA256 == "" {
				delete(g.files, name)
			}
		}
	}
	return g, seen, nil
}

// replacement returns programs of a damaged installation's version, from where
// it came if that is known.
func (i *Installer) replacement(ctx context.Context, inv inventory, w wish, in installation) (*release.Bundle, error) {
	r := w.request(inv)
	r.Version = &in.version
	if w.Source != "" {
		if n := slices.IndexFunc(in.origins, w.allowsOrigin); n >= 0 {
			r.Checksum = in.origins[n].Checksum
		}
		return i.store.Get(ctx, r)
	}
	var failed error
	for _, o := range in.origins {
		if o.Kind == release.FromBuiltin {
			return i.builtinOrRelease(ctx, inv, w, in.version)
		}
		if w.Checksum != "" && w.Checksum != o.Checksum || o.Kind == release.FromRelease && w.Mirror != "" {
			continue
		}
		b, err := i.store.Get(ctx, release.Request{
			Platform: r.Platform, Version: r.Version, Source: o.Location, Checksum: o.Checksum, Recorded: true,
		})
		if err == nil {
			b.Origin = o
			return b, nil
		}
		failed = fmt.Errorf("%w (it was installed from there; `source` or `mirror` can name another place)", err)
	}
	if failed != nil && w.Mirror == "" {
		return nil, failed
	}
	if len(in.origins) == 0 && i.store.HasBuiltin(in.version, r.Platform) {
		if b, err := i.store.Builtin(ctx); err != nil || w.open() || in.namedAfter(filesOf(b)) {
			return b, err
		}
	}
	return i.store.Get(ctx, r)
}

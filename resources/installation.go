package resources

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/binary"
)

// Installation is etcd_installation, etcd_installation_binary and
// etcd_installation_docker.
type Installation struct {
	Spec   spec.Installation
	Site   *site.Site
	Delete bool
	// Former is what the record has for the block, or nil.
	Former *providers.Installation
}

func (i *Installation) Plan(ctx context.Context) change.Plan {
	if i.Delete {
		return i.withAddress(i.uninstall(ctx, false))
	}
	method, err := i.Site.Method(ctx, i.Spec.Method)
	if err != nil {
		return i.withAddress(change.Plan{}, err)
	}
	var plan change.Plan
	if i.moved(ctx, method) {
		plan, err = i.Site.Relocate(ctx, *i.Former, i.Spec.Installation)
	} else {
		_, plan, err = i.Site.Installer(method).Install(ctx, i.Spec.Installation)
	}
	elsewhere := func(d spec.Installation) bool {
		return i.Site.Installer(d.Method).OnHost() && d.BinDir != i.Spec.BinDir
	}
	if i.Site.Installer(method).OnHost() && len(plan.Changes) > 0 && slices.ContainsFunc(i.Site.Installations, elsewhere) {
		plan.Notef("", change.Remark, "the links in every bin_dir of this host follow its highest version, whichever block installs it")
	}
	return i.withAddress(plan, err)
}

func (i *Installation) Destroy(ctx context.Context, _ bool) change.Plan {
	return i.withAddress(i.uninstall(ctx, true))
}

func (i *Installation) uninstall(ctx context.Context, destroying bool) (change.Plan, error) {
	method, err := i.Site.Method(ctx, i.Spec.Method)
	if err != nil {
		return change.Plan{}, err
	}
	all := []providers.Installation{i.Spec.Installation}
	if i.moved(ctx, method) {
		all = append(all, *i.Former)
	}
	return i.Site.Uninstall(ctx, method, destroying, func(spec.Installation) bool { return false }, all...)
}

// moved reports whether the block had another install_dir when it was last applied.
func (i *Installation) moved(ctx context.Context, method string) bool {
	if i.Former == nil || i.Former.InstallDir == i.Spec.InstallDir || !i.Site.Installer(method).OnHost() {
		return false
	}
	facts, err := i.Site.Facts(ctx)
	return err == nil && binary.InstallDir(facts.Layout, i.Former.InstallDir) != binary.InstallDir(facts.Layout, i.Spec.InstallDir)
}

func (i *Installation) withAddress(part change.Plan, err error) (plan change.Plan) {
	if err != nil {
		return plan.Fail(i.Spec.Address, err)
	}
	plan.Add(i.Spec.Address, "", part.Changes...)
	plan.Adopt(i.Spec.Address, part.Notes...)
	return plan
}

package binary

import (
	"context"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/release"
)

// warnOfCLibrary warns if a built-in etcd that is not static is about to be copied to another machine.
func (i *Installer) warnOfCLibrary(ctx context.Context, inv inventory, desired desiredState, current currentState) {
	isSent := !inv.facts.Local && desired.bundle != nil && desired.bundle.Origin.Kind == release.FromBuiltin && len(desired.uploads(current)) > 0
	if isSent && i.store.BuiltinNeedsLibraries() {
		change.Warn(ctx, "this etcdform was built with cgo, so its built-in etcd needs this machine's C library, and may not run on your hosts. "+
			"Build etcdform with CGO_ENABLED=0, or set `version` to install an official release")
	}
}

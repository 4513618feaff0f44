package etcdform

import "runtime/debug"

const modulePath = "github.com/etcdform/etcdform"

// linkedVersion is set by `make dist VERSION=...`, for sources in which Go finds no repository.
var linkedVersion string

// Version returns the version of etcdform in the running program, or "devel"
// where the build did not record one.
func Version() string {
	if linkedVersion != "" {
		return linkedVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if module.Path == modulePath && module.Version != "" && module.Version != "(devel)" {
				return module.Version
			}
		}
	}
	return "devel"
}

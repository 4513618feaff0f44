// Package bridge lets the command reach the files that the root package has loaded, which the Go API does not export.
package bridge

import (
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/secret"
)

// Files returns the files of an *etcdform.Config, and the filter for their secrets. The root
// package sets it, since this package cannot import that type.
var Files func(loaded any) (*config.Config, secret.Filter)

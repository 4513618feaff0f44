package etcdform

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/watch"
)

// WatchOptions say what [Config.Watch] may do.
type WatchOptions struct {
	// Targets are the addresses to work on. None means all.
	Targets []string
	// Cluster is the name or address of the one cluster to work on, with the blocks that use it. Empty means all.
	Cluster string
	// Interval is the time between two rounds. Zero means one minute.
	Interval time.Duration
	// Listen is the address of /metrics, /healthz and the page, such as "127.0.0.1:9379". Empty opens no port.
	Listen string
	// Allow has the kinds of [Change] that may be made although they disrupt, such as "restart".
	Allow []string
	// Confirmed makes those also in a cluster with confirm = true.
	Confirmed bool

	_ struct{}
}

// Watch keeps the clusters healthy until ctx ends, and then returns nil. In each round it loads the files again, makes the changes
// that disrupt nothing, and runs [Config.Doctor]. It defragments by the maintenance block, and pushes to the stores that have an
// interval, which needs [Options.Storage] and [Options.Builtin]. It reports to [Options.Logger], and a failure does not end it.
func (c *Config) Watch(ctx context.Context, o WatchOptions) error {
	files := func(c *Config) *watch.Files {
		options := c.clusterOptions(ClusterOptions{Cluster: o.Cluster, Targets: o.Targets})
		// A round that finds the locks taken leaves the work to the next.
		options.LockTimeout = 0
		return &watch.Files{Config: c.loaded, Options: options}
	}
	options := watch.Options{Interval: cmp.Or(o.Interval, time.Minute), Listen: o.Listen, Confirmed: o.Confirmed, Version: Version()}
	for _, kind := range o.Allow {
		options.Allow = append(options.Allow, change.Kind(strings.TrimSpace(kind)))
	}
	options.Tools, options.NoTools = c.tools()
	options.Load = func() (*watch.Files, error) {
		again, err := load(c.options)
		if err != nil {
			return nil, err
		}
		return files(again), nil
	}
	return c.secrets.error(watch.Run(ctx, files(c), options))
}

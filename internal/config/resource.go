package config

import (
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/engine"
)

// resource is what every resource block has.
type resource struct {
	engine.Block
	// on is the address of the resource's host, or "" for this machine.
	on string
	at hcl.Range
	// path is the key of an etcd_key, or the prefix of an etcd_prefix.
	path string
}

func (r *reader) resource() *resource {
	b := r.block
	res := &resource{
		Block: engine.Block{
			Address: b.Address, Base: b.Base, Needs: b.DependsOn,
			Retries:       r.integer("retries", 0, 0, 1000),
			RetryDelay:    r.duration("retry_delay", 2*time.Second),
			IgnoreFailure: r.boolean("ignore_failure", false),
		},
		on: r.reference("on", "host"),
		at: b.Range,
	}
	r.config.all = append(r.config.all, res)
	return res
}

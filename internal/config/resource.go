package config

import (
	"time"

	"github.com/hashicorp/hcl/v2"
)

// Block is what every resource block has.
type Block struct {
	// Base is Address without its for_each key, and Needs are the Bases of the blocks that this one depends on.
	Address, Base string
	Needs         []string
	Retries       int
	RetryDelay    time.Duration
	IgnoreFailure bool
	// Host is the address of the block's host, or "" for this machine.
	Host  string
	Range hcl.Range
	// Path is the key of an etcd_key, or the prefix of an etcd_prefix.
	Path string
}

func (r *reader) resource() *Block {
	b := &Block{
		Address: r.block.Address, Base: r.block.Base, Needs: r.block.DependsOn, Range: r.block.Range,
		Retries:       r.integer("retries"),
		RetryDelay:    r.duration("retry_delay"),
		IgnoreFailure: r.boolean("ignore_failure"),
		Host:          r.reference("on"),
	}
	r.config.Blocks = append(r.config.Blocks, b)
	return b
}

// ByAddress returns every resource block.
func (c *Config) ByAddress() map[string]*Block {
	blocks := make(map[string]*Block, len(c.Blocks))
	for _, b := range c.Blocks {
		blocks[b.Address] = b
	}
	return blocks
}

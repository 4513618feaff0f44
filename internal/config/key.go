package config

import (
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/resources"
)

type key struct {
	*resource
	resources.Key
	connection connection
}

func decodeKey(r *reader) {
	res := r.resource()
	r.alias("cacert", "ca_file")
	r.alias("cert", "cert_file")
	r.alias("client_key", "key_file")
	r.obsolete("etcdctl_bin", "etcdform has a client of its own.")
	action := r.choice("action", "set", "set", "delete", "watch")
	if action == "watch" {
		r.alias("watch_timeout", "timeout")
		r.obsolete("command_timeout", "A watch is bounded by watch_timeout, or timeout.")
	} else {
		r.alias("command_timeout", "timeout")
		r.obsolete("watch_timeout", `Only action = "watch" watches.`)
	}
	k := &key{resource: res, connection: r.connection(res), Key: resources.Key{
		Address:   res.Address,
		Key:       r.block.Name,
		Action:    action,
		TTL:       r.duration("ttl", 0),
		Timeout:   r.positiveDuration("timeout", connectTimeout),
		Sensitive: r.boolean("sensitive", false),
	}}
	if name, ok := r.bytes("key"); ok {
		if k.Key.Key = string(name); len(name) == 0 {
			r.invalid("key", "key must not be empty.")
		}
	}
	res.path = k.Key.Key
	r.exclusive("value", "value_file")
	if k.Value, k.HasValue = r.bytes("value"); k.HasValue {
		k.Sensitive = k.Sensitive || r.attribute("value").Sensitive
	} else if r.has("value_file") {
		k.Value, k.HasValue = r.file("value_file"), true
	}
	switch {
	case k.Action == "set" && !r.has("value") && !r.has("value_file"):
		r.errorf("", "Missing value", `Give value or value_file; value = "" sets an empty key.`)
	case k.TTL%time.Second != 0:
		r.invalid("ttl", "etcd counts ttl in whole seconds.")
	case k.TTL != 0 && k.Action != "set":
		r.warnf("ttl", "ttl has no effect", `Only action = "set" gives a key a lease.`)
	}
	r.config.keys = append(r.config.keys, k)
}

// addKeys batches the keys that share a connection and a place in the order.
func (r *Run) addKeys() {
	type batch struct {
		connection   connection
		needs, watch string
	}
	nodes := map[batch]*engine.Node{}
	var base, needs string
	for _, k := range r.config.keys {
		if !r.covers(k.resource) {
			continue
		}
		if k.Base != base {
			base, needs = k.Base, strings.Join(k.Needs, "\n")
		}
		id := batch{connection: k.connection, needs: needs}
		if k.Action == "watch" {
			id.watch = k.Address
		}
		if nodes[id] == nil {
			connection, after := r.connect(k.connection)
			nodes[id] = r.addNode(&resources.Keys{Connection: connection})
			nodes[id].After = after
		}
		node := nodes[id]
		keys := node.Resource.(*resources.Keys)
		keys.Keys, node.Blocks = append(keys.Keys, k.Key), append(node.Blocks, r.dataBlock(k.resource, k.connection))
	}
}

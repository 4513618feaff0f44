package config

import (
	"time"

	"github.com/etcdform/etcdform/internal/spec"
)

// Key is an etcd_key block.
type Key struct {
	*Block
	Spec       spec.Key
	Connection Connection
}

func decodeKey(r *reader) {
	res := r.resource()
	r.alias("cacert", "ca_file")
	r.alias("cert", "cert_file")
	r.alias("client_key", "key_file")
	r.obsolete("etcdctl_bin", "etcdform has a client of its own.")
	action := r.choice("action")
	if action == spec.KeyWatch {
		r.alias("watch_timeout", "timeout")
		r.obsolete("command_timeout", "A watch is bounded by watch_timeout, or timeout.")
	} else {
		r.alias("command_timeout", "timeout")
		r.obsolete("watch_timeout", `Only action = "watch" watches.`)
	}
	k := &Key{Block: res, Connection: r.connection(res, "password"), Spec: spec.Key{
		Address:   res.Address,
		Key:       r.block.Name,
		Action:    action,
		TTL:       r.duration("ttl"),
		Timeout:   r.duration("timeout"),
		Sensitive: r.boolean("sensitive"),
	}}
	if name, ok := r.bytes("key"); ok {
		k.Spec.Key = string(name)
		if len(name) == 0 {
			r.invalid("key", "key must not be empty.")
		}
	}
	res.Path = k.Spec.Key
	r.exclusive("value", "value_file")
	k.Spec.Value, k.Spec.HasValue = r.bytes("value")
	if k.Spec.HasValue {
		k.Spec.Sensitive = k.Spec.Sensitive || r.attribute("value").Sensitive
	} else if r.has("value_file") {
		k.Spec.Value, k.Spec.HasValue = r.file("value_file"), true
	}
	switch {
	case k.Spec.Action == spec.KeySet && !r.has("value") && !r.has("value_file"):
		r.errorf("", "Missing value", `Give value or value_file; value = "" sets an empty key.`)
	case k.Spec.TTL%time.Second != 0:
		r.invalid("ttl", "etcd counts ttl in whole seconds.")
	case k.Spec.TTL != 0 && k.Spec.Action != spec.KeySet:
		r.warnf("ttl", "ttl has no effect", `Only action = "set" gives a key a lease.`)
	}
	r.warnOfByteOrderMark(k.Spec)
	r.config.Keys = append(r.config.Keys, k)
}

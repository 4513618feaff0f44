package test

import (
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

func TestOnlyALocalTrialIsOfferedRemoval(t *testing.T) {
	t.Parallel()
	const removal = "--delete-data"
	lab := rig.NewLab(t, 1)
	h := lab.Hosts[0]
	all := membersOn(h, 2)
	cluster, service := all[:1], all[1:2]
	local := members{{"local", "127.0.0.1", 12379, 12380, nil}}

	step(t, "a cluster on this machine", func(t *testing.T) {
		onThisMachine(t).configure(freeMembers(t, 1).cluster()).run("apply").exits(0).says("serves at", removal)
	})
	o := overSSH(t, lab, "root")
	step(t, "a cluster on a host", func(t *testing.T) {
		o.in(t).configure(hostBlock(h), cluster.cluster()).run("apply").exits(0).says("serves at").hides(removal)
	})
	step(t, "a service here, beside a cluster that destroy would delete too", func(t *testing.T) {
		o.in(t).configure(hostBlock(h), cluster.cluster(), local.services()).run("apply").exits(0).says("Reach etcd").hides(removal)
	})
	step(t, "a service on a host", func(t *testing.T) {
		o.in(t).configure(hostBlock(h), service.services(on(h))).run("apply").exits(0).says("Reach etcd").hides(removal)
	})
}

package test

import (
	"regexp"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
)

func TestServiceAdviceAboutPeers(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 3), onThisMachine(t)
	const downAdvice = advice.Words("which is down, or remove it for good with")

	step(t, "a member that lacks peers", func(t *testing.T) {
		o := o.in(t).configure(ms.service(0, "service_timeout = 3"))
		o.apply().exits(1).advises(advice.Words("Start those members or open their peer ports"))
		o.configure(ms.service(1), ms.service(2)).apply().changed()
		put(t, ms[:1].client(t), "/kept", "yes")
		o.configure(ms.services()).appliesAndServes(ms)
	})

	step(t, "a restart that would lose the quorum", func(t *testing.T) {
		o, changed := o.in(t), ms.service(0, "max_txn_ops = 200")
		o.configure(ms.servicesStopping(2)).apply().changed()
		o.configure(changed).apply().exits(1).advises(advice.Words("bring back each member that is down, then apply again")).says(ms[2].name)
		o.configure(ms.service(2)).apply().changed()
		o.configure(changed).apply().changed(ms[0].address())
		o.configure(changed, ms.service(1), ms.service(2)).appliesAndServes(ms)
	})

	first := ms.service(0, "max_txn_ops = 200")
	step(t, "a prune while a member is down", func(t *testing.T) {
		o := o.in(t)
		o.configure(first, ms.service(1, set("action", "stop")), ms.service(2)).apply().changed()
		o.configure(first, ms.service(1, set("action", "stop"))).prune().exits(1).advises(downAdvice).says("Bring back " + ms[1].name)
		o.configure(first, ms.service(1)).apply().changed(ms[1].address())
		o.prune().changed(ms[2].address()).advises(advice.Words("its peers still count it as a voter"))
		ms[:2].serve(t, "/kept", "yes")
	})

	step(t, "a pruned member is still a voter", func(t *testing.T) {
		// The warning of the last step and this refusal lead to one command.
		listed := regexp.MustCompile(`(?m)^(\w+), started, ` + ms[2].name + `,`).FindStringSubmatch(ms[:2].etcdctlHere(t, "member", "list"))
		must(t, unless(listed != nil, "%s is not listed", ms[2].name))
		remove := o.in(t).configure(first).prune().exits(1).advises(downAdvice).quotedCommand("etcdctl member remove")
		equal(t, "the command", remove, []string{"member", "remove", listed[1]})
		ms[:2].etcdctlHere(t, remove...)
	})

	step(t, "a prune of one of two", func(t *testing.T) {
		o := o.in(t)
		r := o.prune().exits(1).advises(advice.Words("Take this member out with `etcdctl member remove"))
		ms[:1].etcdctlHere(t, r.quotedCommand("etcdctl member remove")...)
		o.prune().changed(ms[1].address())
		o.appliesAndServes(ms[:1])
	})

	step(t, "another peer URL", func(t *testing.T) {
		moved := members{ms[0]}
		moved[0].peerPort = ms[2].peerPort
		o := o.in(t).configure(moved.services())
		r := o.refusesAdvising(advice.Words("but the cluster's member list keeps the old one. Run"))
		moved.etcdctlHere(t, r.quotedCommand("etcdctl member update")...)
		o.appliesAndServes(moved)
	})
}

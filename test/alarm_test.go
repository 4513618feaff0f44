package test

import (
	"bytes"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/etcdform/etcdform/test/advice"
)

// raiseCorrupt raises the alarm for member 0, as etcd's own checks do.
func (c liveCluster) raiseCorrupt(ms members) {
	c.t.Helper()
	raiseCorruptAlarm(c.t, c.connect(ms...))
	c.consistsOf(ms)
}

// diverge changes the kept key in one member's database, behind Raft's back.
func (c liveCluster) diverge(m member) {
	c.t.Helper()
	// A defragmentation commits what the member has only in memory.
	c.run("defrag").exits(0)
	c.killMember(m)
	db, err := bolt.Open(c.dataFiles(m.name + "/member/snap/db")[0], 0o600, nil)
	must(c.t, err)
	must(c.t, db.Update(func(tx *bolt.Tx) error {
		keys := tx.Bucket([]byte("key"))
		revision, value := keys.Cursor().First()
		return keys.Put(slices.Clone(revision), bytes.Replace(value, []byte("yes"), []byte("bad"), 1))
	}))
	must(c.t, db.Close())
	c.apply().exits(0)
}

func TestTheCorruptAlarm(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 3)
	c := liveOnThisMachine(t, ms).keeping()
	takesWrites := func(c liveCluster) {
		c.t.Helper()
		c.isWell()
		c.ctl("put", "/after", "yes").exits(0)
	}

	step(t, "with equal keys", func(t *testing.T) {
		c := c.during(t)
		c.raiseCorrupt(ms)
		c.run("status").exits(1).says("CORRUPT")
		c.killMember(ms[2])
		c.run("status").exits(1).advises(advice.Words("cannot be compared until all of them serve"))
		c.apply().exits(0)
		c.declare(ms, "max_txn_ops = 200").refuses("cannot restart .*: the CORRUPT alarm is raised")
		c.typeAsTold(c.run("status").exits(1).advises(advice.Words("All members have the same keys now")))
		takesWrites(c)
	})

	step(t, "with one odd member", func(t *testing.T) {
		c := c.during(t)
		c.diverge(ms[1])
		c.raiseCorrupt(ms)
		c.run("member replace", "--name", "etcd0").exits(1).says("not known to be the wrong ones")
		c.typeAsTold(c.plan().advises(advice.Words("differ from the majority's")).says("keys of etcd1 differ"))
		c.typeAsTold(c.apply().exits(0))
		takesWrites(c)
		ms.serve(t, keptKey, "yes")
	})

	step(t, "with no majority", func(t *testing.T) {
		c := c.during(t)
		c.declare(ms[:2], "max_txn_ops = 200").apply().changed(mainCluster)
		c.diverge(ms[1])
		c.raiseCorrupt(ms[:2])
		r := c.plan().advises(advice.Words("Choose the member that you trust"))
		c.declare(ms[:1], "max_txn_ops = 200").typeAsTold(r)
		takesWrites(c)
	})
}

func TestAnAlarmMakesAServiceUnhealthy(t *testing.T) {
	t.Parallel()
	ms, c := freeMembers(t, 1), liveCluster{operator: onThisMachine(t)}
	c.configure(ms.services()).apply().changed()
	c.raiseCorrupt(ms)
	c.run("status").exits(1).says("CORRUPT")
}

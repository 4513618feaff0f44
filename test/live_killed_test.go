package test

import (
	"os"
	"slices"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

// A killedEdit is a change to a new cluster whose first member leads.
type killedEdit struct {
	from, to members
	// fromLine and toLine are the cluster's attributes.
	fromLine, toLine string
	// wiped is a member that loses its data before the edit, if it has a name.
	wiped member
	// done is a flag that a member has once it needs no further restart.
	done string
	// check may be nil.
	check func(*testing.T, liveCluster)
}

// converges kills the edit at its steps, under a writer, and has the same command finish it.
func (e killedEdit) converges(c liveCluster) {
	t, used := c.t, false
	var w *writer
	var before map[string]uint64
	prepare := func(t *testing.T) {
		if c = c.during(t); used {
			c.erase()
		}
		c, used = c.bootstrap(e.from, e.fromLine), true
		c.lead(e.from, e.from[0])
		before = c.consistsOf(e.from)
		w = startWriter(t, c.connect(slices.Concat(e.from, e.to)...))
		if e.wiped.name != "" {
			c.killMember(e.wiped)
			must(t, os.RemoveAll(c.dataFiles(e.wiped.name + "/member")[0]))
		}
		c.declare(e.to, e.toLine).withCrashPoints().plan("--out", c.planFile()).exits(0)
	}
	// A saved plan only adds refusals, so this shows that a plain apply finishes too.
	c.crashing = []string{"apply", "--plan", c.planFile()}
	killedAtSteps(t, c.operator, prepare, func(t *testing.T) {
		var done map[string]runningMember
		if e.done != "" {
			done = c.runningWith(e.done)
		}
		c.withCrashPoints().apply("--plan", c.planFile()).exits(0)
		equal(t, "members restarted twice", c.restartedSince(done), 0)
		after := c.consistsOf(e.to)
		for _, m := range e.from {
			if id, stays := after[m.name]; stays {
				equal(t, m.name+" keeps its ID", id == before[m.name], m.name != e.wiped.name)
			} else {
				equal(t, "data of "+m.name+" renamed", len(c.dataFiles(m.name+"/member.aside-*/wal")), 1)
			}
		}
		equal(t, "members running", len(c.running()), len(e.to))
		if e.check != nil {
			e.check(t, c)
		}
		c.converged()
		w.finishOnListed()
	})
}

// toKill is bareHosts when every step is tried. A sample, which must be quick, gets by with processes on this machine.
func toKill(t *testing.T, n int) (liveCluster, members) {
	t.Helper()
	if allSteps() {
		return bareHosts(t, n)
	}
	return liveCluster{operator: onThisMachine(t)}, freeMembers(t, n)
}

func TestLiveRollKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 3)
	killedEdit{from: ms, to: ms, toLine: "max_txn_ops = 200", done: "--max-txn-ops=200", check: func(t *testing.T, c liveCluster) {
		equal(t, "members with the setting", len(c.runningWith("--max-txn-ops=200")), 3)
	}}.converges(c)
}

func TestLiveUpgradeKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	c, ms := toKill(t, 3)
	mirror := c.mirror()
	killedEdit{from: ms, to: ms, fromLine: fromMirror(mirror, rig.V35), toLine: fromMirror(mirror, rig.V36), check: func(t *testing.T, c liveCluster) {
		c.runsVersion(ms, rig.V36)
		equal(t, "a snapshot from before", len(c.dataFiles("*/snapshots/before-*-etcd-"+rig.V35+".db")) > 0, true)
	}}.converges(c)
}

func TestLiveAddKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	c, ms := toKill(t, 3)
	killedEdit{from: ms[:2], to: ms}.converges(c)
}

func TestLiveRemovalKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	c, ms := toKill(t, 3)
	killedEdit{from: ms, to: ms[1:]}.converges(c)
}

func TestLiveReplacementKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	c, ms := toKill(t, 4)
	killedEdit{from: ms[:3], to: ms[1:]}.converges(c)
}

func TestLiveRejoinKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	c, ms := toKill(t, 3)
	killedEdit{from: ms, to: ms, wiped: ms[1]}.converges(c)
}

func TestLivePeerPortKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	c, ms := toKill(t, 3)
	moved := slices.Clone(ms)
	moved[0].peerPort = rig.FreePorts(t, 1)[0]
	killedEdit{from: ms, to: moved, check: func(t *testing.T, c liveCluster) {
		c.listsAt(moved)
		equal(t, "members at the new port", len(c.runningWith("--listen-peer-urls="+c.peerURL(moved[0]))), 1)
	}}.converges(c)
}

func TestALearnerFromAKilledMemberCommandIsOurs(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 2)
	c := liveOnThisMachine(t, ms[:1])
	c.declare(ms).killedDuring("start "+ms[1].name, "member replace", "--name", ms[1].name, "--yes")
	equal(t, "members listed", len(c.listed(ms[0])), 2)

	c.declare(ms[:1]).apply().changed(mainCluster)
	c.consistsOf(ms[:1])
}

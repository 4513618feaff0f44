package test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

const (
	// roundsPerCluster keeps a failure quick to repeat, and lets clusters walk side by side.
	roundsPerCluster = 5
	sampledRounds    = 2
	walkHosts        = 6
)

// A walk is one cluster that an operator edits at random while things go wrong.
type walk struct {
	*operator
	lab    *rig.Lab
	random *rand.Rand
	tally  *tally
	writer *walkWriter
	// foreignCA and foreignClient are empty unless another tool has made the cluster, with TLS.
	foreignCA, foreignClient keyPair
	// foreign is true until another tool's cluster has been taken over.
	foreign bool

	// files are what the operator wants now, and history all that has been applied to its end.
	files   walkFiles
	history []walkFiles
	// touched are the hosts that may have a member, whose blocks stay until the round has converged.
	touched []*rig.Host
	images  []diskImage
	// story is all that was done, for the report of a failure.
	story []string
}

// A tally counts what the clusters of a walk went through.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

// note counts something of a kind, and adds it to the story.
func (w *walk) note(kind, format string, args ...any) {
	w.story = append(w.story, time.Now().Format(time.TimeOnly)+" "+strings.TrimSpace(kind+" "+fmt.Sprintf(format, args...)))
	w.tally.mu.Lock()
	defer w.tally.mu.Unlock()
	if kind != "" {
		w.tally.counts[kind]++
	}
}

func pick[T any](w *walk, choices []T) T { return choices[w.random.IntN(len(choices))] }

// TestWalk takes a few rounds, or ETCDFORM_TEST_ROUNDS of them. It creates clusters of one to five members on six hosts,
// with and without TLS and auth, while a client writes through every member. One cluster in three begins as another
// tool's. A round:
//
//  1. makes one to three edits, from walkEdits and walkChangeEdits;
//  2. kills apply at a random step or time;
//  3. repeats, changes or reverts the edit, or applies an older copy of the files with no record;
//  4. has one of walkFaults before, during or after the kill;
//  5. heals the fault, and applies until it succeeds, doing only what the errors say;
//  6. checks the cluster, restarts every member, and checks again.
//
// Three rounds in four also run a member command or a defragmentation, and half of those are killed too.
//
// Every acknowledged write must be on every member, with one cluster ID and equal hashes, and Raft's voters must be those
// of the member list. Writes may stall only under a fault that the cluster cannot bear, or with two voters or fewer.
// A failure prints all that was done, and the command that repeats it. The seed fixes the choices, not the timing.
func TestWalk(t *testing.T) {
	t.Parallel()
	seed := testSeed(t)
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("ETCDFORM_TEST_ROUNDS"), strconv.Itoa(sampledRounds)))
	must(t, err)
	all := &tally{counts: map[string]int{}}
	t.Cleanup(func() {
		for _, kind := range slices.Sorted(maps.Keys(all.counts)) {
			t.Logf("seed %d: %4d %s", seed, all.counts[kind], kind)
		}
	})
	for first := 0; first < rounds; first += roundsPerCluster {
		number := first / roundsPerCluster
		t.Run(fmt.Sprintf("cluster-%02d", number), func(t *testing.T) {
			// A parallel subtest waits behind every other test, and would then run with the machine idle.
			if rounds > roundsPerCluster {
				t.Parallel()
			}
			// Docker slows every boot, so only some clusters have it.
			var options []rig.Option
			docker := (uint64(number)+seed)%4 == 0
			if docker {
				options = append(options, rig.WithDocker)
			}
			lab := rig.NewLab(t, walkHosts, options...)
			w := &walk{operator: overSSH(t, lab, "root"), lab: lab, tally: all}
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("seed %d; to repeat: sudo make walk SEED=%[1]d ROUNDS=%d CLUSTER=%02d\n%s", seed, rounds, number, strings.Join(w.story, "\n"))
					w.logRaft()
				}
			})
			// Each round has its own numbers, so that its edits do not depend on the timing of the rounds before.
			source := func(round int) *rand.Rand { return rand.New(rand.NewPCG(seed, uint64(number<<8|round))) }
			w.random = source(0)
			w.create(docker)
			for round := 1; round <= min(roundsPerCluster, rounds-first); round++ {
				w.random = source(round)
				w.note("", "--- round %d", round)
				w.round()
				w.note("rounds passed", "")
				t.Logf("round %d passed", round)
			}
		})
	}
}

// logRaft adds what the end of etcd's log, which is mostly failed requests, leaves out.
func (w *walk) logRaft() {
	for _, h := range w.touched {
		lines, _ := h.Try(`journalctl --all -o cat -u 'etcd*' | grep -E '"(raft|rafthttp/(stream|peer|pipeline).*|etcdserver/server.*)"' | tail -n 60`)
		w.t.Logf("Raft on %s:\n%s", h.Name, lines)
	}
}

func (w *walk) create(docker bool) {
	if w.files = w.firstFiles(); docker {
		w.files.repo = w.lab.Registry().Repo()
	}
	w.note(fmt.Sprintf("cluster of %d", len(w.files.members)), "%s", w.files)
	w.note(fmt.Sprintf("cluster with tls %t and auth %t", w.files.tls, w.files.auth), "")
	if w.random.IntN(3) == 0 || os.Getenv("ETCDFORM_TEST_WALK_ADOPTS") == "1" {
		w.createForeign()
	} else {
		w.save().apply().changed(mainCluster)
	}
	w.writer = w.startWriter()
	w.history = []walkFiles{w.files}
}

func (w *walk) round() {
	w.touched = w.files.hosts()
	w.takeImage()
	before, certificate := w.files, w.writersPair()
	fault, moment := pick(w, walkFaults), w.random.IntN(3)
	for fault.losesData && len(w.files.members) < 3 {
		fault = pick(w, walkFaults)
	}
	heal := func() {}
	inject := func(amidApply bool) { heal = w.inject(fault, amidApply) }

	// A member command meets a healthy cluster, or the edits and perhaps the fault, or what the killed run has left.
	commandAt := w.random.IntN(4)
	if commandAt == 0 {
		w.memberCommand()
	}
	for range 1 + w.random.IntN(3) {
		w.edit()
	}
	if w.random.IntN(2) == 0 {
		w.moveDataAsTold()
	}
	if moment == 0 {
		inject(false)
	}
	if commandAt == 1 {
		w.memberCommand()
	}
	// Data is taken away only from a cluster that is seen to have it elsewhere, so never amid an apply.
	if moment == 1 && !fault.losesData {
		w.applyAndKill(func() { inject(true) })
	} else if w.applyAndKill(nil); moment != 0 {
		inject(false)
	}

	if commandAt == 2 {
		w.memberCommand()
	}

	switch mind := pick(w, []string{"repeat", "change", "revert", "older copy"}); mind {
	case "older copy":
		w.applyOlderCopy()
	case "change":
		w.note("then change", "")
		w.edit()
		w.try(w.save())
	case "revert":
		w.note("then revert", "")
		w.files = before
		w.try(w.save())
	default:
		w.note("then repeat", "")
		w.try(w.save())
	}

	heal()
	w.note("", "healed")
	w.converge()
	w.foreign = false
	w.comeHome()
	w.check()
	w.checkShutOut(before, certificate)
	w.restartEveryMember()
	w.check()
	w.writer.demandService()
	w.history = append(w.history, w.files)
}

// withWalkFlags lets a run wait for the lock of one that was killed behind a partition.
func withWalkFlags(command string, args []string) []string {
	if args = slices.Concat(args, []string{"--json", "--lock-timeout", "90s"}); command == "defrag" {
		return args
	}
	return append(args, "--yes")
}

// try is an apply that may fail, as long as it says why.
func (w *walk) try(o *operator) *result {
	w.t.Helper()
	return w.tryCommand(o, "apply")
}

func (w *walk) tryCommand(o *operator, command string, args ...string) *result {
	w.t.Helper()
	r := o.start(command, withWalkFlags(command, args)...).waitUpTo(3 * runLimit)
	var lines []string
	for _, resource := range r.document().Resources {
		for _, c := range resource.Changes {
			lines = append(lines, "  + "+c.Summary)
		}
		if resource.Error != "" {
			lines = append(lines, "  ! "+resource.Address+": "+resource.Error)
		}
	}
	w.note("", "%s exits %d %s\n%s", command, r.code, r.stderr[max(0, len(r.stderr)-200):], strings.Join(lines, "\n"))
	if r.code != 0 && r.code != 1 || strings.Contains(r.text(), "internal error") {
		r.fail("the run broke down")
	}
	return r
}

// applyAndKill kills an apply at the edge of a step, or after some time. meanwhile may be nil.
func (w *walk) applyAndKill(meanwhile func()) { w.runAndKill(meanwhile, 50, "apply") }

// runAndKill takes about how many crash points the command has.
func (w *walk) runAndKill(meanwhile func(), length int, command string, args ...string) {
	crashing := w.save().withCrashPoints()
	point, delay, share := 0, time.Duration(w.random.Int64N(int64(15*time.Second))), w.random.Float64()
	if w.random.IntN(2) == 0 {
		point, delay = 3+w.random.IntN(length), 45*time.Second
	}
	crashing.env = append(slices.Clone(w.env), fmt.Sprint("ETCDFORM_CRASH_AT=", point))
	p := crashing.start(command, withWalkFlags(command, args)...)
	await := func(d time.Duration) {
		select {
		case <-p.done:
		case <-time.After(d):
		}
	}
	if meanwhile != nil {
		first := time.Duration(share * float64(min(delay, 10*time.Second)))
		await(first)
		meanwhile()
		delay -= first
	}
	await(delay)
	p.kill()
	r := p.wait()
	points := append([]string{"before its first step"}, crashPoint.FindAllString(r.stderr, -1)...)
	if r.code == -1 {
		w.note(command+" killed", "%s", points[len(points)-1])
	} else {
		w.note(command+" ended before the kill", "exit %d, %s", r.code, points[len(points)-1])
	}
}

// memberCommand drains, replaces, restarts or defragments members, and may kill the command.
func (w *walk) memberCommand() {
	command, args := "member "+pick(w, []string{"drain", "drain", "replace", "restart"}), []string{"--name", pick(w, w.files.members).name}
	if command == "member restart" && w.random.IntN(2) == 0 {
		args = nil
	} else if w.random.IntN(5) == 0 {
		command, args = "defrag", []string{"--if-needed"}
	}
	w.note(command, "%s", args)
	if w.random.IntN(2) == 0 {
		w.runAndKill(nil, 15, command, args...)
	} else {
		w.tryCommand(w.save(), command, args...)
	}
}

// applyOlderCopy is a colleague with an old checkout, who has no record and knows only the hosts of that time.
func (w *walk) applyOlderCopy() {
	old := pick(w, w.history)
	w.note("then an older copy", "%s", old)
	w.touch(old)
	w.try(overSSH(w.t, w.lab, "root").configure(old.text(old.hosts())))
}

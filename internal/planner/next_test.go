package planner

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/etcdform/etcdform/internal/change"
)

// explore runs a property over thousands of cases from a fixed seed, unless the
// command line gives rapid others.
func explore(t *testing.T, property func(*rapid.T)) {
	for name, value := range map[string]string{"rapid.checks": "10000", "rapid.seed": "20261225", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, property)
}

func healthyWorld(t *rapid.T) *world {
	w := &world{t: t}
	for range rapid.IntRange(1, 5).Draw(t, "size") {
		m := w.addMachine()
		it := w.addMember(m.name, m.desiredURL)
		it.joined, m.id, m.data, m.running, m.guarded = true, it.id, true, true, true
	}
	w.elect()
	return w
}

func (w *world) edit() {
	m := rapid.SampledFrom(w.machines).Draw(w.t, "edited")
	switch rapid.SampledFrom([]string{"add", "drop", "setting", "version", "port", "foreign", "prune"}).Draw(w.t, "edit") {
	case "add":
		w.addMachine()
	case "drop":
		if slices.ContainsFunc(w.machines, func(other *machine) bool { return other != m && other.declared }) {
			m.declared, m.desiredURL = false, m.runURL
		}
	case "setting":
		for _, m := range w.machines {
			m.stale = m.data
		}
	case "version":
		for _, m := range w.machines {
			m.upgrades = m.data
		}
	case "port":
		if m.declared {
			m.desiredURL += "'"
		}
	case "foreign":
		it := w.addMember("foreign", "foreign"+strings.Repeat("'", int(w.lastID)))
		it.alien, it.joined = true, true
	case "prune":
		w.prune = true
	}
}

var failures = []string{"stop", "wipe", "wipe while running", "new disk", "power", "ssh", "return", "election", "damage", "alarm",
	"host fault", "unmounted disk", "cut"}

func (w *world) cut(m *machine) {
	if other := rapid.SampledFrom(w.machines).Draw(w.t, "cut off"); other != m {
		w.cuts = append(w.cuts, [2]*machine{m, other})
	}
}

func (w *world) fail() {
	m := rapid.SampledFrom(w.machines).Draw(w.t, "failed")
	switch rapid.SampledFrom(failures).Draw(w.t, "failure") {
	case "stop":
		m.running = false
	case "wipe":
		m.running, m.data = false, false
	case "wipe while running":
		m.data = false
	case "new disk":
		m.running, m.data, m.guarded, m.id = false, false, false, 0
	case "power":
		m.running, m.reachable = false, false
	case "ssh":
		m.reachable = false
	case "return":
		if m.reachable = !m.undeclared; !m.running && m.startsByItself() {
			w.boot(m)
		}
	case "damage":
		m.running, m.damaged = false, m.data
	case "alarm":
		w.corrupt = !w.corrupt
	case "election":
		w.leader = 0
	case "host fault":
		m.running, m.blocked = false, true
	case "unmounted disk":
		m.running, m.blocked, m.data = false, true, false
	case "cut":
		w.cut(m)
	}
}

// harm does what an earlier release did by updating a learner.
func (w *world) harm() {
	switch rapid.SampledFrom([]string{"none", "none", "none", "vote", "log"}).Draw(w.t, "harm") {
	case "vote":
		if m := rapid.SampledFrom(w.members).Draw(w.t, "voteless"); len(w.members) > 1 && m.id != w.leader {
			m.voteless = true
		}
	case "log":
		w.unsafeLog = true
	}
}

// run is one apply. It takes steps until Next ends them, and fails if it does not. late, which may be nil, happens
// between an observation and the step that it chose, and between happens after each step.
func (w *world) run(late, between func()) Step {
	for _, m := range w.machines {
		m.failed = false
	}
	for range 200 {
		state := w.observe()
		if w.failsHostChecks(state) {
			return stop(change.Refused, "a host fails its checks")
		}
		step := Next(state)
		if step.Kind == Done || step.Kind == Stop {
			w.requireGentleAdvice(state, step)
			return step
		}
		probedFirst := []Kind{TransferLeadership, Restart, TakeOver, MoveData, EnableDowngrade, AddLearner, Promote, Remove, Drain}
		if late != nil && state.Quorum && slices.Contains(probedFirst, step.Kind) {
			if late(); !state.Holds(step, w.probe()) {
				continue
			}
		}
		w.t.Logf("%+v", step)
		w.take(step)
		between()
	}
	w.t.Fatal("the steps do not end")
	return Step{}
}

// crashLate ends a process, or the leader's term, when the step has been chosen already.
func (w *world) crashLate() {
	switch m := rapid.SampledFrom(w.machines).Draw(w.t, "late"); rapid.IntRange(0, 19).Draw(w.t, "late failure") {
	case 18:
		m.running = false
	case 19:
		w.leader = 0
	}
}

// requireGentleAdvice checks that a restore is never the advice, unless with a condition that the operator can check,
// while a quorum could come back with its data.
func (w *world) requireGentleAdvice(s State, end Step) {
	size, sound := 0, 0
	for _, it := range w.members {
		if !it.learner {
			size++
			// Of a member that was added by hand, the hosts know nothing.
			if slices.ContainsFunc(w.machines, func(m *machine) bool { return m.id == it.id && m.data && !m.damaged }) {
				sound++
			}
		}
	}
	if end.Err != nil && strings.Contains(end.Err.Error(), "snapshot restore") && !strings.Contains(end.Err.Error(), "Only if") {
		w.require(2*sound <= size, "%d of %d voters have their data, and the advice is: %v", sound, size, end.Err)
	}
	for i := range s.Instances {
		w.require(s.RemedyFor(i) != Rebuild || 2*sound <= size, "a rebuild is advised while %d of %d voters have their data", sound, size)
		w.require(s.RemedyFor(i) != Replace || w.quorum(), "data is to be given up without a quorum")
	}
}

func (w *world) requireConverged() {
	for _, m := range w.machines {
		it := w.member(m.id)
		switch {
		case !m.reachable:
		case m.declared && (m.drained || m.blocked):
		case m.declared:
			w.require(it != nil && !it.learner && !it.voteless && w.alive(it) && m.data && !m.stale && !m.upgrades && it.url == m.desiredURL,
				"%+v is not as desired", *m)
			w.require(!m.foreign, "%s still belongs to another tool", m.name)
		default:
			w.require(it == nil && !m.running && !m.data, "%+v is left over", *m)
		}
	}
}

// runAmid runs after some edits and failures. After about one step in odds, up to three times, one of the surprises happens.
func (w *world) runAmid(mostEdits, odds int, surprises ...func()) {
	for range rapid.IntRange(0, mostEdits).Draw(w.t, "edits") {
		w.edit()
	}
	for range rapid.IntRange(0, 2).Draw(w.t, "failures") {
		w.fail()
	}
	left := 3
	end := w.run(w.crashLate, func() {
		if left > 0 && rapid.IntRange(0, odds-1).Draw(w.t, "surprise") == 0 {
			left--
			rapid.SampledFrom(surprises).Draw(w.t, "which")()
		}
	})
	if end.Kind == Done {
		w.requireConverged()
	}
}

func TestNoStepCostsAQuorumAndTheStepsEnd(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := healthyWorld(t)
		w.harm()
		w.runAmid(4, 8, w.edit, w.fail)
	})
}

func TestEveryEditOfAHealthyClusterGoesThroughAsForecast(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := healthyWorld(t)
		for range rapid.IntRange(1, 5).Draw(t, "edits") {
			w.edit()
		}
		foreseen, taken := 0, 0
		w.observe().Forecast(func(State, Step) { foreseen++ })
		end := w.run(nil, func() { taken++ })
		w.require(end.Kind == Done, "stopped: %v", end.Err)
		w.requireConverged()
		w.require(taken == foreseen, "%d steps were foreseen, and %d taken", foreseen, taken)
		// A sole survivor that needs a restart can only lend leadership to one that leaves.
		w.require(w.transfers <= 1 || (len(w.members) == 1 && w.transfers == 2), "leadership moved %d times", w.transfers)
	})
}

// The operator heals what is broken and follows the advice. Whatever the edits and their timing, that ends well.
func TestFollowingTheAdviceConverges(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := healthyWorld(t)
		w.harm()
		w.run(nil, func() {})
		edits := 2
		if size, _ := w.count(); size >= 3 {
			m := rapid.SampledFrom(w.machines).Draw(t, "damaged")
			m.running, m.damaged = false, m.data
		}
		for range rapid.IntRange(0, 3).Draw(t, "edits") {
			w.edit()
		}
		for range 6 {
			end := w.run(nil, func() {
				if edits > 0 && rapid.IntRange(0, 4).Draw(t, "change of mind") == 0 {
					edits--
					w.edit()
				}
			})
			if end.Kind == Done {
				w.requireConverged()
				return
			}
			s := w.observe()
			for i, m := range w.machines {
				if s.RemedyFor(i) == Replace {
					m.data = false
				}
			}
		}
		t.Fatalf("a dead end: %v", Next(w.observe()).Err)
	})
}

// The model fails any step that creates a cluster.
func TestOldFilesNeverCreateASecondCluster(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := healthyWorld(t)
		old := slices.Clone(w.machines)
		for _, m := range old {
			if rapid.IntRange(0, 3).Draw(t, "moves") > 0 {
				m.declared = false
				w.addMachine()
			}
		}
		w.run(nil, func() {})
		w.recordLost = true
		for _, m := range w.machines {
			m.declared = slices.Contains(old, m)
			m.reachable, m.undeclared = m.declared, !m.declared
		}
		for range rapid.IntRange(0, 2).Draw(t, "stopped") {
			rapid.SampledFrom(w.machines).Draw(t, "machine").running = false
		}
		w.run(nil, func() {})
	})
}

func TestWhenNoClusterIsCreated(t *testing.T) {
	empty := Instance{Declared: true, Reachable: true}
	wiped, bootstrapping := empty, empty
	wiped.RanBefore, bootstrapping.Bootstrapping = true, true
	for name, c := range map[string]struct {
		state   State
		creates bool
	}{
		"fresh hosts":                     {State{Instances: []Instance{empty}}, true},
		"a host is silent":                {State{Instances: []Instance{empty, {Declared: true}}, HostUnreachable: true, RecreateEmpty: true}, false},
		"the record knows it":             {State{Instances: []Instance{empty}, Recorded: true}, false},
		"a host remembers it":             {State{Instances: []Instance{empty, wiped}}, false},
		"a member was removed here":       {State{Instances: []Instance{{Declared: true, Reachable: true, Removed: true}}}, false},
		"a learner was about to join":     {State{Instances: []Instance{{Declared: true, Reachable: true, ID: 7}}}, false},
		"recreated empty":                 {State{Instances: []Instance{empty, wiped}, Recorded: true, RecreateEmpty: true}, true},
		"a recreation that was cut short": {State{Instances: []Instance{empty, bootstrapping}, Recorded: true}, true},
	} {
		step := Next(c.state)
		if (step.Kind == Bootstrap) != c.creates || (!c.creates && change.ClassOf(step.Err) != change.Refused) {
			t.Errorf("%s: got %+v", name, step)
		}
	}
}

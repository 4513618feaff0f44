package cluster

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
		it := w.addMember(m.name, m.wantURL)
		it.served, m.id, m.data, m.running, m.guarded = true, it.id, true, true, true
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
		if slices.ContainsFunc(w.machines, func(other *machine) bool { return other != m && other.wanted }) {
			m.wanted, m.wantURL = false, m.runURL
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
		if m.wanted {
			m.wantURL += "'"
		}
	case "foreign":
		it := w.addMember("foreign", "foreign"+strings.Repeat("'", int(w.lastID)))
		it.alien, it.served = true, true
	case "prune":
		w.prune = true
	}
}

func (w *world) fail() {
	m := rapid.SampledFrom(w.machines).Draw(w.t, "failed")
	switch rapid.SampledFrom([]string{"stop", "wipe", "wipe while running", "new disk", "power", "ssh", "return", "election"}).Draw(w.t, "failure") {
	case "stop":
		m.running = false
	case "wipe":
		m.running, m.data = false, false
	case "wipe while running":
		m.data = false
	case "new disk":
		m.running, m.data, m.guarded, m.id = false, false, false, 0
	case "power":
		m.running, m.seen = false, false
	case "ssh":
		m.seen = false
	case "return":
		m.seen, m.running = true, m.data && w.member(m.id) != nil
	case "election":
		w.leader = 0
	}
}

// run takes steps until Next ends them, and fails if it does not.
func (w *world) run(between func()) Step {
	var last Step
	for range 200 {
		state := w.observe()
		state.Forecast(func(State, Step) {})
		step := Next(state)
		// The engine gives up on a step that does not have its effect, as the start
		// of a removed member has none.
		if step.Kind == Done || step.Kind == Stop || (step.Kind == Start && last.Kind == Start && slices.Equal(step.Nodes, last.Nodes) && !state.Quorum) {
			return step
		}
		w.t.Logf("%+v", step)
		w.take(step)
		between()
		last = step
	}
	w.t.Fatal("the steps do not end")
	return Step{}
}

func (w *world) requireConverged() {
	for _, m := range w.machines {
		it := w.member(m.id)
		switch {
		case !m.seen:
		case m.wanted:
			w.require(it != nil && !it.learner && w.alive(it) && m.data && !m.stale && !m.upgrades && it.url == m.wantURL, "%+v is not as wanted", *m)
		default:
			w.require(it == nil && !m.running && !m.data, "%+v is left over", *m)
		}
	}
}

func TestNoStepCostsAQuorumAndTheStepsEnd(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := healthyWorld(t)
		for range rapid.IntRange(0, 4).Draw(t, "edits") {
			w.edit()
		}
		for range rapid.IntRange(0, 2).Draw(t, "failures") {
			w.fail()
		}
		surprises := 3
		end := w.run(func() {
			if surprises > 0 && rapid.IntRange(0, 7).Draw(t, "surprise") == 0 {
				surprises--
				rapid.SampledFrom([]func(){w.edit, w.fail}).Draw(t, "which")()
			}
		})
		if end.Kind == Done {
			w.requireConverged()
		}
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
		end := w.run(func() { taken++ })
		w.require(end.Kind == Done, "stopped: %v", end.Err)
		w.requireConverged()
		w.require(taken == foreseen, "%d steps were foreseen, and %d taken", foreseen, taken)
		// A sole survivor that needs a restart can only lend leadership to one that leaves.
		w.require(w.handovers <= 1 || (len(w.members) == 1 && w.handovers == 2), "leadership moved %d times", w.handovers)
	})
}

func TestWhenNothingIsFounded(t *testing.T) {
	empty := Node{Wanted: true, Seen: true}
	wiped, founding := empty, empty
	wiped.Served, founding.Founding = true, true
	for name, c := range map[string]struct {
		state  State
		founds bool
	}{
		"fresh hosts":                     {State{Nodes: []Node{empty}}, true},
		"a host is silent":                {State{Nodes: []Node{empty, {Wanted: true}}, Blind: true, Refound: true}, false},
		"the record knows it":             {State{Nodes: []Node{empty}, Known: true}, false},
		"a host remembers it":             {State{Nodes: []Node{empty, wiped}}, false},
		"refounded":                       {State{Nodes: []Node{empty, wiped}, Known: true, Refound: true}, true},
		"a refounding that was cut short": {State{Nodes: []Node{empty, founding}, Known: true}, true},
	} {
		step := Next(c.state)
		if (step.Kind == Found) != c.founds || (!c.founds && change.ClassOf(step.Err) != change.Refused) {
			t.Errorf("%s: got %+v", name, step)
		}
	}
}

// The value is that of etcd's default single member.
func TestFounderID(t *testing.T) {
	if got := founderID("http://localhost:2380", "etcd-cluster"); got != 0x8e9e05c52164694d {
		t.Fatalf("got %x", got)
	}
}

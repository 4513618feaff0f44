package planner

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
)

var actions = []Action{RestartMember, ReplaceMember, DrainMember, ResumeMember}

// act is one run of a member command.
func (w *world) act(action Action, chosen []*machine, late, between func()) Step {
	w.action = action
	for _, m := range w.machines {
		m.chosen, m.done = slices.Contains(chosen, m), 0
	}
	defer func() {
		w.action = ""
		for _, m := range w.machines {
			m.chosen = false
		}
	}()
	return w.run(late, between)
}

func (w *world) declared() []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return !m.declared })
}

func (w *world) drawAction() (Action, []*machine) {
	action := rapid.SampledFrom(actions).Draw(w.t, "action")
	if action == RestartMember && rapid.Bool().Draw(w.t, "all") {
		return action, w.declared()
	}
	return action, []*machine{rapid.SampledFrom(w.declared()).Draw(w.t, "chosen")}
}

// The model fails a step that costs the quorum, touches a member that was not chosen, or starts a drained one.
func TestNoActionCostsAQuorum(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := healthyWorld(t)
		w.harm()
		for range rapid.IntRange(1, 6).Draw(t, "runs") {
			switch rapid.IntRange(0, 5).Draw(t, "before") {
			case 0:
				w.edit()
			case 1:
				w.fail()
			case 2:
				w.run(w.crashLate, func() {})
			}
			action, chosen := w.drawAction()
			surprised := false
			end := w.act(action, chosen, w.crashLate, func() {
				if !surprised && rapid.IntRange(0, 9).Draw(t, "surprise") == 0 {
					surprised = true
					w.fail()
				}
			})
			switch m := chosen[0]; {
			case end.Kind != Done:
			case action == DrainMember:
				w.require(m.drained && !m.running, "%+v is not drained", *m)
			case action != RestartMember:
				w.require(!m.drained && w.member(m.id) != nil, "%+v is not a member", *m)
			}
		}
	})
}

func TestActionsOnAHealthyClusterGoThroughAsForecast(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := healthyWorld(t)
		action, chosen := w.drawAction()
		m, size, id := chosen[0], len(w.members), chosen[0].id
		foreseen, taken := 0, 0
		state := w.observe()
		state.Action = action
		for i, other := range w.machines {
			state.Instances[i].Chosen, state.Instances[i].Pending = slices.Contains(chosen, other), slices.Contains(chosen, other)
		}
		state.Forecast(func(State, Step) { foreseen++ })
		end := w.act(action, chosen, nil, func() { taken++ })
		w.require(taken == foreseen, "%d steps were foreseen, and %d taken", foreseen, taken)
		if (action == DrainMember && size < 3) || (action == ReplaceMember && size == 1) {
			w.require(taken == 0 && change.CodeOf(end.Err) == change.QuorumAtRisk, "a member that cannot be spared: %v", end.Err)
			return
		}
		w.require(end.Kind == Done && w.transfers <= 1, "after %d transfers: %v", w.transfers, end.Err)
		w.requireConverged()
		w.require((m.id != id) == (action == ReplaceMember) && m.drained == (action == DrainMember), "after %s: %+v", action, *m)
		for _, m := range chosen {
			w.require(action != RestartMember || m.done == 1, "%s was restarted %d times", m.name, m.done)
		}
	})
}

func TestReplacingADrainedLearnerEndsItsDrain(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := healthyWorld(t)
		m := w.addMachine()
		w.take(Next(w.observe()))
		w.take(Next(w.observe()))
		w.act(DrainMember, []*machine{m}, nil, func() {})
		w.require(m.drained && w.member(m.id).learner, "%+v is no drained learner", *m)
		end := w.act(ReplaceMember, []*machine{m}, nil, func() {})
		w.require(end.Kind == Done && !m.drained, "%+v: %v", *m, end.Err)
		w.requireConverged()
	})
}

// Whatever a drained member holds up, the error names its resume, and that is all it takes.
func TestResumingAsToldConverges(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := healthyWorld(t)
		for range rapid.IntRange(1, 3).Draw(t, "drains") {
			w.act(DrainMember, []*machine{rapid.SampledFrom(w.machines).Draw(t, "drained")}, nil, func() {})
		}
		if m := rapid.SampledFrom(w.machines).Draw(t, "by hand"); rapid.Bool().Draw(t, "toggled") {
			m.running = !m.running
		}
		for range rapid.IntRange(0, 3).Draw(t, "edits") {
			w.edit()
		}
		for range 6 {
			end := w.run(nil, func() {})
			if end.Kind == Done {
				w.requireConverged()
				return
			}
			at := slices.IndexFunc(w.machines, func(m *machine) bool { return strings.Contains(end.Err.Error(), hint.Resume+" "+m.name) })
			w.require(at != None, "no member is to be resumed: %v", end.Err)
			w.act(ResumeMember, w.machines[at:at+1], nil, func() {})
		}
		t.Fatalf("a dead end: %v", Next(w.observe()).Err)
	})
}

func TestWithoutDisruptionOnlyStoppedMembersStart(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := healthyWorld(t)
		for range rapid.IntRange(0, 4).Draw(t, "edits") {
			w.edit()
		}
		stopped := rapid.SampledFrom(w.machines).Draw(t, "stopped")
		stopped.running, w.noDisruption = false, true
		end := w.run(nil, func() {})
		w.require(stopped.running || !stopped.data || !stopped.declared || stopped.desiredURL != stopped.runURL, "%+v was not started", *stopped)
		if end.Kind == Done {
			w.requireConverged()
		} else {
			w.require(errors.Is(end.Err, ErrDeferred) || change.ClassOf(end.Err) == change.Held, "%v", end.Err)
		}
		w.noDisruption = false
		end = w.run(nil, func() {})
		w.require(end.Kind == Done, "%v", end.Err)
	})
}

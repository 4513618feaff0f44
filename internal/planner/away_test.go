package planner

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// listOnly is all that a service, or the defrag command, knows: the member list, and who serves.
func (w *world) listOnly() State {
	s := w.observe()
	return State{Entries: s.Entries, Quorum: s.Quorum, Leader: s.Leader}
}

// troubledWorld may have a learner, and members that are down.
func troubledWorld(t *rapid.T) *world {
	w := healthyWorld(t)
	if rapid.Bool().Draw(t, "learner") {
		m := w.addMachine()
		it := w.addMember(m.name, m.desiredURL)
		it.learner, it.joined, m.id, m.data, m.running = true, true, it.id, true, true
	}
	for range rapid.IntRange(0, 2).Draw(t, "down") {
		rapid.SampledFrom(w.machines).Draw(t, "stopped").running = false
	}
	return w
}

// Services and defrag take each member away in turn, with new facts each time, while other members may crash.
func TestARollOfServicesKeepsTheQuorum(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w, why := troubledWorld(t), rapid.SampledFrom([]Absence{ToRestart, ToDefragment}).Draw(t, "why")
		for pending := slices.Clone(w.machines); len(pending) > 0; pending = pending[1:] {
			w.crashLate()
			s := w.listOnly()
			if len(s.Entries) == 0 {
				return
			}
			SortForRoll(pending, func(m *machine) (bool, bool) { return s.role(s.Entry(m.id)) })
			m, had := pending[0], w.quorum()
			size, up := w.count()
			w.require(!had || m.id != w.leader || len(pending) == 1, "the leader %s is not the last", m.name)
			_, err := s.MayTakeAway(why, m.id)

			m.running = false
			safe := !had || w.quorum() || (size <= 2 && up == size)
			if why == ToDefragment {
				safe = up == size
			}
			w.require((err == nil) == safe, "%s %s with %d of %d up: %v", why, m.name, up, size, err)
			if err != nil {
				return
			}
			w.boot(m)
		}
	})
}

// Pruning stops several services for good. Their peers still count them as voters.
func TestStoppingServicesKeepsTheQuorum(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := troubledWorld(t)
		leaving := rapid.SliceOfNDistinct(rapid.SampledFrom(w.members), 1, -1, func(m *modelMember) uint64 { return m.id }).Draw(t, "leaving")
		var ids []uint64
		for _, it := range leaving {
			ids = append(ids, it.id)
		}
		s, had, refused := w.listOnly(), w.quorum(), false
		for _, id := range ids {
			_, err := s.MayTakeAway(ToStop, id, ids...)
			refused = refused || err != nil
		}
		for _, m := range w.machines {
			m.running = m.running && !slices.Contains(ids, m.id)
		}
		w.require(refused == (had && !w.quorum()), "stopping %v: refused is %t", ids, refused)
	})
}

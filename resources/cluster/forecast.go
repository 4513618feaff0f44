package cluster

import "slices"

// After returns the state that a step leads to when all goes well. It serves to
// show the whole sequence in a plan; apply looks instead.
func (s State) After(step Step) State {
	s.Nodes, s.Entries = slices.Clone(s.Nodes), slices.Clone(s.Entries)
	unlisted := len(s.Entries) == 0 || step.Kind == Found
	if step.Kind == Found {
		s.Entries = nil
	}
	for _, i := range step.Nodes {
		n, e := &s.Nodes[i], s.entryOf(i)
		switch step.Kind {
		case Found, Start, Join, Restart:
			if e == nil && unlisted {
				e = s.list(i)
			}
			// A start keeps the old version and URL, so that the roll can change them.
			n.Stale = step.Kind == Start && n.Wanted && (n.Upgrades || n.Moved)
			if !n.Stale {
				n.Moved, n.Upgrades, n.NextMinor = false, false, false
			}
			n.Present, n.HasData, n.Running, n.Served, n.Founding = true, true, true, true, false
			n.Answers, n.Retired, n.Damaged = true, false, false
			if e != nil {
				n.ID, e.Up, e.Served = e.ID, true, true
			}
			if step.Kind == Restart {
				e.PeerURL = n.PeerURL
			}
		case AddLearner:
			s.list(i).Learner = true
		case Promote:
			e.Learner, e.Up = false, true
		case Retire:
			*n = Node{Name: n.Name, Wanted: n.Wanted, Seen: true, PeerURL: n.PeerURL}
		}
	}
	switch step.Kind {
	case Found, Start, Join, Restart:
		if !s.Quorum {
			s.regainQuorum()
		}
	case Snapshot:
		s.Snapshotted = true
	case MoveLeader:
		s.Leader = step.Member
	case RaftSnapshot:
		s.UnsafeLog = false
	case AwaitVersion:
		s.VersionLags = false
	case Remove:
		s.Entries = slices.DeleteFunc(s.Entries, func(e Entry) bool { return e.ID == step.Member })
	}
	return s
}

// list gives a node an entry, under an ID that nothing else has.
func (s *State) list(node int) *Entry {
	id := uint64(1)
	for slices.ContainsFunc(s.Entries, func(e Entry) bool { return e.ID == id }) || slices.ContainsFunc(s.Nodes, func(n Node) bool { return n.ID == id }) {
		id++
	}
	s.Entries = append(s.Entries, Entry{ID: id, Name: s.Nodes[node].Name, PeerURL: s.Nodes[node].PeerURL, Ours: true})
	return &s.Entries[len(s.Entries)-1]
}

func (s *State) regainQuorum() {
	for i, e := range s.Entries {
		n := s.nodeOf(e)
		s.Entries[i].Up = n != none && s.Nodes[n].Running
	}
	size, up := s.voters(0)
	if s.Quorum = up >= quorumOf(size); s.Quorum {
		s.Leader = s.successor()
	}
}

// Forecast calls visit for each step from here, with the state before it, and
// returns the Done or Stop that ends them.
func (s State) Forecast(visit func(State, Step)) Step {
	for {
		step := Next(s)
		if step.Kind == Done || step.Kind == Stop {
			return step
		}
		visit(s, step)
		s = s.After(step)
	}
}

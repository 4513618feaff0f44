package planner

import "slices"

// After returns the state that a step leads to when all goes well. It serves to
// show the whole sequence in a plan; apply observes instead.
func (s State) After(step Step) State {
	s.Instances, s.Entries = slices.Clone(s.Instances), slices.Clone(s.Entries)
	unlisted := len(s.Entries) == 0 || step.Kind == Bootstrap
	if step.Kind == Bootstrap {
		s.Entries = nil
	}
	for _, i := range step.Instances {
		n, e := &s.Instances[i], s.EntryOf(i)
		switch step.Kind {
		case Bootstrap, Start, Join, Restart, TakeOver, MoveData, RestartAll:
			if e == nil && unlisted {
				e = s.list(i)
			}
			// A start keeps the old version, URL, directories and owner, so that the roll can change them.
			keeps := step.Kind == Start || step.Kind == RestartAll
			n.Foreign = n.Foreign && keeps
			n.Stale = keeps && n.Declared && (n.Upgrades || n.Moved || n.Foreign || n.Relocates)
			if !n.Stale {
				n.Moved, n.Upgrades, n.NextMinor, n.Lowers, n.Relocates = false, false, false, false, false
				n.Link, n.Stage = n.DesiredLink, s.Stage
			}
			n.TrustsNew, n.TrustsOld = true, s.Rotation.Phase < DropOld
			n.Present, n.HasData, n.Running, n.RanBefore, n.Bootstrapping = true, true, true, true, false
			n.Answers, n.Removed, n.Damaged, n.Pending = true, false, false, false
			if e != nil {
				n.ID, e.Up, e.Joined = e.ID, true, true
			}
			if e != nil && step.Kind.Restarts() {
				if !e.HasURL(n.PeerURL) {
					s.Cuts = s.withoutCutsOf(e.ID)
				}
				e.PeerURLs = []string{n.PeerURL}
			}
		case AddLearner:
			s.list(i).Learner = true
		case Promote:
			e.Learner, e.Up = false, true
		case Uninstall:
			*n = Instance{
				Name: n.Name, Declared: n.Declared, Reachable: true, PeerURL: n.PeerURL, DesiredLink: n.DesiredLink, Chosen: n.Chosen, Manual: n.Manual,
			}
		case Drain:
			n.Drained, n.Enabled, n.Running, n.Answers = true, false, false, false
			if e != nil {
				e.Up = false
			}
		case Resume:
			n.Drained = false
		}
	}
	switch step.Kind {
	case Bootstrap, Start, Join, Restart, TakeOver, MoveData, RestartAll:
		if !s.Quorum {
			s.regainQuorum()
		}
	case Snapshot:
		s.Snapshotted = true
	case TransferLeadership:
		s.Leader = step.Member
	case RaftSnapshot:
		s.UnsafeLog = false
	case AwaitVersion:
		s.VersionLags = false
	case Remove:
		s.Cuts = s.withoutCutsOf(step.Member)
		s.Entries = slices.DeleteFunc(s.Entries, func(e Entry) bool { return e.ID == step.Member })
	}
	s.afterPhase(step)
	if s.Action != "" {
		return s
	}
	return s.Staged()
}

// afterPhase is After for the steps of the changes that go in phases.
func (s *State) afterPhase(step Step) {
	switch step.Kind {
	case ReissueClients:
		s.Rotation.ClientsPending = false
	case ReissueMembers:
		s.Rotation.Phase = UseNew
		// Which CA signs is the rotation's own concern from here.
		for i := range s.Instances {
			s.Instances[i].Link, s.Instances[i].DesiredLink = Link{}, Link{}
		}
	case DropOldCA:
		s.Rotation.Phase = DropOld
		s.outdateAll()
		for i := range s.Instances {
			s.Instances[i].TrustsOld = true
		}
	case FinishRotation:
		s.Rotation = Rotation{}
	case Revoke:
		if s.Revocation.First {
			s.outdateAll()
		}
		s.Revocation = Revocation{}
	case EnableDowngrade:
		s.Downgrade.Enabled = true
	case AwaitDowngrade:
		if s.Downgrade.Complete {
			s.Downgrade.Enabled, s.Downgrade.Complete = false, false
			break
		}
		for i := range s.Instances {
			s.Instances[i].Converted = true
		}
	case CancelDowngrade:
		s.Downgrade, s.VersionLags = Downgrade{}, !s.Some(func(n Instance) bool { return n.Upgrades })
	case Restart, TakeOver, MoveData:
		s.Downgrade.Complete = s.Downgrade.Complete || (s.Downgrade.Enabled && s.Instances[step.Instances[0]].Converted && !s.lowers())
	}
}

// outdateAll is for a step after which every process differs from what is desired.
func (s *State) outdateAll() {
	for i, n := range s.Instances {
		s.Instances[i].Stale = n.Declared && n.Running && !n.Manual
	}
}

// list gives an instance an entry, under an ID that nothing else has.
func (s *State) list(instance int) *Entry {
	id := uint64(1)
	for s.Entry(id).ID == id || s.Some(func(n Instance) bool { return n.ID == id }) {
		id++
	}
	s.Entries = append(s.Entries, Entry{ID: id, Name: s.Instances[instance].Name, PeerURLs: []string{s.Instances[instance].PeerURL}, Ours: true})
	return &s.Entries[len(s.Entries)-1]
}

func (s *State) regainQuorum() {
	for i, e := range s.Entries {
		n := s.InstanceOf(e)
		s.Entries[i].Up = n != None && s.Instances[n].Running
	}
	size, up := s.Voters(0)
	s.Quorum = up >= Quorum(size)
	if s.Quorum {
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

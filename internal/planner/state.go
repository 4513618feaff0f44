package planner

import (
	"slices"

	"github.com/etcdform/etcdform/internal/transport"
)

// State is all that the choice of the next step depends on: the desired state
// and the current state, as plain values.
type State struct {
	// Name is the cluster's, for messages. With OneOfSeveral, a command has to name it.
	Name         string
	OneOfSeveral bool
	Instances    []Instance
	// Entries are the cluster's member list. They are certain only with Quorum,
	// and empty when no member runs.
	Entries []Entry
	// Quorum is true when some member has just served a linearizable read.
	Quorum bool
	Leader uint64
	// Cuts are probed only if leadership would move.
	Cuts []Cut
	// VersionLags is true when the cluster has yet to adopt its members' minor.
	VersionLags bool
	// Corrupt is true under the CORRUPT alarm.
	Corrupt bool
	// UnsafeLog is true when a member that replays its log may end with no voter, and then never starts again.
	UnsafeLog bool
	// Elsewhere are the peer URLs that the hosts remember and the files do not declare. They are set only without a
	// quorum. AnswersElsewhere is true when something listens at one of them.
	Elsewhere        []string
	AnswersElsewhere bool

	Rotation   Rotation
	Revocation Revocation
	Downgrade  Downgrade
	// Stage is the desired stage of the members for now, on the way to Goal.
	Stage, Goal transport.Stage

	// HostUnreachable is true when a declared host, which may hold the cluster, is unreachable.
	HostUnreachable bool
	// Recorded is true when the record has the cluster, and Adopts when the files say that another tool has created it.
	Recorded, Adopts     bool
	RecreateEmpty, Prune bool
	// Snapshotted is true once this run has taken a snapshot.
	Snapshotted bool

	// Action limits the run to one action on the Chosen instances. It is empty in an apply.
	Action Action
	// NoDisruption leaves every step that takes a member away, or changes the membership, to another run.
	NoDisruption bool
	// OnlyStarts leaves every step but Start to another run. It goes with NoDisruption.
	OnlyStarts bool
}

// Instance is a member's place on a host: one that the files declare, or one that a
// host still has.
type Instance struct {
	Name     string
	Declared bool
	// Reachable is false when the host did not answer; only Name and PeerURL are then set.
	Reachable bool
	// PeerURL is the desired one, or else the one that the instance has.
	PeerURL string
	// ID is the member that the instance's data belongs to, or zero if unknown.
	ID uint64

	// Present is true when there is something to uninstall.
	Present          bool
	HasData, Running bool
	// RanBefore is true when the instance is known to have run before, with or without data.
	RanBefore bool
	// Bootstrapping is true while the instance is set up to create the cluster.
	Bootstrapping bool
	// Removed is true when the instance has been a member, and has been removed.
	Removed bool
	// Answers is true when etcdform gets through to the process, which needs no quorum.
	Answers bool
	// LogTerm and LogIndex are those of the last entry of its log. They are set only where a survivor must be chosen.
	LogTerm, LogIndex uint64
	// SeeksVotes is true when the process of a cluster's only voter asks for the vote of another.
	SeeksVotes bool
	// Damaged is true when the process last gave up over its data. Failed is true when it has given up, for any
	// reason, since this run started it.
	Damaged, Failed bool
	// Unmoved is true when the files ask for the data in other directories, and the operator has yet to move it.
	Unmoved bool
	// Blocked is true when the instance is down, and something on its host would keep it from starting.
	Blocked bool
	// Foreign is true until the instance has been taken over from another tool. Disarmed is true if that tool can
	// no longer start the instance, or must not.
	Foreign, Disarmed bool
	// Drained is true when the instance is to stay stopped. Enabled is true when its manager would start it.
	Drained, Enabled bool
	// Chosen is true when State.Action is for this instance. Pending adds that this run has yet to restart or remove it.
	Chosen, Pending bool

	// Stale is true when the process differs from what is desired. Moved adds that
	// its peer URL does, Upgrades that its version differs from the desired one
	// (for a new member, from the others'), and NextMinor by how much.
	Stale, Moved, Upgrades, NextMinor bool
	// Link is how the process talks to its peers, and DesiredLink how it will after its next start.
	Link, DesiredLink Link
	// Manual is true when only the operator restarts the instance. It is then never Stale.
	Manual bool

	// Relocates is true when etcdform is to move the data to other directories.
	Relocates bool
	// Lowers is true when the desired version needs a Downgrade, and Converted once the data is fit for that version.
	Lowers, Converted bool
	// TrustsNew and TrustsOld say which CAs of a Rotation the process has loaded.
	TrustsNew, TrustsOld bool
	// Stage is that of the process, or else of its definition.
	Stage transport.Stage
}

// Entry is a member as the cluster lists it.
type Entry struct {
	ID       uint64
	Name     string
	PeerURLs []string
	Learner  bool
	// Joined is true once the member has joined.
	Joined bool
	// Up is true when it serves; for a learner, when it answers.
	Up bool
	// Ours is true when etcdform added it.
	Ours bool
	// Voteless is true of a listed voter that Raft takes for a learner, or will after a restart.
	Voteless bool
	// Diverged is true, under the CORRUPT alarm, when its keys are known to differ from the majority's.
	Diverged bool
}

// HasURL reports whether the member is listed with a peer URL.
func (e Entry) HasURL(peerURL string) bool { return slices.Contains(e.PeerURLs, peerURL) }

// Entry returns the listed member with an ID, or the zero Entry.
func (s State) Entry(id uint64) Entry {
	if at := slices.IndexFunc(s.Entries, func(e Entry) bool { return e.ID == id }); at != None {
		return s.Entries[at]
	}
	return Entry{}
}

// startable gives a member that gave up one try in each run: its disk may have been repaired.
func (n Instance) startable() bool { return n.HasData && !n.Running && !n.Failed }

// Probe is what the members say just before a step.
type Probe struct {
	// Up are the IDs of those that serve.
	Up     []uint64
	Leader uint64
}

// Holds reports whether the facts from which a step was chosen are still true.
func (s State) Holds(step Step, now Probe) bool {
	return now.Leader == s.Leader && !slices.ContainsFunc(s.Entries, func(e Entry) bool {
		needed := e.Up || (step.Kind == Promote && e.ID == step.Member)
		return needed && !slices.Contains(now.Up, e.ID)
	})
}

// None is the index of no instance or entry.
const None = -1

// InstanceOf returns the instance that an entry runs on. Names prove nothing: a member
// that moves has two entries of one name. Data of another ID at the entry's URL
// is an old member's, and no match.
func (s State) InstanceOf(e Entry) int {
	if n := slices.IndexFunc(s.Instances, func(n Instance) bool { return n.ID == e.ID }); n != None {
		return n
	}
	atURL := func(n Instance) bool {
		return e.HasURL(n.PeerURL) && (n.ID == 0 || !n.HasData) && !slices.ContainsFunc(s.Entries, func(other Entry) bool { return other.ID == n.ID })
	}
	if n := slices.IndexFunc(s.Instances, func(n Instance) bool { return n.Declared && atURL(n) }); n != None {
		return n
	}
	// A host that cannot be observed may be this member's, whatever its URL was.
	return slices.IndexFunc(s.Instances, func(n Instance) bool {
		return (n.Declared && !n.Reachable && n.Name == e.Name && !s.listsURL(n.PeerURL)) || atURL(n)
	})
}

func (s State) listsURL(url string) bool {
	return slices.ContainsFunc(s.Entries, func(e Entry) bool { return e.HasURL(url) })
}

// EntryOf returns the instance's entry, or nil.
func (s State) EntryOf(instance int) *Entry {
	if at := slices.IndexFunc(s.Entries, func(e Entry) bool { return s.InstanceOf(e) == instance }); at != None {
		return &s.Entries[at]
	}
	return nil
}

// wiped reports whether a declared member has run before and lost its data. Started
// again under its ID it would vote with no memory of its earlier votes.
func (s State) wiped(e Entry) bool {
	n := s.InstanceOf(e)
	return n != None && s.Instances[n].Declared && s.Instances[n].Reachable && !s.Instances[n].HasData && e.Joined
}

// rejoins reports whether a declared member must be removed and added again. A learner is never updated instead: etcd
// then lists it as a voter without giving it a vote.
func (s State) rejoins(e Entry) bool {
	at := s.InstanceOf(e)
	if at == None || !s.Instances[at].Declared || !s.Instances[at].Reachable || !s.covers(at) {
		return false
	}
	n := s.Instances[at]
	others, _ := s.Voters(e.ID)
	return s.wiped(e) || (s.Action == ReplaceMember && n.Pending && !e.Learner) || (e.Voteless && others > 0) ||
		(e.Learner && (!e.HasURL(n.PeerURL) || n.Failed || (!e.Joined && s.defersJoining())))
}

// leaving reports whether this run is to remove a member for good.
func (s State) leaving(e Entry) bool { return s.Action == "" && s.dropped(e) }

// dropped reports whether the files have dropped the member.
func (s State) dropped(e Entry) bool {
	if n := s.InstanceOf(e); n != None {
		return !s.Instances[n].Declared
	}
	return e.Ours || s.Prune
}

// Foreign returns the members that etcdform did not create and leaves alone.
func (s State) Foreign() (foreign []Entry) {
	for _, e := range s.Entries {
		if s.InstanceOf(e) == None && !s.dropped(e) {
			foreign = append(foreign, e)
		}
	}
	return foreign
}

// Voters counts the voting members, and those that are up, apart from one.
func (s State) Voters(except uint64) (size, up int) {
	for _, e := range s.Entries {
		if !e.Learner && e.ID != except {
			size++
			if e.Up {
				up++
			}
		}
	}
	return size, up
}

// Down names the voters that are not up.
func (s State) Down() (names []string) {
	for _, e := range s.Entries {
		if !e.Learner && !e.Up {
			names = append(names, e.Name)
		}
	}
	return names
}

// Degraded reports whether the cluster needs a repair, whatever the edit.
func (s State) Degraded() bool {
	return !s.Quorum || slices.ContainsFunc(s.Entries, func(e Entry) bool { return !e.Up || e.Learner || s.rejoins(e) })
}

func (s State) instances(condition func(int, Instance) bool) (found []int) {
	for i, n := range s.Instances {
		if condition(i, n) {
			found = append(found, i)
		}
	}
	return found
}

// Exists reports whether any host shows that the cluster has run before.
func (s State) Exists() bool {
	return s.Some(func(n Instance) bool { return n.HasData && (n.RanBefore || !n.Bootstrapping) }) ||
		slices.ContainsFunc(s.Entries, func(e Entry) bool { return e.Joined })
}

// DropsMajority reports whether the edit removes most voters and adds none, which
// is more often a mistake than a plan.
func (s State) DropsMajority() bool {
	size, _ := s.Voters(0)
	dropped := 0
	for _, e := range s.Entries {
		if !e.Learner && s.leaving(e) {
			dropped++
		}
	}
	adds := s.instances(func(i int, n Instance) bool { return n.Declared && (s.EntryOf(i) == nil || s.EntryOf(i).Learner) })
	return 2*dropped > size && len(adds) == 0
}

// WhyRemoved is a clause for the summary of a Remove, and may be empty.
func (s State) WhyRemoved(e Entry) string {
	switch {
	case e.Learner && s.rejoins(e) && !e.HasURL(s.Instances[s.InstanceOf(e)].PeerURL):
		return ", a learner whose peer URL changes"
	case e.Learner && !e.Joined:
		return ", a learner that never joined"
	case e.Learner:
		return ", a learner"
	case s.wiped(e):
		return ", which has lost its data"
	case e.Voteless:
		return ", which has no vote"
	case !e.Up:
		return ", which is down"
	}
	return ""
}

// Some reports whether any instance meets a condition.
func (s State) Some(condition func(Instance) bool) bool {
	return slices.ContainsFunc(s.Instances, condition)
}

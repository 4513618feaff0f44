package planner

import (
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"
)

// world is a cluster as it really is. It shares no logic with State.After: it
// knows which process is which member, and enforces etcd's rules and the promise.
type world struct {
	t        *rapid.T
	machines []*machine
	members  []*modelMember
	leader   uint64
	lastID   uint64

	prune, snapshotted bool
	// corrupt is the alarm. With unsafeLog, a member that starts finds no voter in its log.
	corrupt, unsafeLog bool
	// recordLost is true for an operator with an old copy of the files.
	recordLost bool
	transfers  int
	// action and noDisruption are the options of the run.
	action       Action
	noDisruption bool
	onlyStarts   bool
	// cuts are pairs of followers' hosts with no way between them.
	cuts [][2]*machine
	// taken are the kinds of all steps so far.
	taken []Kind
	phases
}

type machine struct {
	name, desiredURL, runURL string
	declared, reachable      bool
	running, data, guarded   bool
	// id is in the identity file, which outlasts a wiped data directory.
	id              uint64
	stale, upgrades bool
	// damaged data makes every start fail; crashed is true once one has, and failed once this run has seen it.
	damaged, crashed, failed bool
	// uninstalled is what a removal leaves on the host. An undeclared host is not in the files at all.
	uninstalled, undeclared bool
	// blocked is a fault of the host that no start gets past.
	blocked bool
	// A drained machine does not start at boot. The action is for the chosen ones, and done counts its effect on each.
	drained, chosen bool
	done            int
	// runTLS is what the process has, and desiredTLS what the files ask for.
	runTLS, desiredTLS peerTLS
	// Another tool runs a foreign machine, until it is disarmed. With forces, its next start would split the cluster.
	foreign, disarmed, forces bool
	// stops counts how often a step has ended a process that ran.
	stops int
	machinePhases
}

// startsByItself is what a boot of the host does.
func (m *machine) startsByItself() bool { return !m.drained && !m.disarmed && !m.forces }

func (m *machine) leaveOwner() { m.foreign, m.disarmed, m.forces = false, false, false }

// peerTLS is a member's peer certificate and trust. A CA is one letter, and no issuer means plain text.
type peerTLS struct{ issuer, trusts string }

// accepts reports whether a member with this TLS can connect to the other.
func (p peerTLS) accepts(other peerTLS) bool {
	return other.issuer == "" || strings.Contains(p.trusts, other.issuer)
}

func (p peerTLS) link() Link {
	if p.issuer == "" {
		return Link{Scheme: "http"}
	}
	return Link{Scheme: "https", Issuers: []string{p.issuer}, Trusted: strings.Split(p.trusts, "")}
}

// requireMesh checks that every two voters that run can talk.
func (w *world) requireMesh() {
	voters := slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool {
		it := w.member(m.id)
		return !m.running || it == nil || it.learner
	})
	for _, from := range voters {
		for _, to := range voters {
			w.require(from == to || from.runTLS.accepts(to.runTLS), "%s (%v) cannot connect to %s (%v)", from.name, from.runTLS, to.name, to.runTLS)
		}
	}
}

type modelMember struct {
	id                     uint64
	name, url              string
	learner, joined, alien bool
	// voteless is a learner to Raft, and a voter in the list.
	voteless bool
}

func (w *world) addMachine() *machine {
	name := fmt.Sprintf("m%d", len(w.machines))
	m := &machine{name: name, desiredURL: "http://" + name, runURL: "http://" + name, declared: true, reachable: true}
	if len(w.machines) > 0 {
		m.desiredTLS = w.machines[0].desiredTLS
	}
	w.machines = append(w.machines, m)
	return m
}

func (w *world) addMember(name, url string) *modelMember {
	w.lastID++
	m := &modelMember{id: w.lastID, name: name, url: url}
	w.members = append(w.members, m)
	return m
}

func (w *world) member(id uint64) *modelMember {
	if at := slices.IndexFunc(w.members, func(m *modelMember) bool { return m.id == id }); at >= 0 {
		return w.members[at]
	}
	return nil
}

func (w *world) alive(m *modelMember) bool {
	return m.alien || slices.ContainsFunc(w.machines, func(on *machine) bool { return on.running && on.id == m.id && on.runURL == m.url })
}

func (w *world) count() (size, up int) {
	for _, m := range w.members {
		if !m.learner {
			size++
			if w.alive(m) {
				up++
			}
		}
	}
	return size, up
}

func (w *world) quorum() bool {
	size, up := w.count()
	return 2*up > size
}

func (w *world) elect() {
	if m := w.member(w.leader); w.quorum() && (m == nil || !w.alive(m)) {
		voters := slices.DeleteFunc(slices.Clone(w.members), func(m *modelMember) bool { return m.learner || !w.alive(m) })
		w.leader = rapid.SampledFrom(voters).Draw(w.t, "leader").id
	}
	// A member that is cut off from an elected leader is down, which other faults stand for.
	w.cuts = slices.DeleteFunc(w.cuts, func(cut [2]*machine) bool { return cut[0].id == w.leader || cut[1].id == w.leader })
}

// visibleCuts are between voters that serve, on hosts that answer.
func (w *world) visibleCuts() (cuts []Cut) {
	votes := func(m *machine) bool {
		it := w.member(m.id)
		return m.reachable && it != nil && !it.learner && w.alive(it)
	}
	for _, cut := range w.cuts {
		if votes(cut[0]) && votes(cut[1]) {
			cuts = append(cuts, Cut{cut[0].id, cut[1].id})
		}
	}
	return cuts
}

func (w *world) observe() State {
	w.elect()
	s := State{Recorded: !w.recordLost, Prune: w.prune, Snapshotted: w.snapshotted, Action: w.action, NoDisruption: w.noDisruption, OnlyStarts: w.onlyStarts}
	listed := false
	for _, m := range w.machines {
		n := Instance{Name: m.name, Declared: m.declared, Reachable: m.reachable, PeerURL: m.desiredURL}
		s.HostUnreachable = s.HostUnreachable || (!m.reachable && !m.undeclared)
		if m.reachable {
			n.ID, n.HasData, n.Running, n.Present = m.id, m.data, m.running, m.id != 0
			n.RanBefore, n.Moved = m.guarded && n.Present, m.data && m.runURL != m.desiredURL
			n.Stale = m.declared && m.running && (m.stale || m.foreign || m.upgrades || m.runURL != m.desiredURL || m.runTLS != m.desiredTLS)
			if m.running {
				n.Link = m.runTLS.link()
			}
			if m.declared {
				n.DesiredLink = m.desiredTLS.link()
			}
			n.Upgrades, n.NextMinor = m.declared && m.upgrades, m.declared && m.upgrades
			n.Answers, n.Failed, n.Damaged = m.running, m.failed && m.data && !m.running, m.damaged && m.crashed && m.data
			n.Drained = m.drained && m.declared
			n.Foreign, n.Disarmed = m.foreign, m.disarmed || (m.forces && !m.running)
			n.Blocked = m.blocked && m.declared && w.action == "" && n.RanBefore && !m.running && !m.drained
			n.Removed = m.uninstalled || (m.crashed && m.data && w.member(m.id) == nil)
			if it := w.member(m.id); m.running && it != nil {
				listed = true
				s.Quorum = s.Quorum || (w.quorum() && !it.learner && w.alive(it))
			}
		} else if !m.declared {
			// A host that is neither declared for a member nor reachable shows nothing.
			n = Instance{}
		}
		n.Chosen = m.chosen
		n.Pending = m.chosen && m.done == 0
		s.Instances = append(s.Instances, n)
	}
	for _, m := range w.members {
		if listed {
			s.Entries = append(s.Entries, Entry{
				ID: m.id, Name: m.name, PeerURLs: []string{m.url}, Learner: m.learner, Joined: m.joined,
				Up: s.Quorum && w.alive(m), Ours: !m.alien, Voteless: s.Quorum && m.voteless,
			})
		}
	}
	if s.Quorum {
		s.Leader, s.Corrupt, s.UnsafeLog, s.Cuts = w.leader, w.corrupt, w.unsafeLog, w.visibleCuts()
	}
	for i, m := range w.machines {
		if e := s.EntryOf(i); w.action == ReplaceMember && m.chosen && s.Quorum && (e == nil || e.Learner) {
			m.done, s.Instances[i].Pending = 1, false
		}
	}
	return w.observePhases(s)
}

// probe is what the members would say just before a step.
func (w *world) probe() (now Probe) {
	w.elect()
	for _, m := range w.members {
		if w.quorum() && w.alive(m) {
			now.Up, now.Leader = append(now.Up, m.id), w.leader
		}
	}
	return now
}

// boot starts a machine's process. A member that has been removed exits at once, as does one with damaged data.
func (w *world) boot(m *machine) {
	m.damaged = m.data && (m.damaged || w.unsafeLog)
	m.running = m.data && !m.damaged && !m.blocked && w.member(m.id) != nil
	m.crashed = m.data && !m.running && !m.blocked
}

func (w *world) require(ok bool, format string, args ...any) {
	if !ok {
		w.t.Fatalf(format, args...)
	}
}

var starts = []Kind{Bootstrap, Start, Restart, TakeOver, MoveData, AddLearner, Join}

// failsHostChecks reports whether a plan starts a member on a faulty host that the planner was not told of. Such a plan is refused whole.
func (w *world) failsHostChecks(s State) (fails bool) {
	s.Forecast(func(_ State, step Step) {
		for _, at := range step.Instances {
			fails = fails || (slices.Contains(starts, step.Kind) && w.machines[at].blocked && !s.Instances[at].Blocked)
		}
	})
	return fails
}

func (w *world) take(step Step) {
	had := w.quorum()
	w.taken = append(w.taken, step.Kind)
	size, up := w.count()
	w.require(!w.noDisruption || step.Kind == Start || step.Kind == RaftSnapshot || step.Kind == AwaitVersion, "a step that disrupts: %+v", step)
	w.require(!w.onlyStarts || step.Kind == Start || step.Kind == AwaitVersion, "a step that is no start: %+v", step)
	for _, at := range step.Instances {
		m := w.machines[at]
		w.require(m.reachable, "a step on %s, which is unreachable", m.name)
		w.require(w.action == "" || m.chosen, "%s is changed by an action on another member", m.name)
		w.require(!m.drained || !m.declared || w.action == ReplaceMember || step.Kind == Drain || step.Kind == Resume, "a step on the drained %s", m.name)
		w.require(!m.blocked || !slices.Contains(starts, step.Kind), "%s is started on a host that would stop it", m.name)
		if w.action == RestartMember {
			m.done++
		}
		switch it := w.member(m.id); step.Kind {
		case Drain:
			w.require(!m.running || had, "%s is drained without a quorum", m.name)
			w.require(!m.running || it == nil || it.id != w.leader, "the leader %s is drained", m.name)
			w.require(!had || !w.corrupt || it == nil || it.learner || it.voteless || !m.data || !w.alive(it), "%s is drained under the CORRUPT alarm", m.name)
			m.drained, m.running = true, false
		case Resume:
			m.drained = false
		case Bootstrap:
			w.require(false, "a cluster that exists is created again")
		case Start:
			w.require(m.data, "%s is started without data", m.name)
			w.require(!m.failed, "%s is started again after it failed", m.name)
			w.require(!m.disarmed && !m.forces, "%s is started by an owner that cannot, or must not", m.name)
			w.boot(m)
			m.stale, m.failed, m.runTLS = false, !m.running, m.desiredTLS
			if m.declared && m.runURL == m.desiredURL && !m.upgrades && !m.relocates && m.older == w.lowering {
				m.stage = w.stage
			}
		case RestartAll:
			w.require(w.expired, "%s is restarted with no regard for the quorum", m.name)
			m.stops, m.runTLS = m.stops+1, m.desiredTLS
		case Restart, TakeOver, MoveData:
			w.require(m.relocates == (step.Kind == MoveData), "%s starts on the wrong directories", m.name)
			w.require(m.declared, "%s is restarted, and has no definition", m.name)
			if m.foreign && !had && !m.running && it == nil {
				// Without a quorum nobody says that it has been removed.
				w.boot(m)
				m.failed = true
				continue
			}
			w.require(m.data && it != nil, "%s is restarted, and is no member", m.name)
			w.require(m.foreign == (step.Kind == TakeOver), "%s has the wrong owner for %+v", m.name, step)
			w.require(!m.foreign || w.snapshotted || (!had && !w.alive(it)), "%s is taken over without a snapshot", m.name)
			w.require(!m.upgrades || w.snapshotted || !had, "%s is upgraded without a snapshot", m.name)
			w.require(it.id != w.leader || size == 1 || !had, "the leader %s is restarted", m.name)
			w.require(!it.learner || it.url == m.desiredURL, "the learner %s is updated, and will never vote", m.name)
			w.require(!had || !w.unsafeLog, "%s is restarted on a log that it cannot replay", m.name)
			w.require(!had || !w.corrupt || !w.alive(it) || it.learner, "%s is restarted under the CORRUPT alarm", m.name)
			if m.running {
				m.stops++
			}
			m.running = false
			w.require(!had || w.quorum() || (size <= 2 && up == size), "the restart of %s costs the quorum", m.name)
			if w.boot(m); m.running {
				m.stale, m.upgrades, m.runURL, it.url = false, false, m.desiredURL, m.desiredURL
				m.runTLS, m.guarded = m.desiredTLS, true
				m.leaveOwner()
				w.startPhases(m, false)
			}
			m.failed = !m.running
		case AddLearner:
			w.require(had && up == size, "etcd refuses an add while a voter is down")
			w.require(!slices.ContainsFunc(w.members, func(m *modelMember) bool { return m.learner }), "a second learner")
			w.require(!slices.ContainsFunc(w.members, func(other *modelMember) bool { return other.url == m.desiredURL }), "a peer URL twice")
			w.addMember(m.name, m.desiredURL).learner = true
		case Join:
			at := slices.IndexFunc(w.members, func(other *modelMember) bool { return other.url == m.desiredURL })
			w.require(at >= 0 && !w.members[at].joined && !m.data, "%s joins as a member that has run before", m.name)
			w.members[at].joined, m.runTLS = true, m.desiredTLS
			m.leaveOwner()
			w.startPhases(m, true)
			m.damaged, m.crashed, m.failed, m.uninstalled, m.drained = false, false, false, false, false
			m.id, m.data, m.running, m.guarded, m.runURL, m.stale, m.upgrades = w.members[at].id, true, true, true, m.desiredURL, false, false
		case Promote:
			w.require(had && it != nil && it.learner && w.alive(it), "%s is promoted, and is no live learner", m.name)
			it.learner = false
		case Uninstall:
			w.require(it == nil, "the data of member %s is renamed", m.name)
			m.id, m.data, m.running, m.failed, m.uninstalled = 0, false, false, false, m.guarded
			m.drained = false
			m.leaveOwner()
		}
	}
	switch it := w.member(step.Member); step.Kind {
	case Snapshot:
		w.require(had, "a snapshot without a quorum")
		w.snapshotted = true
	case RaftSnapshot:
		w.require(had, "a Raft snapshot without a quorum")
		w.unsafeLog = false
	case TransferLeadership:
		w.require(had && it != nil && !it.learner && w.alive(it), "leadership goes to a member that cannot lead")
		w.require(!slices.ContainsFunc(w.visibleCuts(), func(cut Cut) bool { return cut[0] == it.id || cut[1] == it.id }),
			"leadership goes to %s, which a voter cannot follow", it.name)
		w.leader = it.id
		w.transfers++
	case Remove:
		w.require(had && it != nil && it.id != w.leader, "the leader is removed")
		w.require(!it.alien || w.prune, "a foreign member is removed")
		wasUp := w.alive(it)
		w.members = slices.DeleteFunc(w.members, func(m *modelMember) bool { return m == it })
		if !slices.ContainsFunc(w.members, func(m *modelMember) bool { return !m.learner && !m.voteless }) {
			// It has its vote until it replays this removal.
			w.unsafeLog = true
			for _, m := range w.members {
				m.voteless = false
			}
		}
		for _, m := range w.machines {
			if m.id == it.id {
				m.running = false
				rejoins := m.reachable && (!m.data || it.learner || it.voteless)
				w.require(w.action == "" || m.chosen, "%s is removed by an action on another member", m.name)
				// Data that seems lost may be on a disk that is not mounted.
				w.require(!m.blocked || !m.declared || !m.guarded || w.action != "", "%s is removed for a fault of its host", m.name)
				if w.action == ReplaceMember && !rejoins {
					w.require(!wasUp || (up == size && !w.corrupt), "%s is removed while it serves, and cannot be added again", m.name)
					continue
				}
				w.require(!m.declared || rejoins, "%s is removed, though it is declared and has its data and its vote", m.name)
				w.require(!w.corrupt || !wasUp || rejoins || it.learner, "%s is removed under the CORRUPT alarm", m.name)
			}
		}
	}
	w.require(!had || w.quorum(), "the step leaves no quorum")
	w.takePhases(step)
	w.requireMesh()
}

package planner

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/transport"
)

// phases is the part of the world that the changes in phases add. The old CA is "a", and the new one "b".
type phases struct {
	// files are the peer certificate and the trust that every host has on its disk, during a rotation.
	rotating, keepOld, expired bool
	files                      peerTLS
	// client is what a managed client presents and trusts.
	client peerTLS

	// revoking is an edit that is yet to be made, and listed says that the members have been given a CRL.
	revoking, listed bool

	// goal is Plain unless the world moves to https. stage is what the last observation chose.
	goal, stage transport.Stage

	// lowering is the lower version in the files, and enabled is etcd's downgrade.
	lowering, enabled bool
}

// machinePhases is the same for a machine.
type machinePhases struct {
	stage transport.Stage
	// older is true of a process on the older minor, and converted of data that it can read.
	older, converted bool
	// relocates is true while the files name other directories.
	relocates bool
}

func (w *world) rotate() {
	w.rotating, w.files = true, peerTLS{"a", "ab"}
	w.writeFiles()
}

// writeFiles is at once in force for the certificate, which etcd reads at each handshake.
func (w *world) writeFiles() {
	for _, m := range w.machines {
		if m.desiredTLS = w.files; m.reachable && m.declared && !m.blocked {
			m.runTLS.issuer = w.files.issuer
		}
	}
}

// urlAt is a peer URL with the scheme of a stage.
func urlAt(url string, stage transport.Stage) string {
	if stage.SecurePeers() {
		return strings.Replace(url, "http:", "https:", 1)
	}
	return url
}

func (w *world) observePhases(s State) State {
	s.Revocation = Revocation{Pending: w.revoking, First: !w.listed}
	if w.rotating {
		s.Rotation = Rotation{Phase: TrustBoth, KeepOld: w.keepOld, ClientsPending: w.client.issuer != "b"}
		if w.files.trusts == "b" {
			s.Rotation.Phase = DropOld
		} else if w.files.issuer == "b" {
			s.Rotation.Phase = UseNew
		}
	}
	allOlder, someOlder := true, false
	s.Goal, s.Stage = w.goal, min(w.goal, transport.Prepared)
	for i, m := range w.machines {
		if w.member(m.id) != nil && m.data {
			allOlder, someOlder = allOlder && m.older && m.reachable, someOlder || m.older
		}
		n := &s.Instances[i]
		if !m.reachable {
			continue
		}
		n.TrustsNew, n.TrustsOld = !m.running || strings.Contains(m.runTLS.trusts, "b"), strings.Contains(m.runTLS.trusts, "a")
		s.Rotation.Expired = s.Rotation.Expired || (w.expired && m.declared && !n.TrustsNew)
		n.Stage, n.Relocates = m.stage, m.relocates && m.declared && m.data
		if m.data {
			s.Stage = max(s.Stage, m.stage)
		}
		otherMinor := m.declared && m.data && m.older != w.lowering
		n.Lowers, n.Converted = otherMinor && w.lowering, m.converted && m.running
		n.Upgrades, n.NextMinor = n.Upgrades || otherMinor, n.NextMinor || (otherMinor && !w.lowering)
		n.Stale = n.Stale || (m.declared && m.running && (otherMinor || n.Relocates))
	}
	if s.Quorum && w.enabled {
		s.Downgrade = Downgrade{Enabled: true, Unwanted: !w.lowering, Complete: allOlder && len(s.Down()) == 0}
	} else if someOlder && !w.enabled {
		// The cluster has the older minor, so going back to it is an ordinary roll.
		for i := range s.Instances {
			s.Instances[i].Lowers = false
		}
	}
	if w.goal == transport.Plain {
		return s
	}
	if slices.ContainsFunc(s.Entries, func(e Entry) bool { return strings.HasPrefix(e.PeerURLs[0], "https:") }) {
		s.Stage = max(s.Stage, transport.Mixed)
	}
	for i, m := range w.machines {
		if m.declared {
			s.Instances[i].PeerURL = urlAt(strings.Replace(m.desiredURL, "https:", "http:", 1), s.Stage)
		}
	}
	s = s.Staged()
	w.stage = s.Stage
	for i, m := range w.machines {
		if n := &s.Instances[i]; m.declared {
			m.desiredURL = n.PeerURL
			n.Moved = m.reachable && m.data && m.runURL != m.desiredURL
			n.Stale = m.reachable && m.running && (n.Stale || n.Moved || m.stage != s.Stage)
		}
	}
	return s
}

// startPhases is what a start with the desired definition changes.
func (w *world) startPhases(m *machine, joins bool) {
	if w.lowering && !m.older {
		cluster := slices.ContainsFunc(w.machines, func(other *machine) bool { return other.older && w.member(other.id) != nil })
		w.require(joins || m.converted || (cluster && !w.enabled), "%s starts an older etcd on newer data", m.name)
	}
	if joins && w.lowering {
		leader := slices.IndexFunc(w.machines, func(other *machine) bool { return other.id == w.leader })
		w.require(leader < 0 || w.machines[leader].older || !w.machines[leader].declared || !w.machines[leader].reachable || !w.machines[leader].data,
			"%s replays a log with the newer version", m.name)
	}
	m.older, m.stage, m.relocates = w.lowering, w.stage, false
}

func (w *world) takePhases(step Step) {
	everyMember := func(ok func(*machine) bool, what string) {
		for _, it := range w.members {
			at := slices.IndexFunc(w.machines, func(m *machine) bool { return m.id == it.id })
			w.require(!it.alien && (at < 0 || ok(w.machines[at])), "%s, and %s is not ready", what, it.name)
		}
	}
	switch step.Kind {
	case ReissueClients:
		w.client = peerTLS{"b", "ab"}
	case ReissueMembers:
		w.require(!w.keepOld, "a client with only the old CA is shut out")
		everyMember(func(m *machine) bool { return m.reachable }, "the members are reissued")
		w.files.issuer = "b"
		w.writeFiles()
	case DropOldCA:
		w.require(!w.keepOld, "the old CA is dropped")
		w.files.trusts = "b"
		w.writeFiles()
	case FinishRotation:
		everyMember(func(m *machine) bool { return m.reachable && (!m.running || m.runTLS == peerTLS{"b", "b"}) }, "the old keys are deleted")
		w.rotating = false
	case Revoke:
		for _, m := range w.machines {
			m.stale = m.stale || (m.data && !w.listed)
		}
		w.revoking, w.listed = false, true
	case EnableDowngrade:
		w.require(w.quorum() && w.snapshotted, "a downgrade without a quorum or a snapshot")
		w.enabled = true
	case AwaitDowngrade:
		// etcd does nothing while a member is silent.
		w.require(!slices.ContainsFunc(w.members, func(m *modelMember) bool { return !m.learner && !w.alive(m) }), "a wait that cannot end")
		w.enabled = slices.ContainsFunc(w.machines, func(m *machine) bool { return !m.older && m.data && w.member(m.id) != nil })
		for _, m := range w.machines {
			m.converted = w.enabled
		}
	case CancelDowngrade:
		w.enabled = false
		for _, m := range w.machines {
			m.converted = false
		}
	}
	w.requirePhases()
}

// requirePhases checks that the managed client gets into every voter, and that each voter can connect to the others.
func (w *world) requirePhases() {
	for _, m := range w.machines {
		if it := w.member(m.id); !m.running || it == nil || it.learner || w.expired {
			continue
		}
		w.require(w.client == peerTLS{} || (w.client.accepts(m.runTLS) && m.runTLS.accepts(w.client)),
			"the client (%v) is shut out of %s (%v)", w.client, m.name, m.runTLS)
		for _, other := range w.members {
			w.require(m.stage > transport.Plain || !strings.HasPrefix(other.url, "https:"), "%s has no certificate to reach %s", m.name, other.name)
		}
	}
}

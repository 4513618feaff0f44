package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// StartAs defines the member as s and starts it.
func (m *Instance) StartAs(ctx context.Context, s providers.Service) error {
	if m.Former != nil && isForeign(s) {
		return m.Manager.Start(ctx, s)
	}
	if err := m.Redefine(ctx, s); err != nil {
		return err
	}
	return m.Manager.Start(ctx, s)
}

// Stop ends the member's process.
func (m *Instance) Stop(ctx context.Context) error { return m.Manager.Stop(ctx, m.Current) }

// WaitOptions says how long Await stays with a member that lacks peers.
type WaitOptions struct {
	// GiveUpEarly gives up on such a member within a few seconds, with class Waiting.
	GiveUpEarly bool
	// Starting reports whether this run is starting the peer, which is then
	// worth waiting for. It may be nil.
	Starting func(probe.Peer) bool
	// Meanwhile, if set, is work for the time that an election takes. It is done once,
	// when the member has its log, and at the latest when it serves.
	Meanwhile func() error
}

// briefWait leaves time for a start that fails to do so.
const briefWait = 3 * time.Second

// watchPeriod is how often Await checks that the process still runs. Each check takes processor time from the member's start.
const watchPeriod = 500 * time.Millisecond

// hopelessAfter is how long a member may fail to connect to any peer, for a reason that will not pass.
const hopelessAfter = 8 * time.Second

// Await returns when a linearizable read through the member succeeds. A member
// that exits fails at once, and one that lacks peers is left running.
func (m *Instance) Await(ctx context.Context, s providers.Service, wait WaitOptions) error {
	settings := s.Settings()
	a := m.Access(ctx, settings)
	reads, cancel := context.WithCancel(ctx)
	defer cancel()
	served := make(chan error, 1)
	go func() { served <- awaitRead(reads, a, m.Spec.Timeout) }()

	var logged chan struct{}
	if wait.Meanwhile != nil {
		logged = make(chan struct{})
		go awaitPeerPort(reads, a, m.Spec.Timeout, logged)
	}

	began := time.Now()
	watch := time.NewTicker(watchPeriod)
	defer watch.Stop()
	change.Report(ctx, change.Progress{Text: "waiting for " + s.Unit + " to serve"})
	for probeAt, connected := began.Add(briefWait), false; ; {
		select {
		case <-logged:
			logged = nil
			if err := wait.Meanwhile(); err != nil {
				return err
			}
			continue
		case err := <-served:
			if err == nil && logged != nil {
				return errors.Join(m.markHasRun(ctx, s), wait.Meanwhile())
			} else if err == nil {
				return m.markHasRun(ctx, s)
			} else if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return m.explainTimeout(ctx, s, a, err)
		case <-watch.C:
		}
		state, err := m.Manager.Observe(ctx, s)
		if err != nil {
			return err
		}
		if state.Crashed || (!state.Running && !state.Starting) {
			reason, _ := m.exitReason(ctx, s, journalTime)
			return m.explainExit(ctx, s, reason)
		}
		if time.Now().Before(probeAt) || a.Proxy {
			continue
		}
		view := probe.Peers(ctx, a, settings, true)
		lacks := lacksPeers(view, settings, wait)
		probeAt = time.Now().Add(time.Second)
		if lacks != nil && wait.GiveUpEarly && len(served) == 0 {
			return errors.Join(m.guardUnwatched(ctx, s), change.Errorf(change.Waiting, "%w", errors.Join(lacks, m.diagnose(ctx, s, view).Err)))
		} else if lacks != nil {
			change.Report(ctx, change.Progress{Text: s.Unit + " is " + lacks.Error()})
		}
		// A service's other peers may be started by someone else, at any time.
		if (m.Spec.Cluster == "" && !wait.GiveUpEarly) || connected {
			continue
		}
		d := m.diagnose(ctx, s, view)
		connected = d.connected
		if !connected && d.lasting && time.Since(began) > hopelessAfter && len(served) == 0 {
			class := change.Failed
			if wait.GiveUpEarly {
				class = change.Waiting
			}
			return errors.Join(change.Errorf(class, "%s runs, but cannot talk to its peers:\n%w", s.Unit, d.Err), m.guardUnwatched(ctx, s))
		}
	}
}

// explainExit adds the causes for a new member, which exits if no peer gives it the member list.
func (m *Instance) explainExit(ctx context.Context, s providers.Service, reason string) error {
	exited := &exitedError{Unit: s.Unit, Reason: reason}
	if !strings.Contains(reason, "cannot fetch cluster info") {
		return exited
	}
	settings := s.Settings()
	return errors.Join(exited, m.diagnose(ctx, s, probe.ViewOf(spec.InitialCluster(settings), settings.URLs("initial_advertise_peer_urls")[0])).Err)
}

// awaitPeerPort closes answered when the peer port answers, which it does only once
// etcd has created its log.
func awaitPeerPort(ctx context.Context, a probe.Access, timeout time.Duration, answered chan<- struct{}) {
	if change.Poll(ctx, timeout, func() (bool, error) {
		_, err := a.Peer.PeerVersions(ctx)
		return err == nil, err
	}) == nil {
		close(answered)
	}
}

func awaitRead(ctx context.Context, a probe.Access, timeout time.Duration) error {
	c, err := etcd.Open(a.Client)
	if err != nil {
		return err
	}
	defer c.Close()
	return change.PollOften(ctx, timeout, func() (bool, error) {
		if a.Proxy {
			err := probe.ProxyServes(ctx, a)
			return err == nil, err
		}
		err := probe.ClientServes(ctx, c)
		return err == nil, err
	})
}

func lacksPeers(v probe.View, settings flags.Settings, wait WaitOptions) *probe.NoQuorumError {
	if len(v.Peers) == 0 && (settings.Has("discovery") || settings.Has("discovery_endpoints") || settings.Has("discovery_srv")) {
		return &probe.NoQuorumError{Missing: "the members that discovery is yet to find"}
	}
	expected := v.Voters(func(p probe.Peer) bool {
		return p.Self || p.Unreachable == nil || (wait.Starting != nil && wait.Starting(p))
	})
	if len(v.Peers) == 0 || expected >= v.Quorum() {
		return nil
	}
	return &probe.NoQuorumError{Missing: v.Missing()}
}

func (m *Instance) explainTimeout(ctx context.Context, s providers.Service, a probe.Access, last error) error {
	text := fmt.Sprintf("%s runs, but did not serve within service_timeout (%s)", s.Unit, m.Spec.Timeout)
	view := probe.Peers(ctx, a, s.Settings(), true)
	d := m.diagnose(ctx, s, view)
	silent := view.Silent()
	if d.Err != nil {
		// A busy peer can miss the probe's deadline. The member's own log is the better evidence.
		silent.Peers = slices.DeleteFunc(silent.Peers, func(p probe.Peer) bool { return errors.Is(p.Unreachable, context.DeadlineExceeded) })
	}
	switch missing := silent.Missing(); {
	case missing != "" && !d.Proxied:
		text += fmt.Sprintf(": %s cannot reach %s. Start those members or open their peer ports; this one keeps running and joins them",
			m.Spec.NodeName(), missing)
	case d.Err != nil:
		text += ", because it cannot talk to its peers:"
	default:
		text += ": " + etcd.Reason(last)
		if log, err := m.readLog(ctx, s); err == nil && lastComplaint(log) != "" {
			text += ". Its log says: " + lastComplaint(log)
		}
	}
	return errors.Join(errors.New(text), d.Err, m.guardUnwatched(ctx, s))
}

// markHasRun arms the guard, and forgets the definition to roll back to.
func (m *Instance) markHasRun(ctx context.Context, s providers.Service) error {
	defer m.vacate(ctx)
	if spec.IsProxy(s.Settings()) {
		return nil
	}
	if err := m.Manager.Guard(ctx, s, true); err != nil {
		return err
	}
	if m.running == nil && (m.Description == nil || m.Description.Previous == nil) {
		return nil
	}
	state, err := m.Manager.Observe(ctx, s)
	if err != nil || !sameDefinition(state.Env, s.Env) {
		return err
	}
	m.running = &s
	return m.amend(ctx, func(d *Description) {
		if sameDefinition(d.Service.Env, s.Env) {
			d.Previous = nil
		}
	})
}

// guardUnwatched arms the guard of a member that will first serve when no
// etcdform is running.
func (m *Instance) guardUnwatched(ctx context.Context, s providers.Service) error {
	if m.Manager.Properties().ArmsGuard {
		return nil
	}
	if found, err := providers.HasData(ctx, m.Machine, s); !found {
		return err
	}
	return m.Manager.Guard(ctx, s, true)
}

// PlanGuard returns the change that arms the guard of a member that serves
// without one.
func (m *Instance) PlanGuard(s providers.Service) []change.Change {
	if m.State.Guarded || !m.HasData || m.RunsAsFormer() {
		return nil
	}
	return []change.Change{{
		Kind: change.Configure, Subject: "guard of " + s.Unit,
		Summary: "keep " + s.Unit + " from starting without its data",
		Do:      func(ctx context.Context) error { return m.Manager.Guard(ctx, s, true) },
	}}
}

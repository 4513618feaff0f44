package cluster

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

const (
	callTimeout = 10 * time.Second
	// connectedTime covers the five seconds for which etcd requires every peer to have
	// been connected before it changes the membership.
	connectedTime = 20 * time.Second
)

// askAbout picks the member for a membership call. That is the leader, unless the
// call concerns it: a follower forwards a promotion without the caller's certificate,
// and with auth on the leader then turns it away.
func (o *observation) askAbout(id uint64) (*etcd.Client, error) {
	if at := slices.IndexFunc(o.listed, func(m etcd.ListedMember) bool { return m.ID == o.state.Leader && m.ID != id }); at != planner.None {
		if endpoint, ok := o.through(o.listed[at]); ok && o.state.Entries[at].Up {
			return o.cluster.open(endpoint)
		}
	}
	voters := o.voters()
	return voters[max(0, slices.IndexFunc(voters, func(n *instance) bool { return n.memberID() != id }))].client, nil
}

func isNotYet(err error) bool {
	return etcd.Is(err, rpctypes.ErrUnhealthy, rpctypes.ErrMemberLearnerNotReady, rpctypes.ErrMemberNotEnoughStarted)
}

// reconfigure makes a membership call about a member. It repeats the call only
// while etcd says "not yet". After any unclear answer the member list is read again
// instead. Before each try the step is confirmed, unless it is the zero Step, which stands for undoing one.
func (o *observation) reconfigure(
	ctx context.Context, step planner.Step, about uint64, timeout time.Duration,
	call func(context.Context, *etcd.Client) error, already ...error,
) error {
	if len(o.voters()) == 0 {
		return observeAgain(ctx)
	}
	via, err := o.askAbout(about)
	if err != nil {
		return err
	}
	err = change.Poll(ctx, timeout, func() (bool, error) {
		if step.Kind != planner.Done {
			if err := o.confirm(ctx, step); err != nil {
				return true, err
			}
		}
		attempt, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		err := call(attempt, via)
		if isNotYet(err) {
			change.Report(ctx, change.Progress{Text: "waiting, as " + etcd.Reason(err)})
		}
		return !isNotYet(err), err
	})
	switch {
	case err == nil || etcd.Is(err, already...):
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case change.ClassOf(err) == change.Outdated:
		return err
	case isNotYet(err):
		running := o.where(isRunning)
		return errors.Join(fmt.Errorf("etcd still refuses after %s: %s", timeout, etcd.Reason(err)), o.checkMesh(ctx, running, 0), o.diagnose(ctx, running))
	case etcd.Transient(err):
		return change.Errorf(change.Outdated, "%s", etcd.Reason(err))
	}
	return errors.New(etcd.Reason(err))
}

func (o *observation) addLearner(ctx context.Context, step planner.Step) error {
	n := o.instances[step.Instances[0]]
	if err := o.addToRosters(ctx, n.declaredURL); err != nil {
		return err
	}
	return o.reconfigure(ctx, step, 0, connectedTime, func(ctx context.Context, c *etcd.Client) error {
		_, err := c.MemberAddAsLearner(ctx, []string{n.declaredURL})
		return err
	}, rpctypes.ErrPeerURLExist, rpctypes.ErrMemberExist)
}

func (o *observation) join(ctx context.Context, at int) error {
	n, e := o.instances[at], o.state.EntryOf(at)
	id := identity{Token: o.token, ID: e.ID, Roster: o.roster()}
	view := probe.View{}
	for _, m := range o.listed {
		view.Peers = append(view.Peers, probe.Peer{ListedMember: m, Self: m.ID == e.ID})
	}
	settings := probe.JoinSettings(n.desired.settings, view)
	if n.identity.InitialCluster != "" && n.identity.ID == e.ID {
		id, settings = n.identity, spec.BootstrapSettings(n.desired.settings, n.identity.InitialCluster, n.identity.Token)
	}
	service, err := n.defineAs(ctx, id, settings)
	if err != nil {
		return err
	}
	if !o.state.Quorum {
		// It may take further initial members to make a quorum.
		if err := n.member.Manager.Start(ctx, service); err != nil {
			return err
		}
		if err := n.member.Await(ctx, service, member.WaitOptions{GiveUpEarly: true}); change.ClassOf(err) != change.Waiting {
			return err
		}
		return nil
	}
	// A joiner compares its list with that of whichever peer answers first.
	voters := o.voters()
	if err := site.ForEach(voters, func(v *instance) error { return v.client.Serves(ctx) }); err != nil {
		return change.Errorf(change.Outdated, "%v", err)
	}
	stop := o.showCatchingUp(ctx, n)
	err = o.launch(ctx, []*instance{n}, []providers.Service{service}, append(voters, n), nil)
	stop()
	if err != nil {
		return fmt.Errorf("%w\nThe cluster is unharmed, and the next apply resumes with this member", err)
	}
	return n.finishJoining(ctx)
}

func (o *observation) promote(ctx context.Context, step planner.Step) error {
	n, id := o.instances[step.Instances[0]], step.Member
	if !n.serves() {
		// An earlier run started it, and it may still be copying the database.
		stop := o.showCatchingUp(ctx, n)
		err := n.member.Await(ctx, n.member.Current, member.WaitOptions{})
		stop()
		if o.cluster.noteFailure(n, err) {
			return change.Errorf(change.Outdated, "%v", err)
		} else if err != nil {
			return errors.Join(fmt.Errorf("member %s: %w", n.Label(), err), o.diagnose(ctx, o.voters()))
		}
	}
	// A voter that its peers cannot reach would count against the quorum.
	if err := o.checkMesh(ctx, append(o.voters(), n), meshTime); err != nil {
		return err
	}
	err := o.reconfigure(ctx, step, id, n.member.Spec.Timeout, func(ctx context.Context, c *etcd.Client) error {
		_, err := c.MemberPromote(ctx, id)
		return err
	}, rpctypes.ErrMemberNotLearner)
	if err != nil {
		return err
	}
	return change.Poll(ctx, n.member.Spec.Timeout, func() (bool, error) {
		if err := n.client.Serves(ctx); err != nil {
			return false, fmt.Errorf("member %s is a voter, but does not serve: %s", n.Label(), etcd.Reason(err))
		}
		return true, nil
	})
}

func (o *observation) remove(ctx context.Context, step planner.Step) error {
	if o.cluster.raft != nil && len(o.cluster.raft.voteless) > 0 {
		// This may be the last member whose vote is sure.
		o.cluster.raft = nil
	}
	err := o.reconfigure(ctx, step, step.Member, connectedTime, func(ctx context.Context, c *etcd.Client) error {
		_, err := c.MemberRemove(ctx, step.Member)
		return err
	}, rpctypes.ErrMemberNotFound)
	if err == nil {
		// The member is removed either way, and the uninstall tries this again.
		_ = o.syncRemoval(ctx, step.Member)
	}
	return err
}

// syncRemoval puts one more entry in the log. etcd writes down that an entry is committed only with the next one, so a
// last voter that crashed before then would wait for ever for the vote of the member that was removed.
func (o *observation) syncRemoval(ctx context.Context, removed uint64) error {
	via, err := o.askAbout(removed)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := via.AlarmList(ctx); err != nil {
		return change.Errorf(change.Outdated, "%s", etcd.Reason(err))
	}
	return nil
}

func (o *observation) updatePeerURL(ctx context.Context, step planner.Step, id uint64, urls ...string) error {
	return o.reconfigure(ctx, step, id, connectedTime, func(ctx context.Context, c *etcd.Client) error {
		_, err := c.MemberUpdate(ctx, id, urls)
		return err
	})
}

// showCatchingUp reports how much of the leader's database a new member has, until the returned function is called.
func (o *observation) showCatchingUp(ctx context.Context, n *instance) (stop func()) {
	progress := change.Progress{Text: n.name + " is copying the database"}
	for _, voter := range o.voters() {
		if progress.Total == 0 || voter.memberID() == o.state.Leader {
			progress.Total = voter.probed.Status.DbSize
		}
	}
	change.Report(ctx, progress)
	ticking, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for ended := false; !ended; {
			ended = change.Sleep(ticking, 500*time.Millisecond) != nil
			progress.Done = min(max(progress.Done, n.databaseBytes(ctx)), progress.Total)
			change.Report(ctx, progress)
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// databaseBytes is the size of the database, or of the leader's snapshot that is arriving beside it.
func (n *instance) databaseBytes(ctx context.Context) (size int64) {
	dir := path.Dir(n.desired.rendered.Database())
	// What cannot be read has not arrived.
	names, _ := n.site.ReadDir(ctx, dir)
	for _, name := range names {
		if strings.HasPrefix(name, "tmp") || strings.HasSuffix(name, "db") {
			info, _ := n.site.Stat(ctx, path.Join(dir, name))
			size = max(size, info.Size)
		}
	}
	return size
}

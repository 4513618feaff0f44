package member

import (
	"context"
	"errors"
	"fmt"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/providers"
)

// TakeoverOptions are the caller's parts of a takeover.
type TakeoverOptions struct {
	Checks
	Wait WaitOptions
	// Alone is true if the cluster has no other member.
	Alone bool
}

// handoverTime bounds the part of a takeover, or of its rollback, that an interrupt does not end.
const handoverTime = 5 * providers.StopTimeout

// TakeOver replaces another tool's process with one of s, or finishes that, and waits for it. A member that does not
// come back is given back to its owner. The caller has made sure that the cluster can spare the member.
func (m *Instance) TakeOver(ctx context.Context, s providers.Service, o TakeoverOptions) error {
	var err, calledOff error
	if !m.State.Running || !sameDefinition(m.State.Env, s.Env) {
		err = m.handOver(ctx, s, func(ctx context.Context) error {
			if o.BeforeStop != nil {
				calledOff = o.BeforeStop(ctx)
			}
			return calledOff
		})
	}
	if calledOff != nil {
		return errors.Join(calledOff, m.callOff(ctx))
	}
	if err == nil {
		err = m.Await(ctx, s, o.Wait)
	}
	if err == nil && o.AfterStart != nil {
		err = o.AfterStart(ctx)
	}
	switch {
	case err == nil:
		return m.finishTakeover(ctx)
	case change.ClassOf(err) == change.Waiting || ctx.Err() != nil:
		return err
	}
	return m.giveBack(ctx, s, o, err)
}

func (m *Instance) handOver(ctx context.Context, s providers.Service, beforeStop func(context.Context) error) error {
	// An interrupt between the stop and the start would leave the member down.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handoverTime)
	defer cancel()
	if err := m.stopFormer(ctx, beforeStop); err != nil {
		return err
	}
	if !m.RunsAsFormer() {
		// An earlier run started it, from other files.
		if err := m.Stop(ctx); err != nil {
			return err
		}
	}
	change.Report(ctx, change.Progress{Text: "defining " + s.Unit})
	if err := m.Redefine(ctx, s); err != nil {
		return err
	}
	change.Report(ctx, change.Progress{Text: "starting " + s.Unit})
	return m.Manager.Start(ctx, s)
}

// stopFormer writes the record first, so that a run which is killed later still knows the owner.
func (m *Instance) stopFormer(ctx context.Context, beforeStop func(context.Context) error) error {
	if err := m.beginTakeover(ctx); err != nil {
		return err
	}
	owner := m.control(m.Former.record)
	change.Report(ctx, change.Progress{Text: "disarming " + owner.Owner.String()})
	if err := owner.Disarm(ctx); err != nil {
		return fmt.Errorf("disarm %s: %w", owner.Owner, err)
	}
	if err := beforeStop(ctx); err != nil {
		return err
	}
	change.Report(ctx, change.Progress{Text: "stopping " + owner.Owner.String()})
	return owner.Stop(ctx)
}

// callOff restores the owner of a process that still runs.
func (m *Instance) callOff(ctx context.Context) error {
	if !m.RunsAsFormer() || !m.State.Running {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handoverTime)
	defer cancel()
	if err := m.control(m.Former.record).Restore(ctx); err != nil {
		return err
	}
	return m.forgetTakeover(ctx)
}

// giveBack rolls a member back to its owner. The record goes last, and until then the next run would take the member
// over again.
func (m *Instance) giveBack(ctx context.Context, s providers.Service, o TakeoverOptions, cause error) error {
	t := m.Former.record
	old, owner := providers.Service(t.Service), m.control(t)
	if m.Former.Found != nil {
		// Nothing was touched.
		return cause
	} else if err := m.checkGoingBack(ctx, old, cause); err != nil {
		return err
	}
	change.Report(ctx, change.Progress{Text: "rolling back to " + t.Owner.String()})
	undo, cancel := context.WithTimeout(context.WithoutCancel(ctx), handoverTime)
	defer cancel()
	err := m.undefine(undo, s)
	if err == nil {
		err = m.restoreAccess(undo, t)
	}
	if pid, _ := owner.Process(undo); err == nil && pid == 0 && t.Forces && !o.Alone {
		return fmt.Errorf("%w\nThe member stays stopped, and no other was touched: %s has force-new-cluster, and would split the cluster. "+
			"Correct the cause, and apply again", cause, t.Owner)
	}
	if err == nil {
		change.Report(ctx, change.Progress{Text: "restoring " + t.Owner.String()})
		err = owner.Restore(undo)
	}
	m.Current, m.Description, m.running = old, nil, nil
	if err == nil && t.Ran {
		if err = owner.Start(undo); err == nil {
			err = m.Await(ctx, old, o.Wait)
		}
	}
	if err == nil || change.ClassOf(err) == change.Waiting {
		err = m.forgetTakeover(undo)
	}
	if err != nil {
		return fmt.Errorf("%w\nThe rollback to %s failed too: %s", cause, t.Owner, err.Error())
	} else if !t.Ran {
		return fmt.Errorf("%w\nThe member is down as before, and still belongs to %s", cause, t.Owner)
	}
	return rolledBack{cause, " to " + t.Owner.String()}
}

// undefine removes what handOver has defined, and never the owner's unit or container of the same name.
func (m *Instance) undefine(ctx context.Context, s providers.Service) error {
	state, err := m.Manager.Observe(ctx, s)
	if err == nil && state.Defined && !state.Foreign {
		err = m.Manager.Remove(ctx, s)
	}
	if err != nil {
		return err
	}
	return converge.Remove(ctx, m.Machine, providers.Marker(m.Facts.Layout, s), descriptionPath(m.Facts.Layout, m.Spec.Name))
}

// DisarmFormer ends another tool's process for good, for a member whose data is about to be renamed or deleted.
func (m *Instance) DisarmFormer(ctx context.Context) error {
	if m.Former == nil {
		return nil
	}
	if err := m.stopFormer(ctx, change.Nothing); err != nil {
		return err
	}
	if m.RunsAsFormer() {
		m.Current.Unit, m.State = m.Spec.Unit(), providers.State{Guarded: m.State.Guarded}
	}
	return m.finishTakeover(ctx)
}

// PlanFormer returns the change that ends a takeover whose member serves, or that disarms an owner which has come back.
func (m *Instance) PlanFormer(ctx context.Context, serves bool) ([]change.Change, error) {
	t := m.takeover
	switch {
	case t == nil || m.RunsAsFormer() || (!t.Done && !serves) || (t.Done && m.Spec.Adopt == ""):
		return nil, nil
	case !t.Done:
		summary := "finish the takeover from " + t.Owner.String()
		return []change.Change{{Kind: change.Configure, Subject: "takeover", Summary: summary, Do: m.finishTakeover}}, nil
	}
	if rearmed, err := m.control(*t).Rearmed(ctx); !rearmed {
		return nil, err
	}
	return []change.Change{{
		Kind: change.Stop, Subject: t.Owner.String(), Summary: fmt.Sprintf("disarm %s again, since it has come back", t.Owner),
		Do: func(ctx context.Context) error {
			again := *t
			again.Keep = m.laterKeepDir()
			owner := m.control(again)
			if err := owner.Disarm(ctx); err != nil {
				return err
			}
			return owner.Stop(ctx)
		},
	}}, nil
}

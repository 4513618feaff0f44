package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Home is where a member was before etcdform first moved it. Files that name no place mean that one, so that a copy of
// the files from before the move is not taken for agreement. The tags are the format of member.json.
type Home struct {
	Manager string `json:"manager,omitempty"`
	DataDir string `json:"data_dir,omitempty"`
}

// MovesData reports whether s has the member's data in other directories.
func (m *Instance) MovesData(s providers.Service) bool {
	return m.HasData && m.Exists() && (s.DataDir != m.Current.DataDir || s.WAL() != m.Current.WAL())
}

func (m *Instance) mayMoveData() bool {
	return m.Spec.AllowMove && m.HasData && m.Former == nil && m.Description != nil
}

func (m *Instance) copyTo(to Directories) dataCopy { return dataCopy{directoriesOf(m.Current), to} }

// checkMove is for a plan that moves the data.
func (m *Instance) checkMove(ctx context.Context, s providers.Service) error {
	c := m.copyTo(directoriesOf(s))
	return c.check(ctx, m.Machine, m.Description.Copying == c.to)
}

// PlanAbandonedCopy returns the change that clears away what an interrupted move has copied.
func (m *Instance) PlanAbandonedCopy() []change.Change {
	d := m.Description
	if d == nil || d.Copying == (Directories{}) || !m.HasData || m.Relocated {
		return nil
	}
	where := cmp.Or(d.Copying.WAL, d.Copying.Data)
	return []change.Change{{
		Kind: change.RemoveFile, Subject: "copy in " + where, Summary: "remove the copy in " + where + ", which an interrupted move left", Do: m.abandonCopy,
	}}
}

func (m *Instance) abandonCopy(ctx context.Context) error {
	if m.Description.Copying == (Directories{}) {
		return nil
	}
	if err := m.copyTo(m.Description.Copying).abandon(ctx, m.Machine); err != nil {
		return err
	}
	return m.amend(ctx, func(d *Description) { d.Copying = Directories{} })
}

// Move is Restart for a service that has the data elsewhere. A member that does not come back is moved back, with what it has
// written since: its old data may lack a vote that it has cast.
func (m *Instance) Move(ctx context.Context, s providers.Service, checks Checks) error {
	old := m.Current
	// After an earlier move that was cut short, the definition still names the directories from before that.
	canReturn := !m.Relocated
	old.Manual = false
	if err := m.noteMove(ctx, s); err != nil {
		return err
	}
	if checks.BeforeStop != nil {
		if err := checks.BeforeStop(ctx); err != nil {
			return err
		}
	}
	err := m.switchTo(ctx, s)
	if err == nil {
		err = m.Await(ctx, s, WaitOptions{})
	}
	if err == nil && checks.AfterStart != nil {
		err = checks.AfterStart(ctx)
	}
	if err == nil || !canReturn {
		return err
	}
	return m.moveBack(ctx, old, err)
}

// noteMove lets any later run find the copy, whatever the files say by then.
func (m *Instance) noteMove(ctx context.Context, s providers.Service) error {
	if err := m.abandonCopy(ctx); err != nil {
		return err
	}
	return m.amend(ctx, func(d *Description) {
		d.Copying, d.Home.DataDir = directoriesOf(s), cmp.Or(d.Home.DataDir, m.Current.DataDir)
		for _, dirs := range []Directories{directoriesOf(m.Current), d.Copying} {
			if !slices.Contains(d.Used, dirs) {
				d.Used = append(d.Used, dirs)
			}
		}
	})
}

// switchTime bounds the parts of a move that an interrupt does not end, which are all but the copy.
const switchTime = 5 * time.Minute

func (m *Instance) switchTo(ctx context.Context, s providers.Service) error {
	steady := func(work func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), switchTime)
		defer cancel()
		return work(ctx)
	}
	change.Report(ctx, change.Progress{Text: "stopping " + m.Current.Unit})
	if err := steady(m.Stop); err != nil {
		return err
	}
	c := m.copyTo(directoriesOf(s))
	if err := c.stage(ctx, m.Machine); err != nil {
		return err
	}
	return steady(func(ctx context.Context) error {
		if state, err := m.Manager.Observe(ctx, m.Current); err != nil || state.Running || state.Starting {
			return cmp.Or(err, fmt.Errorf("something started %s while its data was copied", m.Current.Unit))
		}
		change.Report(ctx, change.Progress{Text: "renaming the old data of " + m.Current.Unit})
		if err := c.commit(ctx, m.Machine); err != nil {
			// The commit may have come as far as to take the old data away.
			if whole, _ := providers.HasData(ctx, m.Machine, m.Current); whole {
				return err
			}
		}
		m.Current.DataDir, m.Current.WALDir, m.Relocated = s.DataDir, s.WALDir, true
		m.ForgetPrevious()
		change.Report(ctx, change.Progress{Text: "starting " + s.Unit + " on the copy"})
		return m.StartAs(ctx, s)
	})
}

func (m *Instance) moveBack(ctx context.Context, old providers.Service, cause error) error {
	copied := m.MovesData(old)
	if copied && ctx.Err() != nil {
		return cause
	} else if err := m.checkGoingBack(ctx, old, cause); err != nil {
		return err
	}
	change.Report(ctx, change.Progress{Text: "rolling back " + old.Unit})
	var err error
	if copied {
		if err = m.copyTo(directoriesOf(old)).check(ctx, m.Machine, false); err == nil {
			err = m.noteMove(ctx, old)
		}
		if err == nil {
			err = m.switchTo(ctx, old)
		}
	} else {
		undo, cancel := context.WithTimeout(context.WithoutCancel(ctx), switchTime)
		defer cancel()
		err = errors.Join(m.Manager.Start(undo, old), m.abandonCopy(undo))
	}
	if err == nil && ctx.Err() == nil {
		err = m.Await(ctx, old, WaitOptions{})
	}
	if err != nil {
		return fmt.Errorf("%w\nThe rollback failed too: %s", cause, err.Error())
	}
	return rolledBack{cause: cause}
}

// usedEntries is etcdEntries for all directories that the member has had.
func (m *Instance) usedEntries(ctx context.Context) (entries []string, err error) {
	used := []Directories{directoriesOf(m.Current)}
	if m.Description != nil {
		used = append(used, m.Description.Used...)
	}
	others, err := Describe(ctx, m.Machine)
	if err != nil {
		return nil, err
	}
	for i, dirs := range used {
		// Another member may have moved in since.
		takes := func(d *Description) bool {
			return d.Service.Name != m.Spec.Name && (d.Service.DataDir == dirs.Data || d.Service.WAL() == dirs.log())
		}
		if i > 0 && slices.ContainsFunc(others, takes) {
			continue
		}
		found, err := etcdEntries(ctx, m.Machine, dirs.service())
		if err != nil {
			return nil, err
		}
		for _, entry := range found {
			if i == 0 || (entry != dirs.member() && entry != dirs.WAL) {
				entries = append(entries, entry)
			}
		}
	}
	return entries, nil
}

// leaveManager notes the member's Home, and hands the data to the user of the next manager. The check of a tree's top is not
// enough for that: a container's root leaves its files below one that another user owns.
func (m *Instance) leaveManager(ctx context.Context, s providers.Service) error {
	if err := m.amend(ctx, func(d *Description) { d.Home.Manager = cmp.Or(d.Home.Manager, d.Manager) }); err != nil {
		return err
	}
	ids := &host.Owner{}
	owner, err := m.Account(ctx, s)
	if err == nil && owner != nil {
		ids, err = owner.IDs(ctx, m.Machine)
	}
	if err != nil || !m.HasData {
		return err
	}
	return chownTrees(ctx, m.Machine, ids, directoriesOf(s).member(), s.WAL())
}

package systemd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"text/template"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/templates"
)

// A Timer runs a backup script as root, on a schedule.
type Timer struct {
	// Unit names both the service and the timer, without suffix.
	Unit, Description string
	// Schedule is in the form of OnCalendar.
	Schedule string
	// Directory is mounted before Script runs.
	Script, Directory string
}

// TimerState is what systemd knows of a Timer.
type TimerState struct {
	Active bool
	// Failed is true when the last run since boot failed.
	Failed bool
}

// timerTimeout bounds the wait for a timer to start, or for a run to stop.
const timerTimeout = 3 * time.Minute

var (
	calendarText = regexp.MustCompile(`^[\w*][\w*:,./~+ -]*$`)

	backupService = parseTemplate("", templates.BackupService)
	backupTimer   = parseTemplate("", templates.BackupTimer)
)

// CheckSchedule refuses text that no systemd takes for a calendar event. The
// rest is for the host's own systemd to judge.
func CheckSchedule(schedule string) error {
	if !calendarText.MatchString(schedule) {
		return change.Refuse(`schedule %q is not in systemd's OnCalendar form, such as "daily" or "Mon *-*-* 02:30"`, schedule)
	}
	return nil
}

func (m *Manager) checkTimer(ctx context.Context, t Timer) error {
	if !validUnit(t.Unit) {
		return change.Refuse("%q is too long for the name of a systemd unit: give the etcd_backup a shorter name", t.Unit)
	}
	if err := cmp.Or(CheckSchedule(t.Schedule), checkPath(t.Script), checkPath(t.Directory)); err != nil {
		return err
	}
	out, err := m.host.Run(ctx, "systemd-analyze", "calendar", t.Schedule)
	if exit := (*host.ExitError)(nil); errors.As(err, &exit) && exit.Code != host.NotFound {
		return change.Refuse(`systemd does not accept the schedule %q: use its OnCalendar form, such as "daily" or "Mon *-*-* 02:30" (%v)`,
			t.Schedule, err)
	} else if err != nil {
		return fmt.Errorf("check the schedule: %w", err)
	}
	if bytes.Contains(out, []byte("Next elapse: never")) {
		return change.Refuse("the schedule %q has no time in the future", t.Schedule)
	}
	return nil
}

// DefineTimer returns the changes that leave the timer enabled and waiting.
func (m *Manager) DefineTimer(ctx context.Context, t Timer) ([]change.Change, error) {
	if err := m.checkTimer(ctx, t); err != nil {
		return nil, err
	}
	timer := t.Unit + ".timer"
	service, err := m.planTimerUnit(ctx, t.Unit+".service", backupService, t)
	if err != nil {
		return nil, err
	}
	changes, err := m.planTimerUnit(ctx, timer, backupTimer, t)
	if err != nil {
		return nil, err
	}
	st, fileState, err := m.bus.unit(ctx, timer)
	if err != nil {
		return nil, err
	}
	redefined := len(changes) > 0
	if fileState != "enabled" {
		changes = append(changes, unitChange("enable", timer, m.enable))
	}
	if redefined || st.active != "active" {
		changes = append(changes, unitChange("start", timer, m.restartTimer))
	}
	return append(service, changes...), nil
}

func unitChange(verb, unit string, do func(ctx context.Context, unit string) error) change.Change {
	return change.Change{
		Kind: change.Configure, Subject: unit + " " + verb, Summary: verb + " " + unit,
		Do: func(ctx context.Context) error { return do(ctx, unit) },
	}
}

func (m *Manager) planTimerUnit(ctx context.Context, unit string, from *template.Template, t Timer) ([]change.Change, error) {
	var text bytes.Buffer
	if err := from.Execute(&text, struct {
		Timer
		Header string
	}{t, header}); err != nil {
		return nil, err
	}
	file := converge.File{Path: path.Join(unitDirectory, unit), Content: text.Bytes(), Mode: 0o644, Show: showUnit}
	changes, err := file.Plan(ctx, m.host)
	if err != nil {
		return nil, err
	}
	st, fileState, err := m.bus.unit(ctx, unit)
	if err != nil {
		return nil, err
	}
	if fileState == "masked-runtime" {
		changes = append(changes, unitChange("unmask", unit, m.unmask))
	}
	if len(changes) > 0 || st.needsReload || st.load != "loaded" {
		changes = append(changes, unitChange("reload systemd for", unit, m.load))
	}
	return changes, nil
}

func (m *Manager) restartTimer(ctx context.Context, unit string) error {
	err := m.bus.call(ctx, func(ctx context.Context, c *connection) error {
		_, err := c.RestartUnitContext(ctx, unit, "replace", nil)
		return err
	})
	if err != nil {
		return err
	}
	return m.await(ctx, unit, func(st status) bool { return st.active == "active" })
}

func (m *Manager) await(ctx context.Context, unit string, reached func(status) bool) error {
	return change.Poll(ctx, timerTimeout, func() (bool, error) {
		st, err := m.bus.status(ctx, unit)
		if err != nil || (reached(st) && !st.hasJob) {
			return true, err
		}
		return st.down() && !st.hasJob, fmt.Errorf("%s is %s (%s). See: journalctl -u %[1]s", unit, st.active, st.sub)
	})
}

// ObserveTimer takes a Timer's Unit.
func (m *Manager) ObserveTimer(ctx context.Context, unit string) (TimerState, error) {
	timer, err := m.bus.status(ctx, unit+".timer")
	if err != nil {
		return TimerState{}, err
	}
	service, err := m.bus.status(ctx, unit+".service")
	return TimerState{Active: timer.active == "active", Failed: service.active == "failed"}, err
}

// RemoveTimer returns the changes that end a Timer, and any run of it.
func (m *Manager) RemoveTimer(ctx context.Context, name string) (changes []change.Change, err error) {
	for _, unit := range []string{name + ".timer", name + ".service"} {
		there, err := host.Exists(ctx, m.host, path.Join(unitDirectory, unit))
		if err != nil {
			return nil, err
		}
		st, err := m.bus.status(ctx, unit)
		if err != nil {
			return nil, err
		}
		if there || st.active != "inactive" {
			changes = append(changes, unitChange("remove", unit, m.removeTimerUnit))
		}
	}
	return changes, nil
}

func (m *Manager) removeTimerUnit(ctx context.Context, unit string) error {
	if err := m.requestStop(ctx, unit, "replace"); err != nil {
		return err
	}
	if err := m.await(ctx, unit, status.down); err != nil {
		return err
	}
	if err := cmp.Or(m.resetFailed(ctx, unit), m.unmask(ctx, unit)); err != nil {
		return err
	}
	// The stamp is a persistent timer's memory of its last run.
	stamp := "/var/lib/systemd/timers/stamp-" + unit
	link := path.Join(unitDirectory, "timers.target.wants", unit)
	if err := converge.Remove(ctx, m.host, stamp, link, path.Join(unitDirectory, unit)); err != nil {
		return err
	}
	return m.bus.reload(ctx)
}

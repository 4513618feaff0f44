package systemd

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/providers"
)

// Define implements providers.ServiceManager. The environment follows the
// reload, so that a process with the new environment also has the new unit.
func (m *Manager) Define(ctx context.Context, s providers.Service) ([]change.Change, error) {
	at, err := m.locate(ctx, s)
	if err = cmp.Or(err, check(s)); err != nil {
		return nil, err
	}
	var (
		unit           = unitName(s)
		setEnvironment []change.Change
		current        converge.Observed
		box            sandbox
		st             status
		fileState      string
		group          errgroup.Group
	)
	group.Go(func() (err error) { box, err = m.sandboxOf(ctx, s); return err })
	group.Go(func() error { current = converge.ObserveFile(ctx, m.host, at.unit); return nil })
	group.Go(func() (err error) {
		file := converge.File{Path: at.environment, Content: renderEnvironment(s.Env), Mode: 0o600, Show: showNames}
		setEnvironment, err = file.Plan(ctx, m.host)
		return err
	})
	group.Go(func() (err error) { st, fileState, err = m.bus.unit(ctx, unit); return err })
	group.Go(func() error { return m.checkDropIns(ctx, s) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	changes, err := m.planUnit(ctx, s, at, box, current, len(setEnvironment) > 0)
	if err != nil {
		return nil, err
	}
	add := func(verb string, do func(context.Context, string) error) {
		changes = append(changes, unitChange(verb, s.Unit, func(ctx context.Context, _ string) error { return do(ctx, unit) }))
	}
	// A lasting mask is at the unit's own path, and writing the unit ends it.
	if fileState == "masked-runtime" {
		add("unmask", m.unmask)
	}
	if st.load == "not-found" && fileState == "" && !s.Manual {
		// No process can start from an older unit, and systemd loads a new one by itself.
		changes = append(changes, setEnvironment...)
		add("enable", m.enable)
		return changes, nil
	}
	if len(changes) > 0 || st.needsReload || st.load != "loaded" || st.fragment != at.unit {
		add("reload systemd for", m.load)
	}
	changes = append(changes, setEnvironment...)
	// A mask or a damaged file hides whether the links are there.
	maybeEnabled := fileState == "bad" || strings.HasPrefix(fileState, "masked") || strings.HasPrefix(fileState, "enabled")
	switch {
	case s.Manual && maybeEnabled:
		add("disable", m.disable)
	case !s.Manual && fileState != "enabled":
		add("enable", m.enable)
	}
	return changes, nil
}

// planUnit brings the unit up to the current template only if the unit or, with redefined, the environment changes anyway.
func (m *Manager) planUnit(
	ctx context.Context, s providers.Service, at places, box sandbox, current converge.Observed, redefined bool,
) ([]change.Change, error) {
	if !redefined {
		content, err := renderUnit(s, at, box, nil)
		if err != nil {
			return nil, err
		}
		file := unitFile(at, content)
		file.Equivalent = sameService
		if changes, err := file.Compare(ctx, m.host, current); err != nil || len(changes) == 0 {
			return nil, err
		}
	}
	inherited, err := m.bus.environment(ctx)
	if err != nil {
		return nil, err
	}
	content, err := renderUnit(s, at, box, inherited)
	if err != nil {
		return nil, err
	}
	return unitFile(at, content).Compare(ctx, m.host, current)
}

func unitFile(at places, content []byte) converge.File {
	return converge.File{Path: at.unit, Content: content, Mode: 0o644, Show: showUnit}
}

// showUnit leaves out the seal, which differs whenever anything else does, and
// the variables that a unit from elsewhere may hold secrets in.
func showUnit(file []byte) string {
	text, _ := converge.Unseal(file)
	var out strings.Builder
	hiding := false
	for line := range strings.Lines(string(text)) {
		name, _, _ := strings.Cut(line, "=")
		switch {
		case hiding:
		case strings.TrimSpace(name) == "Environment":
			out.WriteString("Environment=(hidden)\n")
			hiding = true
		default:
			out.WriteString(line)
		}
		hiding = hiding && strings.HasSuffix(strings.TrimSpace(line), `\`)
	}
	return out.String()
}

func (m *Manager) load(ctx context.Context, unit string) error {
	if err := m.bus.reload(ctx); err != nil {
		return err
	}
	st, err := m.bus.status(ctx, unit)
	if err == nil && st.load != "loaded" {
		return fmt.Errorf("systemd did not load %s (%s): %s See: journalctl -u %[1]s", unit, st.load, st.loadError)
	}
	return err
}

func (m *Manager) unmask(ctx context.Context, unit string) error {
	return m.bus.call(ctx, func(ctx context.Context, c *connection) error {
		_, err := c.UnmaskUnitFilesContext(ctx, []string{unit}, true)
		return err
	})
}

// enable reloads only if systemd asks for it, as newer versions do after any change
// of links. A reload runs every generator, and is the slowest thing that it does.
func (m *Manager) enable(ctx context.Context, unit string) error {
	err := m.bus.call(ctx, func(ctx context.Context, c *connection) error {
		_, _, err := c.EnableUnitFilesContext(ctx, []string{unit}, false, true)
		return err
	})
	if err != nil {
		return err
	}
	if st, err := m.bus.status(ctx, unit); err != nil || (st.load == "loaded" && !st.needsReload) {
		return err
	}
	return m.load(ctx, unit)
}

func (m *Manager) disable(ctx context.Context, unit string) error {
	if err := m.unlink(ctx, unit); err != nil {
		return err
	}
	return m.bus.reload(ctx)
}

// unlink removes the links that start the unit, the lasting and the volatile.
func (m *Manager) unlink(ctx context.Context, unit string) error {
	return m.bus.call(ctx, func(ctx context.Context, c *connection) error {
		_, lasting := c.DisableUnitFilesContext(ctx, []string{unit}, false)
		_, volatile := c.DisableUnitFilesContext(ctx, []string{unit}, true)
		return cmp.Or(unlessNoUnit(lasting), unlessNoUnit(volatile))
	})
}

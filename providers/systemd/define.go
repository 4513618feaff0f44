package systemd

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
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
		unit                    = unitName(s)
		changes, setEnvironment []change.Change
		st                      status
		fileState               string
		group                   errgroup.Group
	)
	group.Go(func() (err error) { changes, err = m.planUnit(ctx, s, at); return err })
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

func (m *Manager) planUnit(ctx context.Context, s providers.Service, at places) ([]change.Change, error) {
	paths := pathsInUse(s)
	targets, err := m.resolveLinks(ctx, paths)
	if err != nil {
		return nil, err
	}
	content, err := renderUnit(s, at, sandboxFor(paths, targets))
	if err != nil {
		return nil, err
	}
	return converge.File{Path: at.unit, Content: content, Mode: 0o644, Show: showUnit}.Plan(ctx, m.host)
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

// dropInDirectories lists where systemd looks, the strongest first. The disk is
// searched because systemd lists no drop-ins for a unit that does not exist yet.
func dropInDirectories(s providers.Service) []string {
	names := []string{unitName(s) + ".d"}
	for i := len(s.Unit) - 2; i > 0; i-- {
		if s.Unit[i] == '-' {
			names = append(names, s.Unit[:i+1]+".service.d")
		}
	}
	var dirs []string
	for _, group := range [][]string{names, {"service.d"}} {
		for _, base := range []string{"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"} {
			for _, name := range group {
				dirs = append(dirs, path.Join(base, "systemd/system", name))
			}
		}
	}
	return dirs
}

// checkDropIns refuses a drop-in that would silently defeat the settings.
func (m *Manager) checkDropIns(ctx context.Context, s providers.Service) error {
	dirs := dropInDirectories(s)
	listings, err := parallel.TryMap(dirs, func(dir string) ([]string, error) {
		names, err := m.host.ReadDir(ctx, dir)
		return names, host.UnlessAbsent(err)
	})
	if err != nil {
		return err
	}
	var checking errgroup.Group
	shadowed := map[string]bool{}
	for i, names := range listings {
		for _, name := range names {
			if strings.HasSuffix(name, ".conf") && !strings.HasPrefix(name, ".") && !shadowed[name] {
				shadowed[name] = true
				checking.Go(func() error { return m.checkDropIn(ctx, s, path.Join(dirs[i], name)) })
			}
		}
	}
	return checking.Wait()
}

func (m *Manager) checkDropIn(ctx context.Context, s providers.Service, file string) error {
	// A link to /dev/null is how a drop-in is switched off.
	if info, err := host.Follow(ctx, m.host, file); err != nil || !info.Mode.IsRegular() {
		return host.UnlessAbsent(err)
	}
	text, err := m.host.ReadFile(ctx, file)
	if err != nil {
		return err
	}
	for name, value := range directives(string(text)) {
		harm, err := m.harmOf(ctx, name, specifiers(s).Replace(value))
		if err != nil {
			return err
		}
		if harm != "" {
			return change.Refuse("the drop-in %s %s, which would defeat this member's settings: "+
				"remove it, and put what it sets in the configuration", file, harm)
		}
	}
	return nil
}

// harmOf says how a drop-in's directive works against the unit, if it does.
func (m *Manager) harmOf(ctx context.Context, name, value string) (string, error) {
	switch name {
	case "ExecStart", "User", "DynamicUser":
		return "overrides " + name, nil
	case "Type":
		if value != "notify" {
			return "overrides Type", nil
		}
	case "Environment":
		if variable := etcdVariable(words(value, true)); variable != "" {
			return "sets " + variable, nil
		}
	case "ExecStartPre", "ExecStartPost", "RuntimeDirectory":
		if value == "" {
			return "clears " + name, nil
		}
	case "EnvironmentFile":
		if value == "" {
			return "clears " + name, nil
		}
		file := strings.TrimPrefix(value, "-")
		if !path.IsAbs(file) {
			return "", nil
		}
		env, err := m.readEnvironment(ctx, file)
		if variable := etcdVariable(env); variable != "" {
			return "sets " + variable + " through " + file, nil
		}
		return "", err
	}
	return "", nil
}

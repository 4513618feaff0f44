package systemd

import (
	"context"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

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
	listings := make([][]string, len(dirs))
	var listing, checking errgroup.Group
	for i, dir := range dirs {
		listing.Go(func() (err error) {
			listings[i], err = m.host.ReadDir(ctx, dir)
			return host.UnlessAbsent(err)
		})
	}
	if err := listing.Wait(); err != nil {
		return err
	}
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
			return change.Refuse("the drop-in %s %s, which would defeat this member's settings: remove it, and put what it sets in the configuration", file, harm)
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

package systemd

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/providers"
)

// A dropIn is a file that systemd reads after the unit.
type dropIn struct{ file, text string }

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

// readDropIns returns the drop-ins of a unit, which may not exist yet, in the order that systemd reads them.
func (m *Manager) readDropIns(ctx context.Context, s providers.Service) ([]dropIn, error) {
	dirs := slices.DeleteFunc(dropInDirectories(s), func(dir string) bool { _, ignored := m.ignored.Load(dir); return ignored })
	listings, err := parallel.TryMap(dirs, func(dir string) ([]string, error) {
		names, err := m.host.ReadDir(ctx, dir)
		return names, host.UnlessAbsent(err)
	})
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for i, names := range listings {
		for _, name := range names {
			if strings.HasSuffix(name, ".conf") && !strings.HasPrefix(name, ".") && files[name] == "" {
				files[name] = path.Join(dirs[i], name)
			}
		}
	}
	return parallel.TryMap(slices.Sorted(maps.Keys(files)), func(name string) (dropIn, error) {
		// A link to /dev/null is how a drop-in is switched off.
		if info, err := host.Follow(ctx, m.host, files[name]); err != nil || !info.Mode.IsRegular() {
			return dropIn{}, host.UnlessAbsent(err)
		}
		text, err := m.host.ReadFile(ctx, files[name])
		return dropIn{files[name], string(text)}, err
	})
}

// checkDropIns refuses a drop-in that would silently defeat the settings.
func (m *Manager) checkDropIns(ctx context.Context, s providers.Service) error {
	dropIns, err := m.readDropIns(ctx, s)
	if err != nil {
		return err
	}
	return parallel.Try(dropIns, func(d dropIn) error { return m.checkDropIn(ctx, s, d) })
}

func (m *Manager) checkDropIn(ctx context.Context, s providers.Service, d dropIn) error {
	for name, value := range directives(d.text) {
		harm, err := m.harmOf(ctx, name, specifiers(s).Replace(value))
		if err != nil {
			return err
		}
		if harm != "" {
			return change.Refuse("the drop-in %s %s, which would defeat this member's settings: "+
				"remove it, and put what it sets in the configuration", d.file, harm)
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

package systemd

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Limits implements providers.Sandbox, from the unit that Define would write and the host's drop-ins.
func (m *Manager) Limits(ctx context.Context, s providers.Service) (providers.Limits, error) {
	at, err := m.locate(ctx, s)
	if err = cmp.Or(err, check(s)); err != nil {
		return providers.Limits{}, err
	}
	var (
		box       sandbox
		dropIns   []dropIn
		inherited []string
		version   string
		group     errgroup.Group
	)
	group.Go(func() (err error) { box, err = m.sandboxOf(ctx, s); return err })
	group.Go(func() (err error) { dropIns, err = m.readDropIns(ctx, s); return err })
	group.Go(func() (err error) { inherited, err = m.bus.environment(ctx); return err })
	group.Go(func() (err error) { version, err = managerProperty[string](ctx, m.bus, "Version"); return err })
	if err := group.Wait(); err != nil {
		return providers.Limits{}, err
	}
	unit, err := renderUnit(s, at, box, nil)
	if err != nil {
		return providers.Limits{}, err
	}
	all := mergeDirectives(s, string(unit), dropIns)
	limits := all.limits()
	limits.Reads = []string{at.unit}
	for _, variable := range append(inherited, all.words("Environment")...) {
		if name, _, _ := strings.Cut(variable, "="); providers.Unrequested(name, requested(s)) && !slices.Contains(limits.Withheld, name) {
			limits.Withheld = append(limits.Withheld, name)
		}
	}
	return limits, cmp.Or(all.checkVersion(version), m.checkUserNamespaces(ctx, all))
}

// A directive is one line of a unit or of a drop-in.
type directive struct {
	name, value string
	// origin is empty for a line of the template.
	origin string
}

func (d directive) String() string {
	return d.name + "=" + d.value + " in " + cmp.Or(d.origin, "the default unit_options")
}

func (d directive) isOn() bool {
	return d.value != "" && !slices.Contains([]string{"no", "n", "false", "f", "off", "0"}, strings.ToLower(d.value))
}

// merged are the directives in force, by name and in order.
type merged map[string][]directive

func mergeDirectives(s providers.Service, unit string, dropIns []dropIn) merged {
	all := merged{}
	for _, file := range append([]dropIn{{text: unit}}, dropIns...) {
		for name, value := range directives(file.text) {
			d := directive{name, specifiers(s).Replace(value), file.file}
			isOption := func(o providers.UnitOption) bool { return o.Name == name && strings.Trim(o.Value, blanks) == value }
			if d.origin == "" && slices.ContainsFunc(s.UnitOptions, isOption) {
				d.origin = "unit_options"
			}
			if value == "" {
				delete(all, name)
			} else {
				all[name] = append(all[name], d)
			}
		}
	}
	return all
}

func (all merged) last(name string) (d directive) {
	if list := all[name]; len(list) > 0 {
		d = list[len(list)-1]
	}
	return d
}

func (all merged) words(name string) (list []string) {
	for _, d := range all[name] {
		list = append(list, words(d.value, false)...)
	}
	return list
}

// paths reads a directive that lists paths, each of which may have a prefix.
func (all merged) paths(name string) (list []providers.Restriction) {
	for _, d := range all[name] {
		for _, word := range words(d.value, false) {
			list = append(list, providers.Restriction{Path: path.Clean(strings.TrimLeft(word, "-+")), Cause: d.String()})
		}
	}
	return list
}

// ReadAll is the capability with which root reads the files of other users.
const ReadAll = "CAP_DAC_READ_SEARCH"

// unforeseeable are the directives with which an operator can give the process other files, rights or addresses than the host shows now.
var unforeseeable = []string{
	"AmbientCapabilities", "BindPaths", "BindReadOnlyPaths", "BindsTo", "CacheDirectory", "CapabilityBoundingSet", "ConfigurationDirectory",
	"ExecStartPre", "JoinsNamespaceOf", "LogsDirectory", "NetworkNamespacePath", "PAMName", "Requires", "StateDirectory", "Wants",
}

func (all merged) limits() providers.Limits {
	limits := providers.Limits{
		Group: all.last("Group").value, Groups: all.words("SupplementaryGroups"),
		Hidden: all.paths("InaccessiblePaths"), ReadOnly: all.paths("ReadOnlyPaths"), NoExec: all.paths("NoExecPaths"),
	}
	limits.ReadsAll = slices.Contains(all.words("CapabilityBoundingSet"), ReadAll)
	restrict := func(list *[]providers.Restriction, d directive, dirs ...string) {
		for _, dir := range dirs {
			*list = append(*list, providers.Restriction{Path: dir, Cause: d.String()})
		}
	}
	for _, p := range all.paths("ReadWritePaths") {
		limits.Writable = append(limits.Writable, p.Path)
	}
	for _, p := range all.paths("ExecPaths") {
		limits.Executable = append(limits.Executable, p.Path)
	}
	switch d := all.last("ProtectSystem"); {
	case d.value == "strict":
		restrict(&limits.ReadOnly, d, "/")
		limits.Writable = append(limits.Writable, "/dev", "/proc", "/sys")
	case d.value == "full":
		restrict(&limits.ReadOnly, d, "/usr", "/boot", "/etc")
	case d.isOn():
		restrict(&limits.ReadOnly, d, "/usr", "/boot")
	}
	switch d := all.last("ProtectHome"); {
	case d.value == "read-only":
		restrict(&limits.ReadOnly, d, homes...)
	case d.isOn():
		restrict(&limits.Hidden, d, homes...)
	}
	if d := all.last("PrivateTmp"); d.isOn() {
		restrict(&limits.Hidden, d, temporaries...)
	}
	for _, p := range all.paths("TemporaryFileSystem") {
		p.Path, _, _ = strings.Cut(p.Path, ":")
		limits.Hidden = append(limits.Hidden, p)
	}
	if d := all.last("PrivateNetwork"); d.isOn() {
		limits.Offline = d.String()
	}
	for _, name := range unforeseeable {
		if at := slices.IndexFunc(all[name], func(d directive) bool { return d.origin != "" && d.value != ReadAll }); at >= 0 {
			limits.Uncertain = name + " in " + all[name][at].origin
		}
	}
	return limits
}

var majorVersion = regexp.MustCompile(`\d+`)

// checkVersion refuses a systemd that would misread the unit. Directives that it does not know at all only cost some hardening.
func (all merged) checkVersion(version string) error {
	// Commands with the prefix + came with 231, and @system-service with 239.
	oldest := 231
	if slices.Contains(all.words("SystemCallFilter"), "@system-service") {
		oldest = 239
	}
	if major, err := strconv.Atoi(majorVersion.FindString(version)); err == nil && major < oldest {
		return change.Refuse(`the host runs systemd %d, and the member's unit needs systemd %d or later: `+
			`upgrade the host, or set service_manager = "docker"`, major, oldest)
	}
	return nil
}

func (m *Manager) checkUserNamespaces(ctx context.Context, all merged) error {
	d := all.last("PrivateUsers")
	if !d.isOn() {
		return nil
	}
	limit, err := m.host.ReadFile(ctx, "/proc/sys/user/max_user_namespaces")
	if strings.TrimSpace(string(limit)) == "0" {
		return change.Refuse("%s needs a user namespace, but the host has user.max_user_namespaces = 0: remove that directive", d)
	}
	return host.UnlessAbsent(err)
}

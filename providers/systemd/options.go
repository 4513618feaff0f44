package systemd

import (
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/providers"
)

// owned are the directives that only etcdform sets, each with the reason or
// with what to use instead.
var owned = map[string]string{
	"ExecStart":                "use etcd_bin, the settings or extra_flags",
	"User":                     "use run_user",
	"DynamicUser":              "use run_user",
	"EnvironmentFile":          "use environment",
	"UnsetEnvironment":         "use environment",
	"Type":                     "etcdform needs etcd to tell systemd when it is ready",
	"NotifyAccess":             "etcdform needs etcd to tell systemd when it is ready",
	"PIDFile":                  "etcdform needs the unit's state to follow the process",
	"RemainAfterExit":          "etcdform needs the unit's state to follow the process",
	"RuntimeDirectory":         "etcdform keeps there what the process started with",
	"RuntimeDirectoryPreserve": "etcdform keeps there what the process started with",
	"RootDirectory":            "etcdform needs etcd to see the host's paths",
	"RootImage":                "etcdform needs etcd to see the host's paths",
}

// additive are the lists that an option adds to rather than replaces, because
// etcdform's entries guard the data or make it reachable.
var additive = []string{"ExecStartPre", "ExecStartPost", "ReadWritePaths", "RequiresMountsFor"}

var validDirective = regexp.MustCompile(`^[A-Z][A-Za-z0-9-]*$`)

// CheckOption refuses an option that would be more than one directive, or would
// take over what etcdform must control. The value is in systemd's own syntax.
func CheckOption(o providers.UnitOption) error {
	value := strings.TrimSpace(o.Value)
	switch {
	case o.Section == "Install":
		return change.Refuse("unit option %q: etcdform writes the Install section itself, and enables the unit by its action", o.Name)
	case o.Section != "Unit" && o.Section != "Service":
		return change.Refuse("unit option %q: the section must be Unit or Service, not %q", o.Name, o.Section)
	case !validDirective.MatchString(o.Name):
		return change.Refuse("unit option %q is not the name of a systemd directive, such as LimitNOFILE", o.Name)
	case owned[o.Name] != "":
		return change.Refuse("unit option %s cannot be set: %s", o.Name, owned[o.Name])
	case strings.ContainsAny(o.Value, "\n\r") || !isText(o.Value):
		return change.Refuse("unit option %s must be one line of text", o.Name)
	case strings.HasSuffix(value, `\`):
		return change.Refuse("unit option %s ends in a backslash, which would join it to the next directive", o.Name)
	case value == "" && slices.Contains(additive, o.Name):
		return change.Refuse("unit option %s cannot be empty: that would drop etcdform's own entries", o.Name)
	case o.Name == "Environment" && etcdVariable(words(value, true)) != "":
		return change.Refuse("unit option Environment sets %s: use the setting of that name", etcdVariable(words(value, true)))
	}
	return nil
}

// applyOptions puts each option at the end of its section, and drops the
// directives that it overrides. None of those spans lines in the template.
func applyOptions(unit string, options []providers.UnitOption) string {
	var out, pending []string
	overridden := map[string]bool{}
	for line := range strings.Lines(unit) {
		if strings.HasPrefix(line, "[") {
			if len(pending) > 0 {
				out = slices.Concat(out, []string{"# From unit_options.\n"}, pending, []string{"\n"})
			}
			pending = nil
			clear(overridden)
			for _, o := range options {
				if line == "["+o.Section+"]\n" {
					pending = append(pending, o.Name+"="+o.Value+"\n")
					overridden[o.Name] = !slices.Contains(additive, o.Name)
				}
			}
		}
		if name, _, _ := strings.Cut(line, "="); !overridden[name] {
			out = append(out, line)
		}
	}
	return strings.Join(out, "")
}

package config

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/systemd"
)

var (
	// A member's name is also that of a unit, a container and directories.
	memberName   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)
	userName     = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,31}$`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// IsName reports whether a text can name a cluster or a member.
func IsName(text string) bool { return memberName.MatchString(text) }

// IsUserName reports whether run_user takes a text.
func IsUserName(text string) bool { return userName.MatchString(text) }

// member decodes what services and the members of a cluster share.
func (r *reader) member(manager string) spec.Member {
	s := spec.Member{
		Name:               r.block.Name,
		Range:              r.block.Range,
		Host:               r.reference("on"),
		InstallMethod:      cmp.Or(r.choice("install_method"), providers.Auto),
		Manager:            cmp.Or(manager, r.choice("service_manager")),
		Installation:       r.installation(),
		Program:            r.hostPath("etcd_bin"),
		ConfigFile:         r.hostPath("config_file"),
		RunUser:            r.text("run_user"),
		DefaultServiceName: r.boolean("default_service_name"),
		UnitOptions:        r.unitOptions(),
		Timeout:            r.duration("service_timeout"),
		AutoRestart:        r.boolean("auto_restart"),
		Login:              spec.Login{CertFile: r.hostPath("etcdctl_client_cert_file"), KeyFile: r.hostPath("etcdctl_client_key_file")},
	}
	s.Login.Username, s.Login.Password = r.login("password")
	if !memberName.MatchString(s.Name) {
		r.errorf("", "Invalid member name",
			"The name becomes part of a unit's name and of paths, so it may hold only letters, digits, "+
				"and after the first character _ . and -. Rename the block, and set node_name if etcd must have this name.")
	}
	if s.RunUser != "" && !userName.MatchString(s.RunUser) {
		r.invalid("run_user", "run_user must be a user's name: up to 32 letters, digits, _ . and -, not starting with a digit.")
	}
	r.together("etcdctl_client_cert_file", "etcdctl_client_key_file")
	for _, name := range schema.Download.Names() {
		r.exclusive("etcd_bin", name)
	}
	r.container(&s)
	s.Settings, s.Sensitive = r.settings()
	s.ExtraFlags = r.extraFlags(s.Settings)
	s.Env = r.environment(s.Settings)
	return s
}

func (r *reader) settings() (s flags.Settings, sensitive []string) {
	names := flags.Names()
	for _, a := range r.block.Attributes {
		if _, isSetting := slices.BinarySearch(names, a.Name); !isSetting || !a.Value.IsKnown() {
			continue
		}
		decoded, diags := s.Decode(a.Name, a.Value, a.Range)
		r.report(diags)
		s = decoded
		if a.Sensitive {
			sensitive = append(sensitive, a.Name)
		}
	}
	for _, name := range []string{"data_dir", "wal_dir"} {
		if s.Has(name) {
			r.dataDirectory(name)
		}
	}
	if s.Has("wal_dir") && host.Within(cmp.Or(s.Text("data_dir"), host.Layout{}.Data(r.block.Name)), s.Text("wal_dir")) {
		r.invalid("wal_dir", "etcd replaces wal_dir when it first starts, so that cannot be, or hold, the data directory.")
	}
	return s.With("name", r.textOr("node_name", r.block.Name)), sensitive
}

// dataDirectory refuses a directory that must not be handed to etcd's user with
// mode 0700.
func (r *reader) dataDirectory(name string) string {
	dir := r.hostPath(name)
	shared := []string{
		"/", "/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/mnt", "/opt", "/proc", "/root", "/run", "/sbin", "/srv", "/sys", "/tmp",
		"/usr", "/usr/local", "/var", "/var/lib", "/var/log", "/var/tmp",
	}
	if slices.Contains(shared, dir) || host.Within(dir, "/etc/etcdform") || host.Within(dir, "/opt/etcdform") {
		r.invalid(name,
			"%s is given to etcd's user with mode 0700, so it must be a directory of the member's own, such as %s.",
			name, path.Join("/var/lib/etcd", r.block.Name))
	}
	return dir
}

// checkSettings reports what etcd would refuse, as far as the files alone tell.
func (r *reader) checkSettings(s spec.Member, settings flags.Settings) {
	if r.config.partial {
		return // a setting that was left out would look like a mistake in another
	}
	if !settings.Has("data_dir") {
		settings = settings.With("data_dir", host.Layout{}.Data(s.Name))
	}
	r.report(settings.Check(s.ConfigFile != ""))
	if v := s.Installation.Version; v != nil {
		_, diags := settings.Render(*v, s.ConfigFile != "")
		if diags.HasErrors() {
			// Warnings come with the plan, which renders again.
			r.report(diags)
		}
	}
}

func (r *reader) extraFlags(settings flags.Settings) []string {
	extra := r.list("extra_flags")
	if len(extra) > 0 && r.has("config_file") {
		r.errorf("extra_flags", "Conflicting attributes", "etcd ignores every flag when it has a config_file.")
	}
	if len(extra) > 0 && r.attribute("extra_flags").Sensitive {
		r.invalid("extra_flags",
			"Any user of the host can read a command line: pass a sensitive value as an ETCD_ variable in environment.")
	}
	for _, arg := range extra {
		flag, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		name := strings.ReplaceAll(flag, "-", "_")
		if !strings.HasPrefix(arg, "--") || flag == "" {
			r.invalid("extra_flags", "Each item must have the form --flag or --flag=value.")
		} else if ownsSetting(name) || settings.Has(name) {
			r.invalid("extra_flags", "etcdform must know of --%s: give it as an attribute.", flag)
		}
	}
	return extra
}

// ownsSetting reports whether etcdform's safety checks depend on a setting.
func ownsSetting(name string) bool {
	return slices.Contains([]string{"name", "data_dir", "wal_dir", "config_file", "force_new_cluster", "version"}, name) ||
		strings.HasPrefix(name, "initial_cluster") || strings.HasSuffix(name, "_peer_urls") || strings.HasSuffix(name, "_client_urls")
}

func (r *reader) environment(settings flags.Settings) (env []string) {
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy"} {
		if items := r.list(name); len(items) > 0 && items[0] != "" {
			r.hideURLPassword(items[0])
			env = append(env, strings.ToUpper(name)+"="+strings.Join(items, ","))
		}
	}
	r.entries("environment", func(name string, v cty.Value) {
		value, ok := r.entryText("environment", name, v)
		setting, isSetting := flags.EnvConflict(name)
		switch {
		case !ok:
		case !variableName.MatchString(name):
			r.invalid("environment", "%q is not a variable's name: use letters, digits and _, and do not start with a digit.", name)
		case strings.HasPrefix(name, "ETCDFORM_") || name == "NOTIFY_SOCKET":
			r.invalid("environment", "NOTIFY_SOCKET and names that start with ETCDFORM_ are reserved: choose another name for %s.", name)
		case strings.ContainsRune(value, 0):
			r.invalid("environment", "The value of %s must not contain a NUL character.", name)
		case isSetting && (ownsSetting(setting) || settings.Has(setting)):
			r.invalid("environment",
				"%s stands for the setting %s, which belongs in an attribute; etcd exits when it gets both.", name, setting)
		case isSetting && r.has("config_file"):
			r.invalid("environment", "etcd ignores %s when it has a config_file.", name)
		case slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }):
			r.invalid("environment", "%s is also set by %s.", name, strings.ToLower(name))
		default:
			env = append(env, name+"="+value)
		}
	})
	slices.Sort(env)
	return env
}

// unitOptions takes directives of the Service section, or sections of them. A
// list repeats its directive.
func (r *reader) unitOptions() (options []providers.UnitOption) {
	const name = "unit_options"
	var add func(section, directive string, v cty.Value)
	add = func(section, directive string, v cty.Value) {
		if t := v.Type(); !v.IsNull() && (t.IsListType() || t.IsTupleType()) {
			for _, item := range v.AsValueSlice() {
				add(section, directive, item)
			}
		} else if value, ok := r.entryText(name, directive, v); ok {
			option := providers.UnitOption{Section: section, Name: directive, Value: value}
			r.invalidIf(name, systemd.CheckOption(option))
			options = append(options, option)
		}
	}
	r.entries(name, func(key string, v cty.Value) {
		if t := v.Type(); !t.IsMapType() && !t.IsObjectType() {
			add("Service", key, v)
			return
		}
		for directive, value := range v.Elements() {
			add(key, directive.AsString(), value)
		}
	})
	if len(options) > 0 && r.attribute(name).Sensitive {
		r.invalid(name, "Any user of the host can read a unit: pass a sensitive value in environment.")
	}
	return options
}

// Members returns the services and the members of every cluster.
func (c *Config) Members() (all []*spec.Member) {
	for _, s := range c.Services {
		all = append(all, &s.Spec)
	}
	for _, block := range c.Clusters {
		for _, m := range block.Spec.Members {
			all = append(all, &m.Spec)
		}
	}
	return all
}

package foreign

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// A launch is a start of etcd, and the files that it sees.
type launch struct {
	Command
	contained bool
	mounts    []providers.Mount
}

// hostPath takes a path as etcd would.
func (l launch) hostPath(setting, name string) (string, error) {
	name = absolute(l.Dir, name)
	if !l.contained || host.Within(name, "/dev") {
		return name, nil
	}
	if _, source := providers.Behind(l.mounts, name); source != "" {
		return source, nil
	}
	return "", change.Refuse("its %s, %s, is inside its container and on no volume, so it would be lost with that container", setting, name)
}

// read returns what a launch says of the member. What is wrong with the member is its Refusal, and not an error.
func (l launch) read(ctx context.Context, h host.Host) (*Etcd, error) {
	e := &Etcd{Program: l.Argv[0]}
	settings, file, unknown := flags.ParseCommand(l.Argv[1:], l.Env)
	e.UnknownFlags = joinFlags(unknown)
	e.readEnvironment(l)
	if file != "" {
		if e.ConfigFile, e.Refusal = l.hostPath("configuration file", file); e.Refusal != nil {
			return e, nil
		}
		text, err := h.ReadFile(ctx, e.ConfigFile)
		if host.UnlessAbsent(err) != nil {
			return nil, err
		} else if err != nil {
			err = errors.New("it is gone")
		} else {
			settings, err = flags.ParseFile(text)
		}
		if err != nil {
			e.Refusal = change.Refuse("its settings come from %s, which cannot be read (%v): restore the file that the member started with", e.ConfigFile, err)
			return e, nil
		}
		// With a file, etcd reads no flag and no variable.
		e.UnknownFlags, e.Unread = nil, flags.UnknownKeys(text)
	}
	settings = settings.Tidy()
	settings = settings.With("data_dir", cmp.Or(settings.Text("data_dir"), nameIn(settings)+".etcd"))
	if mapped, err := settings.MapPaths(func(p flags.Path) (string, error) { return l.hostPath(p.Setting, p.Path) }); err != nil {
		e.Refusal = err
	} else {
		e.Settings, e.Forces = mapped, mapped.Bool("force_new_cluster")
	}
	return e, nil
}

func nameIn(s flags.Settings) string { return cmp.Or(s.Text("name"), "default") }

// joinFlags gives each flag two dashes, and the value that follows it.
func joinFlags(args []string) (joined []string) {
	for _, arg := range args {
		if name := strings.TrimLeft(arg, "-"); name != arg && name != "" {
			joined = append(joined, "--"+name)
		} else if last := len(joined) - 1; last >= 0 && name == arg && !strings.Contains(joined[last], "=") {
			joined[last] += "=" + arg
		}
	}
	return joined
}

// tuning are the variables that Go, gRPC and etcd read beside etcd's settings.
var tuning = regexp.MustCompile(`^(GO(MAXPROCS|GC|MEMLIMIT|DEBUG|TRACEBACK)|TZ|GRPC_\w+|OTEL_\w+|ETCD_(VERIFY|CLIENT_DEBUG)|(?i:(https?|no)_proxy))$`)

func (e *Etcd) readEnvironment(l launch) {
	var env []string
	for _, entry := range l.Env {
		env = withVariable(env, entry)
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		_, isSetting := flags.EnvConflict(name)
		switch {
		case value == "" || isSetting || name == "ETCD_UNSUPPORTED_ARCH":
		case tuning.MatchString(name), strings.HasPrefix(name, "SSL_CERT_") && !l.contained:
			e.Env = append(e.Env, entry)
		case name == "ETCDCTL_CERT" || name == "ETCDCTL_CERT_FILE":
			e.ClientCert, _ = l.hostPath(name, value)
		case name == "ETCDCTL_KEY" || name == "ETCDCTL_KEY_FILE":
			e.ClientKey, _ = l.hostPath(name, value)
		case strings.HasPrefix(name, "ETCD_"):
			e.Unread = append(e.Unread, name)
		}
	}
	slices.Sort(e.Env)
}

// compare notes how the owner's next start would differ from the process.
func (e *Etcd) compare(next *Etcd) {
	if next.Refusal != nil || e.Refusal != nil {
		return
	}
	e.Forces = next.Forces
	names := slices.Concat(e.Settings.Set(), next.Settings.Set())
	slices.Sort(names)
	e.Edited = slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return flags.IsBootstrap(name) || e.Settings.Text(name) == next.Settings.Text(name)
	})
}

package preflight

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// checkBootUnits finds the units that leave a port free now, and race for it at the next boot. A member that has the port already is
// no worse off for a restart.
func (s Start) checkBootUnits(ctx context.Context, found *findings) error {
	if !s.Manager.Boots {
		return nil
	}
	for _, unit := range s.BootUnits() {
		theirs, err := s.listenersOf(ctx, unit)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(s.Listeners, func(l spec.Listener) bool { return slices.ContainsFunc(theirs, l.Overlaps) })
		fatal, verb := at >= 0 && !unit.Member && !slices.ContainsFunc(s.Former, s.Listeners[at].Overlaps), "would"
		if len(theirs) == 0 {
			at, verb = slices.IndexFunc(s.Listeners, func(l spec.Listener) bool { return namesPort(unit.Argv, l.Port) }), "may"
		}
		if at >= 0 {
			found.report(fatal, "%s is enabled on %s, and %s take port %d at the next boot, which would keep %s from starting: "+
				"run `%s` there if nothing needs that unit, or choose another port",
				unit.Name, s.Host.Name(), verb, s.Listeners[at].Port, s.Service.Unit, unit.DisableCommand)
		}
	}
	return nil
}

// listenersOf knows the listeners of a socket unit and of an etcd.
func (s Start) listenersOf(ctx context.Context, unit providers.BootUnit) ([]spec.Listener, error) {
	if len(unit.Argv) == 0 || path.Base(unit.Argv[0]) != "etcd" {
		return socketListeners(unit), nil
	}
	if len(unit.Argv) > 1 && !strings.HasPrefix(unit.Argv[1], "-") {
		// A gateway or a gRPC proxy has other flags and defaults.
		return nil, nil
	}
	settings, file, _ := flags.ParseCommand(unit.Argv[1:], unit.Env)
	if file != "" {
		text, err := readOptional(ctx, s.Host, path.Join("/", file))
		if text == "" {
			return nil, err
		}
		if settings, err = flags.ParseFile([]byte(text)); err != nil {
			// That etcd would exit before it listens.
			return nil, nil
		}
	}
	return spec.Listeners(settings), nil
}

func socketListeners(unit providers.BootUnit) (all []spec.Listener) {
	for _, address := range unit.Sockets {
		all = append(all, spec.Listener{IP: address.Addr().Unmap(), Port: int(address.Port())})
	}
	return all
}

// namesPort reports whether a command line seems to listen on a port, rather than connect to it.
func namesPort(argv []string, port int) bool {
	pattern := fmt.Sprintf(`(?i)(\s:?|(listen|bind|port|\s-p)\S*[\s=:]+(\S*:)?)%d\b`, port)
	return regexp.MustCompile(pattern).MatchString(strings.Join(argv, " "))
}

// purged is the directory that Debian's and Ubuntu's packages of etcd delete.
const purged = "/var/lib/etcd"

// checkPurge reads the script that a purge would run, which stays after `apt remove`.
func (s Start) checkPurge(ctx context.Context, found *findings) error {
	if !host.Within(s.Service.DataDir, purged) && !host.Within(s.Service.WAL(), purged) {
		return nil
	}
	packages := []string{"etcd-server", "etcd"}
	scripts, err := parallel.TryMap(packages, func(name string) (string, error) {
		return readOptional(ctx, s.Host, "/var/lib/dpkg/info/"+name+".postrm")
	})
	if at := slices.IndexFunc(scripts, func(script string) bool { return strings.Contains(script, purged) }); at >= 0 {
		found.warn("`apt purge %s` on %s would delete all of %s, with the data of %s: "+
			"use `apt remove` for that package, or give the member a data_dir outside %[3]s", packages[at], s.Host.Name(), purged, s.Service.Unit)
	}
	return err
}

// readOptional returns a file's text without surrounding space, and "" for a file that the host does not have or show.
func readOptional(ctx context.Context, h host.Host, name string) (string, error) {
	text, err := h.ReadFile(ctx, name)
	if errors.Is(err, fs.ErrPermission) {
		err = nil
	}
	return strings.TrimSpace(string(text)), host.UnlessAbsent(err)
}

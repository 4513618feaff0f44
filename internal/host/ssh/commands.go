package ssh

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/sh"
)

// instant programs change nothing and end at once, so they need no job.
var instant = []string{"date", "df", "id", "realpath"}

func (h *Host) Run(ctx context.Context, argv ...string) ([]byte, error) {
	run, function := h.job, "ef_exec"
	if slices.Contains(instant, argv[0]) {
		run, function = h.query, "ef_instant"
	}
	r, err := run(ctx, append([]string{function}, argv...)...)
	if function == "ef_instant" && r.status != 0 {
		r.out, r.err = nil, r.out
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", argv[0], err)
	case r.status != 0:
		return r.out, &host.ExitError{Program: argv[0], Code: r.status, Stderr: string(r.err)}
	}
	return r.out, nil
}

var assignment = regexp.MustCompile(`^[A-Za-z_]\w*=`)

func (h *Host) Spawn(ctx context.Context, d host.Daemon) error {
	facts, err := h.Facts(ctx)
	if err != nil {
		return err
	}
	script := "{ unset PWD OLDPWD SHLVL\n"
	for _, variable := range d.Env {
		if !assignment.MatchString(variable) {
			name, _, _ := strings.Cut(variable, "=")
			return h.failure(fmt.Errorf("sh cannot set a variable named %q", name))
		}
		script += "export " + sh.Quote(variable) + "\n"
	}
	script += `exec "$1" ` + sh.Quote(d.Argv[1:]...) + " </dev/null; }\n"
	argv := []string{"ef_spawn", d.Log, d.Dir, d.Argv[0], script, "setsid"}
	if d.As != nil && d.As.UID != facts.UID {
		// The one way in coreutils to become a user that may have no account.
		argv = append(argv, "chroot", fmt.Sprintf("--userspec=+%d:+%d", d.As.UID, d.As.GID), "--groups=", "--skip-chdir", "/")
	}
	return h.alter(ctx, "start", d.Argv[0], argv...)
}

package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// Local is the Host that etcdform runs on.
type Local struct {
	Layout Layout
	// Getenv reads the variables that say where Docker is.
	Getenv Environment
}

// An Environment looks up the operator's variables, as os.LookupEnv does. Nil stands for none.
type Environment func(name string) (string, bool)

// Get returns "" for a variable that is not set.
func (e Environment) Get(name string) (value string) {
	if e != nil {
		value, _ = e(name)
	}
	return value
}

const connectTimeout = 10 * time.Second

func (*Local) Name() string { return "this machine" }

// IsLocal is Facts.Local without the wait for a login.
func IsLocal(h Host) bool { return h.Name() == new(Local).Name() }

func (l *Local) Facts(context.Context) (Facts, error) {
	f := Facts{OS: runtime.GOOS, Arch: runtime.GOARCH, Local: true, UID: os.Geteuid(), Layout: l.Layout}
	f.User = strconv.Itoa(f.UID)
	if u, err := user.LookupId(f.User); err == nil {
		f.User = u.Username
	}
	_, err := os.Stat("/run/systemd/system")
	f.Systemd, f.Docker = err == nil, l.seemsToHaveDocker()
	return f, nil
}

func (*Local) Run(ctx context.Context, argv ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, CommandTimeout)
	defer cancel()
	var stderr bytes.Buffer
	out, err := output(ctx, argv, &stderr)
	// A fork in another goroutine holds the descriptor of a program that was just
	// written until its own exec, and for that moment the kernel will not run it.
	for tries := 0; errors.Is(err, syscall.ETXTBSY) && tries < 100; tries++ {
		time.Sleep(10 * time.Millisecond)
		out, err = output(ctx, argv, &stderr)
	}
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		return out, fmt.Errorf("%s: %w", argv[0], context.Cause(ctx))
	case exited:
		return out, &ExitError{Program: argv[0], Code: exit.ExitCode(), Stderr: stderr.String()}
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return nil, &ExitError{Program: argv[0], Code: NotFound, Stderr: "not found"}
	}
	return nil, &ExitError{Program: argv[0], Code: 126, Stderr: err.Error()}
}

func output(ctx context.Context, argv []string, stderr io.Writer) ([]byte, error) {
	cmd := exec.CommandContext(ctx, findProgram(argv[0]), argv[1:]...)
	// The operator's ETCD_* variables would be read by an etcd that is only
	// asked for its version.
	cmd.Env = []string{"PATH=" + SystemPath + ":" + os.Getenv("PATH"), "LC_ALL=C"}
	cmd.Dir, cmd.Stderr = "/", stderr
	// This bounds the wait for a child that keeps the output open. It also cuts off output that a busy machine has yet to copy.
	cmd.WaitDelay = 10 * time.Second
	// A group of its own keeps the terminal's Ctrl-C from cutting it short.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd.Output()
}

// SystemPath is searched first for programs, since cron and su leave the sbin
// directories out of PATH.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func findProgram(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	for _, dir := range filepath.SplitList(SystemPath) {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return found
		}
	}
	return name
}

func (*Local) Spawn(_ context.Context, d Daemon) error {
	if err := makeParents(d.Log); err != nil {
		return err
	}
	log, err := os.OpenFile(d.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(findProgram(d.Argv[0]), d.Argv[1:]...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = append([]string{}, d.Env...), d.Dir, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if d.As != nil && d.As.UID != os.Geteuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(d.As.UID), Gid: uint32(d.As.GID)}
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// Reaped here, or one that exits during this run would linger as a zombie.
	go func() { _ = cmd.Wait() }()
	return nil
}

func (*Local) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: connectTimeout}
	return dialer.DialContext(ctx, network, address)
}

// SystemBus implements Host. Minimal systems run systemd without a bus daemon,
// and leave only its private socket.
func (l *Local) SystemBus(ctx context.Context) (io.ReadWriteCloser, error) {
	conn, err := l.Dial(ctx, "unix", "/run/dbus/system_bus_socket")
	if err != nil {
		return l.Dial(ctx, "unix", "/run/systemd/private")
	}
	return conn, nil
}

package host

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/docker/go-connections/tlsconfig"

	"github.com/etcdform/etcdform/internal/secret"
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
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = "/", stderr, time.Second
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

const dockerSocket = "/var/run/docker.sock"

func (l *Local) seemsToHaveDocker() bool {
	_, err := os.Stat(dockerSocket)
	return err == nil || l.Getenv.Get("DOCKER_HOST") != ""
}

// DockerEngine implements Host, with DOCKER_HOST and Docker's TLS variables.
func (l *Local) DockerEngine(ctx context.Context) (net.Conn, error) {
	where := cmp.Or(l.Getenv.Get("DOCKER_HOST"), "unix://"+dockerSocket)
	if socket, ok := strings.CutPrefix(where, "unix://"); ok {
		return l.Dial(ctx, "unix", cmp.Or(socket, dockerSocket))
	}
	if !strings.Contains(where, "://") {
		where = "tcp://" + where
	}
	u, err := url.Parse(where)
	if err != nil || (u.Scheme != "tcp" && u.Scheme != "ssh") {
		return nil, fmt.Errorf("DOCKER_HOST is %q: write unix://PATH or tcp://HOST:PORT", secret.HideURLLogins(where))
	}
	name := cmp.Or(u.Hostname(), "localhost")
	if u.Scheme == "ssh" || !isThisMachine(ctx, name) {
		return nil, fmt.Errorf("DOCKER_HOST points at another machine (%s), but a member's data and files "+
			"must be on the engine's own host: unset it, and name that machine in a host block", name)
	}
	if l.Getenv.Get("DOCKER_TLS_VERIFY")+l.Getenv.Get("DOCKER_TLS") == "" {
		return l.Dial(ctx, "tcp", net.JoinHostPort(name, cmp.Or(u.Port(), "2375")))
	}
	config, err := l.dockerTLS()
	if err != nil {
		return nil, fmt.Errorf("read Docker's certificates (DOCKER_CERT_PATH): %s", err.Error())
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", net.JoinHostPort(name, cmp.Or(u.Port(), "2376")))
}

func (l *Local) dockerTLS() (*tls.Config, error) {
	dir := cmp.Or(l.Getenv.Get("DOCKER_CERT_PATH"), l.Getenv.Get("DOCKER_CONFIG"), filepath.Join(l.Getenv.Get("HOME"), ".docker"))
	options := tlsconfig.Options{
		CAFile: filepath.Join(dir, "ca.pem"), ExclusiveRootPools: true, InsecureSkipVerify: l.Getenv.Get("DOCKER_TLS_VERIFY") == "",
	}
	if _, err := os.Stat(filepath.Join(dir, "cert.pem")); err == nil {
		options.CertFile, options.KeyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	}
	return tlsconfig.Client(options)
}

func isThisMachine(ctx context.Context, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	found, _ := net.DefaultResolver.LookupIP(ctx, "ip", name)
	own, _ := net.InterfaceAddrs()
	return len(found) > 0 && !slices.ContainsFunc(found, func(ip net.IP) bool {
		return !ip.IsLoopback() && !ip.IsUnspecified() && !slices.ContainsFunc(own, func(a net.Addr) bool {
			network, ok := a.(*net.IPNet)
			return ok && network.IP.Equal(ip)
		})
	})
}

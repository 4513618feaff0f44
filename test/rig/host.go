package rig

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
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const hostPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const scriptTimeout = 5 * time.Minute

// Host is a Debian machine with systemd and sshd. Its users are root, ops (sudo with no password) and guest (sudo asks
// for the password, "guest"). Its methods enter its namespaces directly, so they work without sshd or a network.
type Host struct {
	Name    string
	Address string
	// Root is the host's disk as seen from this machine. It lacks /run, and an absolute symbolic link in it leads to
	// this machine's files: prefer ReadFile and WriteFile.
	Root string

	lab     *Lab
	options hostOptions
	dir     string
	mac     string
	key     sshKey
	boot    atomic.Pointer[boot] // nil while the power is off
}

// Command prepares a program to run on the host as user, in that user's home. Append to Env to add variables; Dir has
// no effect. The process is a parent that does not pass signals on: to signal the program, do so from the host.
func (h *Host) Command(user, name string, args ...string) *exec.Cmd {
	return h.command(context.Background(), user, name, args...)
}

func (h *Host) command(ctx context.Context, user, name string, args ...string) *exec.Cmd {
	home := "/home/" + user
	if user == "root" {
		home = "/root"
	}
	b, err := h.current()
	if err != nil {
		return &exec.Cmd{Path: name, Args: []string{name}, Err: err}
	}
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{
		"--target", strconv.Itoa(b.init), "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--",
		"/usr/bin/setpriv", "--reuid", user, "--regid", user, "--init-groups",
		"/bin/sh", "-c", `cd 2>/dev/null; exec "$@"`, "sh", name,
	}, args...)...)
	cmd.Env = []string{"HOME=" + home, "USER=" + user, "LOGNAME=" + user, "PATH=" + hostPath, "LANG=C.UTF-8"}
	// A process left in the background may hold the output open for ever.
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Try runs a script as root under bash -e, and returns its stdout without surrounding space. The error has its stderr.
func (h *Host) Try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), scriptTimeout)
	defer cancel()
	out, err := output(h.command(ctx, "root", "bash", "-ec", script))
	if err != nil {
		err = fmt.Errorf("on %s, %q: %w", h.Name, script, errors.Join(err, ctx.Err()))
	}
	return strings.TrimSpace(string(out)), err
}

// Sh is Try for a script that must succeed.
func (h *Host) Sh(script string) string {
	h.lab.t.Helper()
	out, err := h.Try(script)
	if err != nil {
		h.lab.t.Fatalf("%v\n%s", err, out)
	}
	return out
}

// ReadFile returns a file that must exist. It also works while the power is off.
func (h *Host) ReadFile(path string) []byte {
	h.lab.t.Helper()
	data, err := output(h.onDisk("cat", "--", path))
	if err != nil {
		h.lab.t.Fatalf("read %s on %s: %v", path, h.Name, err)
	}
	return data
}

// WriteFile replaces path with a file that root owns, making its directories. It also works while the power is off.
func (h *Host) WriteFile(path string, data []byte, mode fs.FileMode) {
	h.lab.t.Helper()
	h.write(path, bytes.NewReader(data), mode)
}

// Install copies one of this machine's files to the host, with its mode.
func (h *Host) Install(localPath, hostPath string) {
	h.lab.t.Helper()
	file, err := os.Open(localPath)
	must(h.lab.t, err)
	defer file.Close()
	info, err := file.Stat()
	must(h.lab.t, err)
	h.write(hostPath, file, info.Mode())
}

func (h *Host) write(path string, data io.Reader, mode fs.FileMode) {
	h.lab.t.Helper()
	// The temporary file is hidden, or a kubelet would take it for a manifest.
	const script = `umask 022; dir=$(dirname "$1"); new=$dir/.${1##*/}.rig
		mkdir -p "$dir"; cat >"$new"; chmod "$2" "$new"; mv -T "$new" "$1"`
	cmd := h.onDisk("sh", "-ec", script, "sh", path, fmt.Sprintf("%o", mode.Perm()))
	cmd.Stdin = data
	if _, err := output(cmd); err != nil {
		h.lab.t.Fatalf("write %s on %s: %v", path, h.Name, err)
	}
}

// onDisk prepares a program that sees the host's files whether or not the host runs.
func (h *Host) onDisk(name string, args ...string) *exec.Cmd {
	if !h.IsOff() {
		return h.Command("root", name, args...)
	}
	return command([]string{"PATH=" + hostPath}, "chroot", append([]string{h.Root, name}, args...)...)
}

// Dial connects from the host to an IP address and port, so 127.0.0.1 is the host's own.
func (h *Host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	b, err := h.current()
	if err != nil {
		return nil, err
	}
	return b.network.dial(ctx, network, address)
}

// Listen listens on the host, until it next loses power.
func (h *Host) Listen(network, address string) (net.Listener, error) {
	b, err := h.current()
	if err != nil {
		return nil, err
	}
	return b.network.listen(network, address)
}

func (h *Host) logEtcd() {
	script := `journalctl --quiet --no-pager --lines=30 --unit='etcd*' 2>/dev/null`
	if !h.IsOff() && h.options.docker {
		script += `; for name in $(timeout 10 docker ps --all --format '{{.Names}}'); do
			echo "container $name:"; timeout 10 docker logs --tail 30 "$name" 2>&1; done`
	}
	if h.options.kubelet {
		script += `; journalctl --quiet --no-pager --lines=30 --unit=kubelet; tail -v -n 30 /var/log/pods/*/*/*.log 2>/dev/null`
	}
	if out, _ := h.onDisk("sh", "-c", script).Output(); len(out) > 0 {
		h.lab.t.Logf("etcd's log on %s:\n%s", h.Name, out)
	}
}

package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

const threadNetns = "/proc/thread-self/ns/net"

// netns is a network namespace with no name. Only the open file holds it, so it cannot outlive the test process.
type netns struct {
	file *os.File
	path string // by which other programs open it
}

func newNetns() (*netns, error) {
	var file *os.File
	err := onBorrowedThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); errors.Is(err, unix.EPERM) {
			return unavailable("test hosts need the privilege to create namespaces")
		} else if err != nil {
			return err
		}
		file, err = os.Open(threadNetns)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &netns{file: file, path: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd())}, nil
}

// onBorrowedThread runs f, which may change its thread's network namespace, and then puts the thread back.
func onBorrowedThread(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNetns)
	if err != nil {
		return err
	}
	defer home.Close()
	before, err := home.Stat()
	if err != nil {
		return err
	}
	defer func() {
		if now, err := os.Stat(threadNetns); err == nil && os.SameFile(before, now) {
			return
		}
		if err := setns(home); err != nil {
			panic(fmt.Sprintf("a thread is stuck in a lab's network: %v", err))
		}
	}()
	return f()
}

func setns(file *os.File) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) })
	return errors.Join(closed, err)
}

// within runs f in the namespace. Sockets that f opens stay there; goroutines that it starts do not.
func within[T any](n *netns, f func() (T, error)) (result T, err error) {
	err = onBorrowedThread(func() (err error) {
		if err = setns(n.file); err == nil {
			result, err = f()
		}
		return err
	})
	return result, err
}

func (n *netns) dial(ctx context.Context, network, address string) (net.Conn, error) {
	// Resolving a name, or racing two address families, would use other goroutines and so this machine's network.
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if host == "localhost" {
		host = "127.0.0.1"
	}
	if net.ParseIP(host) == nil {
		return nil, fmt.Errorf("dial %s: a lab has addresses, not names", address)
	}
	dialer := net.Dialer{FallbackDelay: -1}
	return within(n, func() (net.Conn, error) { return dialer.DialContext(ctx, network, net.JoinHostPort(host, port)) })
}

func (n *netns) listen(network, address string) (net.Listener, error) {
	return within(n, func() (net.Listener, error) { return net.Listen(network, address) })
}

// command relies on nsenter not forking when it enters only a network namespace.
func (n *netns) command(name string, args ...string) *exec.Cmd {
	program := exec.Command(name)
	cmd := exec.Command("nsenter", append([]string{"--net=" + n.path, "--", program.Path}, args...)...)
	cmd.Err = errors.Join(cmd.Err, program.Err)
	return cmd
}

// ip runs ip(8) commands in the namespace.
func (n *netns) ip(lines ...string) error {
	cmd := n.command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	return run(cmd)
}

func (n *netns) close() { n.file.Close() }

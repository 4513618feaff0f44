// Package ctl runs etcdctl against members that only etcdform can reach. Each
// member gets a private Unix socket, and SSH and TLS happen behind it, so that no
// key leaves this process.
package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
)

// Command is one run of etcdctl.
type Command struct {
	// Program acts as etcdctl when it is called by that name.
	Program        string
	Args, Env      []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run returns etcdctl's exit code. If that is not 0, the error may say which
// members could not be reached.
func (c Command) Run(ctx context.Context, endpoints []etcd.Endpoint) (code int, err error) {
	if len(endpoints) == 0 {
		return 1, errors.New("no member has a client URL")
	}
	if err := checkArgs(c.Args); err != nil {
		return 1, err
	}
	if needsOneMember(c.Args) {
		source, err := c.snapshotSource(ctx, endpoints)
		if err != nil {
			return 1, err
		}
		endpoints = []etcd.Endpoint{source}
	}
	dir, err := socketDir()
	if err != nil {
		return 1, err
	}
	defer os.RemoveAll(dir)
	// An interrupted etcdctl still needs its members, to give up a lock.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()

	var sockets []string
	var forwarders []*forwarder
	for i, e := range endpoints {
		path := filepath.Join(dir, socketName(i, e.URL))
		socket, err := new(net.ListenConfig).Listen(ctx, "unix", path)
		if err != nil {
			return 1, err
		}
		context.AfterFunc(serving, func() { _ = socket.Close() })
		f := &forwarder{endpoint: e}
		go f.serve(serving, socket)
		sockets, forwarders = append(sockets, "unix://"+path), append(forwarders, f)
	}
	if code, err = c.execute(ctx, environment(c.Env, c.Args, sockets, endpoints[0])); code != 0 {
		for _, f := range forwarders {
			err = errors.Join(err, f.lastFailure())
		}
	}
	return code, err
}

// snapshotSource is a member with a quorum, or else the voter that is furthest ahead.
func (c Command) snapshotSource(ctx context.Context, endpoints []etcd.Endpoint) (etcd.Endpoint, error) {
	client, noQuorum := etcd.Connect(ctx, endpoints, 0)
	if noQuorum == nil {
		client.Close()
		return client.Endpoint, nil
	}
	var best etcd.Survivor
	for _, e := range endpoints {
		s, err := etcd.ProbeSurvivor(ctx, e)
		if err == nil && !s.Status.IsLearner && (best.Status == nil || s.Status.RaftAppliedIndex > best.Status.RaftAppliedIndex) {
			best = s
		}
	}
	if best.Status == nil {
		return best.Endpoint, fmt.Errorf("%w\nNo voter gives etcdctl a snapshot. "+
			"To copy a member's data from its disk, run `"+hint.Save+" "+hint.File+" FILE`", noQuorum)
	}
	_, err := fmt.Fprintf(c.Stderr, "Warning: %s has no quorum, so its snapshot may lack the last writes.\n", best.Endpoint.URL)
	return best.Endpoint, err
}

func (c Command) execute(ctx context.Context, env []string) (int, error) {
	cmd := exec.CommandContext(ctx, c.Program, withoutDiscovery(c.Args)...)
	cmd.Args[0], cmd.Env = "etcdctl", env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Stdin, c.Stdout, c.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 1, fmt.Errorf("run etcdctl: %w", err)
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// plainDir matches a directory that leaves a socket's name room in its 104 bytes,
// and that can stand in a list of URLs.
var plainDir = regexp.MustCompile(`^/[\w./-]{0,35}$`)

// socketDir makes a directory with mode 0700.
func socketDir() (string, error) {
	parent := os.TempDir()
	if !plainDir.MatchString(parent) {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, "etcdform")
}

var notInName = regexp.MustCompile(`[^\w.-]+`)

// socketName lets etcdctl's tables show which member is meant.
func socketName(i int, url string) string {
	_, address, _ := strings.Cut(url, "://")
	return fmt.Sprintf("%d-%.40s", i+1, notInName.ReplaceAllString(address, "_"))
}

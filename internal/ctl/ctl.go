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
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/scratch"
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
	dir, err := scratch.ForSockets()
	if err != nil {
		return 1, err
	}
	defer dir.Remove()
	// An interrupted etcdctl still needs its members, to give up a lock.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()

	var sockets []string
	var forwarders []*forwarder
	for i, e := range endpoints {
		path := filepath.Join(dir.Path, socketName(i, e.URL))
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

// WithoutMembers adds to the reason that no member can serve the command what works all the same.
func (c Command) WithoutMembers(reason error) error {
	if !needsOneMember(c.Args) {
		return reason
	}
	return fmt.Errorf("%w\netcdctl needs a voter that answers. "+
		"To copy a member's data from its disk, run `"+hint.Save+" "+hint.File+" FILE`", reason)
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
		return best.Endpoint, c.WithoutMembers(noQuorum)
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

var notInName = regexp.MustCompile(`[^\w.-]+`)

// socketName lets etcdctl's tables show which member is meant.
func socketName(i int, url string) string {
	_, address, _ := strings.Cut(url, "://")
	return fmt.Sprintf("%d-%.32s", i+1, notInName.ReplaceAllString(address, "_"))
}

// hasFlag searches only the arguments that etcdctl reads flags from.
func hasFlag(args []string, name string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.ContainsFunc(args, func(arg string) bool { return arg == name || strings.HasPrefix(arg, name+"=") })
}

func checkArgs(args []string) error {
	for _, name := range []string{"--endpoints", "--discovery-srv", "--cacert", "--cert", "--key"} {
		if hasFlag(args, name) {
			return fmt.Errorf("ctl makes the connection itself: leave out %s", name)
		}
	}
	return nil
}

func needsOneMember(args []string) bool {
	at := slices.Index(args, "snapshot")
	return at >= 0 && slices.Contains(args[at:], "save")
}

// withoutDiscovery drops --cluster, with which etcdctl would connect to the members' own
// URLs, past the sockets. It is given every member already.
func withoutDiscovery(args []string) []string {
	if !hasFlag(args, "--cluster") {
		return args
	}
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--cluster" || arg == "--cluster=true" })
}

// environment carries the login too, since other users can read an argument list.
func environment(ambient, args, sockets []string, login etcd.Endpoint) []string {
	env := slices.DeleteFunc(slices.Clone(ambient), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasPrefix(name, "ETCDCTL_") || strings.HasSuffix(name, "_PROXY")
	})
	env = append(env, "ETCDCTL_ENDPOINTS="+strings.Join(sockets, ","))
	if login.Username != "" && !hasFlag(args, "--user") {
		env = append(env, "ETCDCTL_USER="+login.Username, "ETCDCTL_PASSWORD="+login.Password)
	}
	return env
}

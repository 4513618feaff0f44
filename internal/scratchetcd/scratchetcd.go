// Package scratchetcd restores a snapshot into the built-in etcd, on this machine, to show that it can be restored and
// to read it. The server has only a private Unix socket, and does not outlive this process.
package scratchetcd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/scratch"
	"github.com/etcdform/etcdform/internal/snapshot"
)

// lifeline is a variable that makes the built-in etcd end with its standard input.
const lifeline = "ETCDFORM_SCRATCH_ETCD"

// FollowParent is called by the built-in etcd before it starts. A server that Start has started then ends with its parent process.
func FollowParent() {
	if os.Getenv(lifeline) == "" {
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // any end of the pipe is the parent's
		os.Exit(1)
	}()
}

// startTimeout allows for the index of the largest database on a slow disk.
const startTimeout = 10 * time.Minute

// A Server runs on a copy of a snapshot.
type Server struct {
	Client *etcd.Client

	data, sockets *scratch.Dir
	process       *exec.Cmd
	// log may be read once ended is closed.
	log   bytes.Buffer
	ended chan struct{}
}

// Start returns once the server answers. program acts as etcd when it is called by that name.
func Start(ctx context.Context, program string, file snapshot.File) (_ *Server, err error) {
	s := &Server{}
	defer func() {
		if err != nil {
			s.Stop()
		}
	}()
	if s.data, err = scratch.New(os.TempDir()); err != nil {
		return nil, err
	}
	if s.sockets, err = scratch.ForSockets(); err != nil {
		return nil, err
	}
	change.Report(ctx, change.Progress{Text: "restoring into a scratch etcd"})
	// A member alone connects to no peer.
	const name, peerURL = "scratch", "http://localhost:2380"
	target := snapshot.Target{Name: name, PeerURL: peerURL, InitialCluster: name + "=" + peerURL, Token: name, Scratch: true}
	if err := file.Unpack(s.data.Path, target); err != nil {
		return nil, fmt.Errorf("restore it in %s: %w", os.TempDir(), err)
	}
	socket := "unix://" + filepath.Join(s.sockets.Path, "client")
	if s.Client, err = etcd.Open(etcd.Endpoint{URL: socket, Dial: new(net.Dialer).DialContext}); err != nil {
		return nil, err
	}
	// This process only waits from here on, and would hold the buffers of the download beside the server's index.
	debug.FreeOSMemory()
	err = s.start(program, memoryLimit(file.Keys), "--name", name, "--data-dir", s.data.Path,
		"--listen-client-urls", socket, "--advertise-client-urls", socket,
		"--listen-peer-urls", "unix://"+filepath.Join(s.sockets.Path, "peer"), "--enable-grpc-gateway=false",
		"--heartbeat-interval", "10", "--election-timeout", "50", "--unsafe-no-fsync", "--log-level", "error")
	if err != nil {
		return nil, err
	}
	return s, s.await(ctx)
}

// memoryLimit makes etcd collect its garbage sooner. With a limit below the size of its index, etcd would do little else.
func memoryLimit(keys int64) int64 {
	const least, bytesPerKey = 128 << 20, 290
	return max(least, keys*bytesPerKey)
}

func (s *Server) start(program string, memory int64, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Args[0], cmd.Env, cmd.Stderr = "etcd", []string{lifeline + "=1", fmt.Sprint("GOMEMLIMIT=", memory)}, &s.log
	// An interrupt at the terminal is for this process, which then stops the server.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the built-in etcd: %w", err)
	}
	s.process, s.ended = cmd, make(chan struct{})
	go func() {
		defer close(s.ended)
		_ = cmd.Wait() // await reports how it ended
	}()
	return nil
}

func (s *Server) await(ctx context.Context) error {
	return change.PollOften(ctx, startTimeout, func() (bool, error) {
		select {
		case <-s.ended:
			return true, fmt.Errorf("the built-in etcd does not start on it (%s): %s", s.process.ProcessState, causeIn(s.log.String()))
		default:
		}
		if err := s.Client.Serves(ctx); err != nil {
			return false, errors.New("the built-in etcd does not serve it: " + etcd.Reason(err))
		}
		return true, nil
	})
}

// causeIn finds the cause in etcd's log: a panic, or else the last entry.
func causeIn(log string) (cause string) {
	for line := range strings.Lines(log) {
		var entry struct{ Msg, Error string }
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			return strings.TrimSpace(line)
		} else if json.Unmarshal([]byte(line), &entry) == nil {
			cause = strings.TrimSuffix(entry.Msg+": "+entry.Error, ": ")
		}
	}
	return cause
}

// Stop kills the server, and deletes its data.
func (s *Server) Stop() {
	if s.Client != nil {
		s.Client.Close()
	}
	if s.process != nil {
		_ = s.process.Process.Kill() // fails only if it has ended
		<-s.ended
	}
	for _, dir := range []*scratch.Dir{s.data, s.sockets} {
		if dir != nil {
			dir.Remove()
		}
	}
}

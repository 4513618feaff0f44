package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Tests change their directory and environment; builds and tools must not follow.
var (
	startDir, _ = os.Getwd()
	startEnv    = os.Environ()
)

// command prepares one of this machine's programs, with the environment that the process started with plus env.
func command(env []string, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = slices.Concat(startEnv, env)
	return cmd
}

func localCommand(name string, args ...string) *exec.Cmd { return command(nil, name, args...) }

// run puts the program's output in the error.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

// output returns stdout, and puts stderr in the error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return out, fmt.Errorf("%w: %s", err, strings.TrimSpace(stderr.String()))
	}
	return out, nil
}

func needPrograms(names ...string) error {
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			return unavailable(name + " is not installed (as root, `make test` installs it)")
		}
	}
	return nil
}

// daemon is a background process that gets SIGTERM when it is stopped or when the test process dies.
type daemon struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func startDaemon(cmd *exec.Cmd, log string) (*daemon, error) {
	file, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM, Setsid: true}
	d := &daemon{cmd: cmd, log: log, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the parent thread ends, so that thread is kept from any other use.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(d.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // a daemon only ever ends by a signal or a failure, which its log explains
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return d, nil
}

func (d *daemon) running() bool {
	select {
	case <-d.exited:
		return false
	default:
		return true
	}
}

// await polls ready, gives up early if the daemon exits, and puts the daemon's log in the error.
func (d *daemon) await(ready func() error) error { return d.awaitFor(2*time.Minute, ready) }

func (d *daemon) awaitFor(timeout time.Duration, ready func() error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	err := poll(ctx, timeout, func() error {
		if !d.running() {
			cancel()
			return errors.New("it exited")
		}
		return ready()
	})
	if err != nil {
		log, _ := os.ReadFile(d.log)
		return fmt.Errorf("%w\n%s", err, log)
	}
	return nil
}

func (d *daemon) kill() {
	_ = d.cmd.Process.Kill() // fails only if it has ended already
	<-d.exited
}

func (d *daemon) stop() {
	_ = d.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has ended already
	select {
	case <-d.exited:
	case <-time.After(30 * time.Second):
		d.kill()
	}
}

func appendFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// Need skips the test unless this machine has the programs.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	must(t, needPrograms(programs...))
}

package foreign

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/resolve"
	"github.com/etcdform/etcdform/providers/systemd"
)

// A Control disarms and restores one owner. Each method can be repeated after a kill. It never edits or deletes a file
// of the owner's: those that must go are renamed into Keep, each under its old path.
type Control struct {
	Machine *resolve.Machine
	Owner   Owner
	DataDir string
	// Member is etcdform's name for the member.
	Member, Keep string
	// DrainTime is how long the process may wait for its clients when it stops.
	DrainTime time.Duration
}

const renamedSuffix = "-before-etcdform"

// blocks is false if etcdform's unit has the name, and so would be blocked too.
func (c Control) blocks() bool {
	return c.Owner.Unit != "" && !slices.Contains(c.Owner.Files, "/etc/systemd/system/"+c.Owner.Unit) && (!c.Owner.SharesName || c.Owner.Container != "")
}

// Disarm keeps the owner from starting the member again, and leaves the process alone. A pod has no such state.
func (c Control) Disarm(ctx context.Context) error {
	o := c.Owner
	if o.Container != "" {
		if err := c.Machine.Docker().SetRestart(ctx, o.Container, "no", 0); err != nil {
			return err
		}
	}
	if o.Unit == "" {
		return nil
	}
	if c.blocks() {
		block := bytes.NewReader(systemd.Block(o.Unit, c.Member))
		if err := c.Machine.WriteFile(ctx, systemd.BlockFile(o.Unit), block, host.Access{Mode: 0o644}); err != nil {
			return err
		}
	}
	if err := c.moveAway(ctx, o.Files); err != nil {
		return err
	}
	return c.Machine.Systemd().Reload(ctx)
}

// moveAway never replaces a file in Keep: what is at the old path by then is etcdform's.
func (c Control) moveAway(ctx context.Context, files []string) error {
	for _, file := range files {
		kept := path.Join(c.Keep, file)
		if there, err := host.Exists(ctx, c.Machine, kept); err != nil {
			return err
		} else if there {
			continue
		}
		if err := c.Machine.MkdirAll(ctx, path.Dir(kept), host.Access{Mode: 0o700}); err != nil {
			return err
		}
		if err := host.UnlessAbsent(c.Machine.Rename(ctx, file, kept)); err != nil {
			return err
		}
	}
	return nil
}

// podTime covers the kubelet's check of its files, every 20 s, and a pod's 30 s of grace.
const podTime = 2 * time.Minute

// closingTime is ample for an etcd that has no clients left to close its files.
const closingTime = 5 * time.Second

// Stop follows Disarm, and returns once the process has ended. It kills a process that hangs, since that no longer votes and
// its owner may wait for minutes. Before 3.6, a leader asks for each peer's version without a deadline, and cannot end
// while it waits for a host that has vanished.
func (c Control) Stop(ctx context.Context) error {
	if len(c.Owner.Manifests) > 0 {
		// Only the kubelet knows when it has sent the signal, and it kills the pod by itself.
		return c.stop(ctx)
	}
	stopped := make(chan error, 1)
	go func() { stopped <- c.stop(ctx) }()
	timeout := c.DrainTime + closingTime
	select {
	case err := <-stopped:
		return err
	case <-time.After(timeout):
	}
	// If this fails, the owner's own timeout follows.
	if pid, err := c.Process(ctx); pid != 0 && err == nil {
		change.Report(ctx, change.Progress{Text: fmt.Sprintf("killing process %d, which has not ended within %s", pid, timeout)})
		_, _ = c.Machine.Run(ctx, "sh", "-c", `kill -KILL "$1"`, "sh", strconv.Itoa(pid))
	}
	return <-stopped
}

func (c Control) stop(ctx context.Context) error {
	o := c.Owner
	if err := c.moveAway(ctx, o.Manifests); err != nil {
		return err
	}
	if o.Container != "" {
		if err := c.Machine.Docker().StopForeign(ctx, o.Container); err != nil {
			return err
		}
	}
	if u, err := c.unit(ctx); err != nil {
		return err
	} else if u.Name != "" {
		if err := c.Machine.Systemd().StopForeign(ctx, o.Unit); err != nil {
			return err
		}
	}
	if o.Container != "" && o.SharesName {
		if err := c.Machine.Docker().RenameForeign(ctx, o.Container, o.Container+renamedSuffix); err != nil {
			return err
		}
	}
	signalled := len(o.Manifests) > 0
	return change.Poll(ctx, podTime, func() (bool, error) {
		pid, err := c.Process(ctx)
		if pid == 0 || err != nil {
			return true, err
		}
		if !signalled {
			// With KillMode=process, systemd ends only the shell that started etcd. The next poll shows whether this worked.
			_, _ = c.Machine.Run(ctx, "sh", "-c", `kill "$1"`, "sh", strconv.Itoa(pid))
			signalled = true
		}
		return false, fmt.Errorf("%s has not ended process %d within %s", o, pid, podTime)
	})
}

// unit is zero unless the owner has a unit, and etcdform's has not taken its name.
func (c Control) unit(ctx context.Context) (systemd.ForeignUnit, error) {
	if c.Owner.Unit == "" {
		return systemd.ForeignUnit{}, nil
	}
	u, err := c.Machine.Systemd().ReadForeign(ctx, c.Owner.Unit)
	if u.Ours {
		return systemd.ForeignUnit{}, err
	}
	return u, err
}

// Process returns the ID of another tool's etcd that has the member's database open, or zero.
func (c Control) Process(ctx context.Context) (int, error) {
	all, err := readProcesses(ctx, c.Machine)
	if err != nil {
		return 0, err
	}
	// A container has the file under another path, so the files themselves are compared.
	const hasOpen = `for fd in /proc/"$1"/fd/*; do [ ! "$fd" -ef "$2" ] || { echo yes; break; }; done`
	for _, p := range all.members() {
		if p.isOwn() {
			continue
		}
		out, err := c.Machine.Run(ctx, "sh", "-c", hasOpen, "sh", strconv.Itoa(p.pid), providers.Service{DataDir: c.DataDir}.Database())
		if err != nil || len(out) > 0 {
			return p.pid, err
		}
	}
	return 0, nil
}

// Restore undoes Disarm and Stop, but for the start. A kubelet starts its pod by itself. etcdform's own unit or container
// must be gone.
func (c Control) Restore(ctx context.Context) error {
	o := c.Owner
	for _, file := range slices.Backward(slices.Concat(o.Files, o.Manifests)) {
		kept := path.Join(c.Keep, file)
		if there, err := host.Exists(ctx, c.Machine, kept); err != nil {
			return err
		} else if !there {
			continue
		}
		// systemd removes a directory of links with its last one.
		if _, err := c.Machine.Run(ctx, "mkdir", "-p", "-m", "755", path.Dir(file)); err != nil {
			return err
		}
		if err := c.Machine.Rename(ctx, kept, file); err != nil {
			return err
		}
	}
	if o.Container != "" {
		if err := c.Machine.Docker().RenameForeign(ctx, o.Container+renamedSuffix, o.Container); err != nil {
			return err
		}
		if err := c.Machine.Docker().SetRestart(ctx, o.Container, o.RestartPolicy, o.RestartRetries); err != nil {
			return err
		}
	}
	if o.Unit == "" {
		return nil
	}
	if err := c.Machine.RemoveAll(ctx, systemd.BlockFile(o.Unit)); err != nil {
		return err
	}
	if err := host.RemoveEmpty(ctx, c.Machine, path.Dir(systemd.BlockFile(o.Unit))); err != nil {
		return err
	}
	return c.Machine.Systemd().Reload(ctx)
}

// Start has an owner that is not disarmed start the member.
func (c Control) Start(ctx context.Context) error {
	switch o := c.Owner; {
	case o.Unit != "":
		return c.Machine.Systemd().StartForeign(ctx, o.Unit)
	case o.Container != "":
		return c.Machine.Docker().StartForeign(ctx, o.Container)
	}
	return nil
}

// Observe is providers.ServiceManager's, without the process's arguments.
func (c Control) Observe(ctx context.Context) (providers.State, error) {
	state := providers.State{Defined: true, Foreign: true, Starting: len(c.Owner.Manifests) > 0}
	if c.Owner.Unit != "" {
		u, err := c.unit(ctx)
		state.Starting, state.Crashed = u.Active || u.Queued, u.Crashed
		if err != nil {
			return state, err
		}
	} else if c.Owner.Container != "" {
		found, err := c.Machine.Docker().Foreign(ctx, c.Owner.Container)
		if err != nil {
			return state, err
		}
		state.Starting = found != nil && found.State.Running
	}
	var err error
	state.PID, err = c.Process(ctx)
	if state.PID != 0 {
		state.Running, state.Starting, state.Crashed, state.Instance = true, false, false, strconv.Itoa(state.PID)
	}
	return state, err
}

// Rearmed reports whether something has undone Disarm since.
func (c Control) Rearmed(ctx context.Context) (bool, error) {
	if c.Owner.Container != "" && c.Owner.Unit == "" && !c.Owner.SharesName {
		found, err := c.Machine.Docker().Foreign(ctx, c.Owner.Container)
		return found != nil && found.Restart != "no" && found.Restart != "", err
	}
	if !c.blocks() {
		there, err := parallel.TryMap(c.Owner.Manifests, func(file string) (bool, error) { return host.Exists(ctx, c.Machine, file) })
		return slices.Contains(there, true), err
	}
	if blocked, err := host.Exists(ctx, c.Machine, systemd.BlockFile(c.Owner.Unit)); blocked || err != nil {
		return false, err
	}
	// The operator may have removed the old unit, with its drop-ins.
	u, err := c.unit(ctx)
	return u.Name != "", err
}

// Logs returns the manager that has the owner's log, and nil for a pod.
func (c Control) Logs() providers.ServiceManager {
	if c.Owner.Container != "" {
		return c.Machine.Manager(providers.Docker)
	} else if c.Owner.Unit != "" {
		return c.Machine.Manager(providers.Systemd)
	}
	return nil
}

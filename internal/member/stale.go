package member

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/providers"
)

// A process carries these variables for as long as it lives, so what it started
// with can be read from the process itself, whatever the files say by now.
const (
	fingerprintVariable = "ETCDFORM_DEFINITION"
	programVariable     = "ETCDFORM_PROGRAM"
)

func fingerprintOf(env []string) string {
	value, _ := lookup(env, fingerprintVariable)
	return value
}

func sameDefinition(env, other []string) bool { return fingerprintOf(env) == fingerprintOf(other) }

// fingerprint covers all that takes a restart to change. Its input must stay the
// same from one etcdform to the next, or an update would restart every member.
func fingerprint(s providers.Service, trust []string) string {
	sum := sha256.New()
	add := func(kind string, values ...string) {
		for _, v := range values {
			fmt.Fprintf(sum, "%s %d %s\n", kind, len(v), v)
		}
	}
	add("unit", s.Unit)
	add("etcd", s.Version.String(), s.Program, s.Image)
	add("user", s.User)
	add("arg", lasting(s.Args)...)
	add("env", lasting(s.Env)...)
	if s.Config != nil {
		text, _ := converge.Unseal([]byte(s.Config.Content))
		add("config", lasting(strings.Split(string(text), "\n"))...)
	}
	add("trust", trust...)
	for _, o := range s.UnitOptions {
		add("option", o.Section, o.Name, o.Value)
	}
	if s.Contained() {
		if bridged(s.Container) {
			add("network", s.Container.NetworkMode)
			add("port", s.Container.Ports...)
		}
		add("volume", s.Container.Volumes...)
		add("data", s.DataDir)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:16])
}

// lasting drops what etcd reads only while its data directory is empty.
func lasting(lines []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return strings.HasPrefix(line, "--initial-cluster") || strings.HasPrefix(line, "initial-cluster") || strings.HasPrefix(line, "ETCD_INITIAL_CLUSTER")
	})
}

// Stale says why the running process is not the desired one, or returns "".
// repairing is true when the plan replaces the program.
func (m *Instance) Stale(ctx context.Context, desired Desired, repairing bool) string {
	state := m.State
	switch v := m.Version(); {
	case !state.Running:
		return ""
	case state.Foreign && fingerprintOf(state.Env) == "":
		return "another tool set it up"
	case v != nil && *v != desired.Version:
		return fmt.Sprintf("etcd %s to %s", v, desired.Version)
	case m.changesManager(desired.Service):
		return fmt.Sprintf("it moves from %s to %s", managerOf(m.Current), managerOf(desired.Service))
	case !sameDefinition(state.Env, desired.Env):
		return "its settings changed"
	case !slices.Equal(lasting(state.Argv), lasting(desired.Argv())):
		return "it was started with other arguments"
	case otherEnvironment(state.Env, desired.Env):
		return "it was started with another environment"
	case state.Tainted != "":
		return state.Tainted
	case m.runsAlteredProgram(ctx, desired, repairing):
		return "it runs an altered binary"
	}
	return ""
}

func otherEnvironment(current, desired []string) bool {
	missing := func(entry string) bool {
		return !strings.HasPrefix(entry, programVariable+"=") && !slices.Contains(current, entry)
	}
	extra := func(entry string) bool { return isEtcdVariable(entry) && !slices.Contains(desired, entry) }
	return slices.ContainsFunc(lasting(desired), missing) || slices.ContainsFunc(lasting(current), extra)
}

// runsAlteredProgram hashes the process's own image, and only when the file that
// it came from is not intact. A process that started from a sound binary needs
// no restart when that is repaired.
func (m *Instance) runsAlteredProgram(ctx context.Context, desired Desired, repairing bool) bool {
	if m.State.PID == 0 || desired.Etcd.Digest == "" {
		return false
	}
	image := fmt.Sprintf("/proc/%d/exe", m.State.PID)
	// Without /proc, or the right to read it, nothing speaks against the process.
	link, err := m.Machine.Stat(ctx, image)
	if err != nil || (!repairing && !strings.HasSuffix(link.Link, " (deleted)")) {
		return false
	}
	digest, err := m.Machine.Digest(ctx, image)
	started, _ := lookup(m.State.Env, programVariable)
	return err == nil && digest != desired.Etcd.Digest && digest != started
}

// Package managertest is the suite that every providers.ServiceManager must
// pass, with a real etcd on a Linux host.
package managertest

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Subject is a manager and what it needs to run etcd.
type Subject struct {
	Manager providers.ServiceManager
	Host    host.Host
	// Etcd is installed, with etcdctl beside it.
	Etcd providers.Etcd
	// User exists on the host, or is empty.
	User string
	// FreePort returns a port of the host that nothing else will use.
	FreePort func(*testing.T) int
	// Boots is true of a manager that starts services at boot.
	Boots bool
}

// Run runs the suite. Its cases share the manager, and run in parallel.
func Run(t *testing.T, s Subject) {
	for name, test := range map[string]func(*testing.T, Subject){
		"lifecycle": lifecycle,
		"redefine":  redefine,
		"no quorum": noQuorum,
		"crash":     crash,
		"guard":     guard,
		"text":      text,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

func lifecycle(t *testing.T, s Subject) {
	m := s.NewMember(t, "lifecycle", "")
	if state := m.Observe(); state.Defined || state.Running || state.Crashed || state.Enabled || state.Foreign {
		t.Fatalf("before Define: %+v", state)
	}
	m.Stop()
	m.Define()
	if state := m.Observe(); !state.Defined || state.Foreign || state.Running || state.Starting || state.Enabled != s.Boots {
		t.Fatalf("after Define: %+v", state)
	}

	first := m.Serve()
	if first.User != s.User || first.Tainted != "" || first.Instance == "" || first.PID == 0 {
		t.Errorf("running: %+v", first)
	}
	if again := m.Serve(); again.Instance != first.Instance {
		t.Error("a second Start restarted the member")
	}
	properties(t, s, m, first)
	if out, err := s.Manager.Tool(t.Context(), m.Service, "etcdctl", "version"); err != nil || !strings.Contains(string(out), "etcdctl version") {
		t.Errorf("Tool: %q, %v", out, err)
	}
	m.Stop()
	m.Stop()
	if m.healthy() {
		t.Error("the member serves after Stop")
	}
	if m.Serve().Instance == first.Instance {
		t.Error("two starts have one Instance")
	}

	must(t, s.Manager.Guard(t.Context(), m.Service, true))
	must(t, s.Manager.Remove(t.Context(), m.Service))
	if state := m.Observe(); state.Defined || state.Running || state.Crashed || state.Enabled || !state.Guarded || m.healthy() {
		t.Errorf("after Remove: %+v", state)
	}
	_, err := s.Host.Stat(t.Context(), m.Service.Database())
	must(t, err)
}

// properties compares what the manager says of itself with a member that serves.
func properties(t *testing.T, s Subject, m *Member, state providers.State) {
	p := s.Manager.Properties()
	if p.Boots != state.Enabled || (p.Isolation != nil) != m.Service.Contained() {
		t.Errorf("%+v does not fit %+v", p, state)
	}
	m.Await("the guard that ArmsGuard says", func(now providers.State) bool { return now.Guarded == p.ArmsGuard })
	if p.Isolation == nil {
		return
	}
	if dir, err := p.Isolation.HostPath(m.Service.Unit, state, "data", "."); err != nil || dir != m.Service.DataDir {
		t.Errorf("HostPath: %q, %v", dir, err)
	}
	if address, err := p.Isolation.Address(t.Context(), "127.0.0.1:1", m.Service.Unit); err != nil || address != "127.0.0.1:1" {
		t.Errorf("Address on the host's network: %q, %v", address, err)
	}
	if got := fmt.Sprint(p.Isolation.Published(providers.Container{Ports: []string{"1:2", "3"}})); got != "[0.0.0.0:1]" {
		t.Errorf("Published: %s", got)
	}
}

func redefine(t *testing.T, s Subject) {
	const flag, secret = "--max-txn-ops=200", "TOKEN=hunter2"
	m := s.NewMember(t, "redefine", "")
	m.Define()
	before := m.Serve()

	m.Service.Args = append(m.Service.Args, flag)
	m.Service.Env = []string{secret, "ETCDFORM_FINGERPRINT=1"}
	m.Service.Manual = true
	shown := m.Define()
	if !strings.Contains(shown, flag) || !strings.Contains(shown, "TOKEN") || strings.Contains(shown, "hunter2") || strings.Contains(shown, "ETCDFORM_") {
		t.Errorf("Define showed:\n%s", shown)
	}
	if now := m.Observe(); now.Instance != before.Instance || slices.Contains(now.Argv, flag) || slices.Contains(now.Env, secret) || now.Enabled {
		t.Errorf("after Define, want the old process, not enabled: %+v", now)
	}
	m.Stop()
	if now := m.Serve(); !slices.Contains(now.Argv, flag) || !slices.Contains(now.Env, secret) {
		t.Errorf("after a restart, want the new definition: %+v", now)
	}
}

func noQuorum(t *testing.T, s Subject) {
	m := s.NewMember(t, "lonely", "")
	m.Service.Args = append(m.Service.Args, fmt.Sprintf("--initial-cluster=lonely=%s,absent=%s", m.PeerURL, s.url(t)))
	m.Define()
	m.Start()
	state := m.Await("an election", func(s providers.State) bool { return s.Running && strings.Contains(m.Log(), "election") })
	if state.Guarded || state.Starting {
		t.Errorf("waiting for a quorum: %+v", state)
	}
	m.Stop()
}

func crash(t *testing.T, s Subject) {
	m := s.NewMember(t, "crash", "")
	good := m.Service.Args
	m.Service.Args = append(slices.Clone(good), "--election-timeout=7")
	m.Define()
	m.Start()
	m.Await("the reason", func(s providers.State) bool { return s.Crashed && strings.Contains(m.Log(), "election-timeout[7ms]") })

	m.Service.Args = good
	m.Define()
	state := m.Serve()
	if strings.Contains(m.Log(), "election-timeout[7ms]") {
		t.Error("the log has an earlier start's failure")
	}
	_, err := s.Host.Run(t.Context(), "sh", "-c", `kill -s KILL "$1"`, "sh", strconv.Itoa(state.PID))
	must(t, err)
	// Docker tries again so soon that the gap may be missed.
	m.Await("a crash", func(s providers.State) bool { return s.Crashed || (s.Running && s.Instance != state.Instance) })
	m.Stop()

	m.Service.Program += "-missing"
	m.Define()
	if err := s.Manager.Start(t.Context(), m.Service); err == nil {
		m.Await("the reason", func(s providers.State) bool { return s.Crashed && strings.Contains(m.Log(), "etcd-missing") })
	}
}

func guard(t *testing.T, s Subject) {
	m := s.NewMember(t, "guard", "")
	m.Define()
	m.Serve()
	must(t, s.Manager.Guard(t.Context(), m.Service, true))
	m.Stop()
	if !m.Serve().Guarded {
		t.Error("the member is not guarded")
	}
	m.Stop()

	must(t, s.Host.RemoveAll(t.Context(), path.Join(m.Service.DataDir, "member")))
	const reason = "refusing to start it empty"
	if err := s.Manager.Start(t.Context(), m.Service); err == nil {
		m.Await("the refusal", func(s providers.State) bool { return s.Crashed && strings.Contains(m.Log(), reason) })
	} else if !strings.Contains(err.Error(), reason) {
		t.Fatal(err)
	}
	if names, err := s.Host.ReadDir(t.Context(), m.Service.DataDir); err != nil || len(names) > 0 {
		t.Fatalf("etcd ran on the empty directory: %v, %v", names, err)
	}
	m.Stop()
	must(t, s.Manager.Guard(t.Context(), m.Service, false))
	m.Serve()
}

// Awkward are texts that mean something to a shell or a unit.
var Awkward = []string{
	"", " ", ";", `\;`, "a b", " a ", `"`, `'`, `a"b'c`, `\`, `a\`, `\n`, `\x41`, "%n", "%%", "%", "$HOME", "${HOME}", "$$", "$",
	"`id`", "$(id)", "#a", "a\nb", "a\\\nb", "\n", "a\tb", "x\n[Service]\nUser=root", "x\"\nOTHER=\"y", "żółć 日本語 🙂", "a\u2028b", "\ufeffa",
}

func text(t *testing.T, s Subject) {
	m := s.NewMember(t, "text", ` a"b'c\d %n $HOME ${X} ; é*`)
	for i, value := range Awkward {
		m.Service.Args = append(m.Service.Args, "--initial-cluster-token", value)
		m.Service.Env = append(m.Service.Env, fmt.Sprintf("TEXT_%d=%s", i, value))
	}
	m.Service.Args = append(m.Service.Args, "--initial-cluster-token=a\r\x01\x7f\u0085b")
	check := func(source string, argv, env []string) {
		t.Helper()
		if want := m.Service.Argv(); !slices.Equal(argv, want) {
			t.Errorf("%s has the arguments\n%q, want\n%q", source, argv, want)
		}
		for _, entry := range m.Service.Env {
			if !slices.Contains(env, entry) {
				t.Errorf("%s lacks %q", source, entry)
			}
		}
	}
	m.Define()
	state := m.Observe()
	check("the definition", state.Argv, state.Env)
	state = m.Serve()
	check("the running state", state.Argv, state.Env)
	proc := func(name string) []string {
		list, err := s.Host.ReadFile(t.Context(), fmt.Sprintf("/proc/%d/%s", state.PID, name))
		must(t, err)
		return strings.Split(strings.TrimSuffix(string(list), "\x00"), "\x00")
	}
	check("/proc", proc("cmdline"), proc("environ"))

	// The guard has to find the data under that name too.
	must(t, s.Manager.Guard(t.Context(), m.Service, true))
	m.Stop()
	m.Serve()

	for _, bad := range []struct{ args, env []string }{{args: []string{"a\x00b"}}, {env: []string{"A=a\x00b"}}} {
		service := m.Service
		service.Args, service.Env = bad.args, bad.env
		if _, err := s.Manager.Define(t.Context(), service); change.ClassOf(err) != change.Refused {
			t.Errorf("Define with %q: %v, want a refusal", bad, err)
		}
	}
}

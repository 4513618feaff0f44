package managertest

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/providers"
)

const waitLimit = 45 * time.Second

// A Member is a one-member cluster that a test works on. Its methods fail that
// test on error.
type Member struct {
	Service            providers.Service
	ClientURL, PeerURL string

	subject Subject
	t       *testing.T
}

// NewMember prepares what a manager may expect to exist, and removes the service
// when the test ends. The data directory's name has the suffix.
func (s Subject) NewMember(t *testing.T, name, suffix string) *Member {
	t.Helper()
	facts, err := s.Host.Facts(t.Context())
	must(t, err)
	m := &Member{subject: s, t: t, ClientURL: s.url(t), PeerURL: s.url(t)}
	data := facts.Layout.Data(name) + suffix
	m.Service = providers.Service{
		Name: name, Unit: "etcd-" + name, Program: s.Etcd.Program, Image: s.Etcd.Image, Version: s.Etcd.Version,
		User: s.User, DataDir: data,
		Args: []string{
			"--name=" + name, "--data-dir=" + data,
			"--listen-client-urls=" + m.ClientURL, "--advertise-client-urls=" + m.ClientURL,
			"--listen-peer-urls=" + m.PeerURL, "--initial-advertise-peer-urls=" + m.PeerURL,
			"--initial-cluster=" + name + "=" + m.PeerURL,
		},
	}
	m.Ensure(converge.Directory{Path: facts.Layout.Member(name), Mode: 0o755})
	m.MakeDirectory(data)
	t.Cleanup(func() { must(t, s.Manager.Remove(context.WithoutCancel(t.Context()), m.Service)) })
	return m
}

func (s Subject) url(t *testing.T) string { return fmt.Sprintf("http://127.0.0.1:%d", s.FreePort(t)) }

// Ensure makes a file or a directory on the host.
func (m *Member) Ensure(item converge.Item) {
	m.t.Helper()
	changes, err := item.Plan(m.t.Context(), m.subject.Host)
	must(m.t, err)
	must(m.t, change.Run(m.t.Context(), changes))
}

// MakeDirectory makes a directory that only the member's user can enter.
func (m *Member) MakeDirectory(name string) {
	m.t.Helper()
	dir := converge.Directory{Path: name, Mode: 0o700}
	if m.Service.User != "" {
		dir.Owner = &converge.Account{Name: m.Service.User}
	}
	m.Ensure(dir)
}

// Define applies the definition, checks that nothing is left to do, and returns
// the summaries and diffs.
func (m *Member) Define() string {
	m.t.Helper()
	changes, err := m.subject.Manager.Define(m.t.Context(), m.Service)
	must(m.t, err)
	must(m.t, change.Run(m.t.Context(), changes))
	again, err := m.subject.Manager.Define(m.t.Context(), m.Service)
	must(m.t, err)
	for _, c := range again {
		m.t.Errorf("a second Define would %s\n%s", c.Summary, c.Diff)
	}
	var shown strings.Builder
	for _, c := range changes {
		shown.WriteString(c.Summary + "\n" + c.Diff)
	}
	return shown.String()
}

// Observe gives the manager only the names, which is all that it may need.
func (m *Member) Observe() providers.State {
	m.t.Helper()
	state, err := m.subject.Manager.Observe(m.t.Context(), providers.Service{Name: m.Service.Name, Unit: m.Service.Unit})
	must(m.t, err)
	return state
}

// Start does not wait.
func (m *Member) Start() {
	m.t.Helper()
	must(m.t, m.subject.Manager.Start(m.t.Context(), m.Service))
}

// Stop also checks that the member then shows as stopped.
func (m *Member) Stop() {
	m.t.Helper()
	must(m.t, m.subject.Manager.Stop(m.t.Context(), m.Service))
	if state := m.Observe(); state.Running || state.Starting || state.Crashed {
		m.t.Fatalf("after Stop: %+v", state)
	}
}

// Log returns the manager's log of the member.
func (m *Member) Log() string {
	m.t.Helper()
	log, err := m.subject.Manager.Log(m.t.Context(), m.Service)
	must(m.t, err)
	return log
}

// Await returns the first state for which reached is true.
func (m *Member) Await(what string, reached func(providers.State) bool) (state providers.State) {
	m.t.Helper()
	err := change.Poll(m.t.Context(), waitLimit, func() (bool, error) {
		state = m.Observe()
		return reached(state), nil
	})
	if err != nil {
		m.t.Fatalf("waiting for %s: %v\n%+v\n%s", what, err, state, m.Log())
	}
	return state
}

// AwaitCrash waits until the process has ended by itself.
func (m *Member) AwaitCrash() providers.State {
	m.t.Helper()
	return m.Await("a crash", func(s providers.State) bool { return s.Crashed })
}

// Serve starts the member and waits until it is healthy. Every state on the way
// must be starting or running.
func (m *Member) Serve() providers.State {
	m.t.Helper()
	m.Start()
	return m.Await("health", func(s providers.State) bool {
		if s.Crashed || s.Running == s.Starting {
			m.t.Fatalf("after Start: %+v\n%s", s, m.Log())
		}
		return s.Running && m.healthy()
	})
}

func (m *Member) healthy() bool {
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DialContext: m.subject.Host.Dial, DisableKeepAlives: true}}
	response, err := client.Get(m.ClientURL + "/health")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

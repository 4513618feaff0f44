package site

import (
	"errors"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/resolve"
)

func TestAnImpossibleManagerIsRefusedByPlansAndNotByObservation(t *testing.T) {
	ctx, layout := t.Context(), host.Layout{Root: t.TempDir()}
	s := &Site{Machine: resolve.NewMachine(&host.Local{Layout: layout}, release.NewStore(t.TempDir(), nil), nil)}
	defer s.Close()
	observe := func(name, manager string) *member.Instance {
		m, err := member.Observe(ctx, s.Machine, &spec.Member{Name: name, Manager: manager})
		if err != nil {
			t.Fatalf("observe %s for %s: %v", name, manager, err)
		}
		return m
	}
	if err := observe("old", providers.Process).Redefine(ctx, providers.Service{
		Name: "old", Unit: "etcd-old", Program: "/opt/etcd", DataDir: layout.Data("old"),
	}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, manager, cause string
		defined              bool
	}{
		{"old", providers.Docker, "does not move it to docker", true},
		{"new", providers.Systemd, "systemd unit", false},
	} {
		m := observe(c.name, c.manager)
		if m.State.Defined != c.defined || m.Manager != s.Manager(providers.Process) {
			t.Errorf("%s: %T observed %+v", c.name, m.Manager, m.State)
		}
		if change.ClassOf(m.Refusal) != change.Refused || !strings.Contains(m.Refusal.Error(), c.cause) {
			t.Fatalf("%s: the refusal is %v, want %q", c.name, m.Refusal, c.cause)
		}
		_, _, install := m.Install(ctx, nil)
		_, render := m.Render(ctx, providers.Etcd{}, m.Spec.Settings, nil)
		_, removal := s.PlanRemoval(ctx, m, true, true)
		for step, err := range map[string]error{"Install": install, "Render": render, "PlanRemoval": removal} {
			if !errors.Is(err, m.Refusal) {
				t.Errorf("%s: %s returns %v, want the refusal", c.name, step, err)
			}
		}
	}
}

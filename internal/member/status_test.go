package member

import (
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/resolve"
)

func TestStatusSaysThatDataIsMissing(t *testing.T) {
	m := &Instance{
		Spec:    &spec.Member{Name: "a"},
		Machine: &resolve.Machine{Host: new(host.Local)},
		State:   providers.State{Defined: true, Crashed: true, Guarded: true},
		Current: providers.Service{DataDir: "/data"},
	}
	if row := m.Status(t.Context(), probe.Access{}); !strings.Contains(row.Detail, "data in /data is missing") {
		t.Errorf("got %+v", row)
	}
}

package member

import (
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/resolve"
)

func TestStatusSaysThatDataIsMissing(t *testing.T) {
	m := &Member{
		Spec:  &Spec{Name: "a", Machine: &resolve.Machine{Host: new(host.Local)}},
		State: providers.State{Defined: true, Crashed: true, Guarded: true},
		Has:   providers.Service{DataDir: "/data"},
	}
	if row := m.Status(t.Context(), Access{}); !strings.Contains(row.Detail, "data in /data is missing") {
		t.Errorf("got %+v", row)
	}
}

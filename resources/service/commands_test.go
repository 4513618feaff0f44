package service

import (
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers/resolve"
)

func TestCommandsForTheOperatorQuotePaths(t *testing.T) {
	declared := &spec.Member{Name: "a", Settings: flags.Settings{}.With("name", "a").With("trusted_ca_file", "/my disk/ca.crt")}
	o := &observation{
		service: &Service{Spec: declared, Action: spec.ActionStart},
		member:  &member.Instance{Spec: declared, Machine: &resolve.Machine{Host: &host.Local{}}},
	}
	o.desired.DataDir, o.desired.WALDir = "/my disk/data", "/my disk/wal"
	var plan change.Plan
	new(Group).planHint(&plan, []*observation{o})
	text := plan.Notes[0].Text + "\n" + o.lastRemedy("http://127.0.0.1:2380")
	for _, want := range []string{"--cacert='/my disk/ca.crt'", "--data-dir='/my disk/data'", "--wal-dir='/my disk/wal'"} {
		if !strings.Contains(text, want) {
			t.Errorf("%s is not in:\n%s", want, text)
		}
	}
}

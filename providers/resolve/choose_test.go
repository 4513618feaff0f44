package resolve

import (
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
)

func TestChoose(t *testing.T) {
	system, bare := host.Facts{Local: true, Systemd: true}, host.Facts{Local: true}
	user := host.Facts{Local: true, Systemd: true, UID: 1000, Layout: host.Layout{Root: "/home/u"}}
	rooted := host.Facts{Local: true, Systemd: true, Layout: host.Layout{Root: "/r"}}
	for _, c := range []struct {
		request Request
		facts   host.Facts
		want    string
	}{
		{Request{}, system, "binary systemd"},
		{Request{}, bare, "binary process"},
		{Request{}, user, "binary process"},
		{Request{}, rooted, "binary process"},
		{Request{Manager: "process"}, system, "binary process"},
		{Request{Existing: "process"}, system, "binary process"},
		{Request{Installer: "docker"}, system, "docker docker"},
		{Request{Declared: []string{"docker"}}, system, "docker docker"},
		{Request{Declared: []string{"docker", "auto"}}, system, "binary systemd"},
		{Request{Declared: []string{"docker"}, Manager: "process"}, system, "binary process"},
		{Request{Manager: "docker"}, user, "docker docker"},
		{Request{Manager: "systemd"}, user, "sudo"},
		{Request{Manager: "systemd"}, rooted, hint.Root},
		{Request{Manager: "systemd"}, bare, "systemd does not run"},
		{Request{Manager: "systemd", Existing: "process"}, system, "does not move it"},
		{Request{}, host.Facts{Docker: true}, "docker docker"},
		{Request{}, host.Facts{Docker: true, Systemd: true}, "binary systemd"},
		{Request{}, host.Facts{Docker: true, Local: true}, "binary process"},
		{Request{Installer: "binary"}, host.Facts{Docker: true}, "no systemd"},
		{Request{}, host.Facts{}, "neither systemd nor Docker"},
	} {
		choice, err := Choose(c.request, c.facts)
		got := choice.Installer + " " + choice.Manager
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v on %+v: got %q, want %q", c.request, c.facts, got, c.want)
		}
	}
}

package foreign

import (
	"strings"
	"testing"
)

func TestParseCgroup(t *testing.T) {
	id := strings.Repeat("a1", 32)
	for text, want := range map[string][2]string{
		"0::/system.slice/etcd.service":                             {"etcd.service", ""},
		"4:cpu:/other.service\n1:name=systemd:/a.slice/web.service": {"web.service", ""},
		"0::/user.slice/user@1000.service/app.slice/sync.service":   {"sync.service", ""},
		"0::/system.slice/docker-" + id + ".scope":                  {"", id},
		"0::/kubepods.slice/cri-containerd-" + id + ".scope":        {"", id},
		"0::/user.slice/user-0.slice/session-1.scope":               {"", ""},
	} {
		if unit, container := ParseCgroup(text); [2]string{unit, container} != want {
			t.Errorf("%q: got %q and %q", text, unit, container)
		}
	}
}

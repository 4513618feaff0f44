package member

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/coreos/go-semver/semver"
	"github.com/google/go-cmp/cmp"

	"github.com/etcdform/etcdform/internal/foreign"
)

// The file has every field, though no one owner has them all.
func TestTakeoverFormat1OpensWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/takeover-format1.json")
	if err != nil {
		t.Fatal(err)
	}
	var got takeover
	if err := json.Unmarshal(text, &got); err != nil {
		t.Fatal(err)
	}
	want := takeover{
		Format: 1, Keep: "/etc/etcdform/etcd1/former", Ran: true, Forces: true, Done: true,
		Owner: foreign.Owner{
			Unit: "etcd.service", Container: "etcd1", RestartPolicy: "on-failure", RestartRetries: 5, SharesName: true,
			Manifests: []string{"/etc/kubernetes/manifests/etcd.yaml"}, Files: []string{"/etc/systemd/system/multi-user.target.wants/etcd.service"},
		},
		Service: storedService{
			Name: "etcd1", Unit: "etcd1", Version: *semver.New("3.5.36"),
			Program: "/usr/local/bin/etcd", Args: []string{"--name=etcd1"}, DataDir: "/var/lib/etcd",
		},
		Access: []fileAccess{{"/var/lib/etcd", 0o700, 998, 997}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

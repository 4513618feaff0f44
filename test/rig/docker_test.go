package rig

import (
	"context"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestDockerNetworks(t *testing.T) {
	t.Parallel()
	lab := NewLab(t, 1, WithDocker)
	h := lab.Hosts[0]
	const listen = " --advertise-client-urls http://10.77.0.11:2379 --listen-client-urls http://0.0.0.0:2379"
	h.Sh("docker run -d --name host --restart always --network host " + lab.Registry().Repo() + ":v" + V36 + " etcd" + listen)
	h.Sh("docker run -d --name bridge --restart always -p 3379:2379 -v /srv/data:/var/lib/etcd " +
		h.Registry().Address + "/entry/etcd:v" + V37 + listen)

	checkVersions := func() {
		t.Helper()
		for _, target := range []struct {
			dial              DialFunc
			endpoint, version string
		}{{lab.Dial, "10.77.0.11:2379", V36}, {lab.Dial, "10.77.0.11:3379", V37}, {h.Dial, "127.0.0.1:3379", V37}} {
			client := NewEtcdClient(t, target.dial, clientv3.Config{Endpoints: []string{target.endpoint}})
			Eventually(t, time.Minute, target.endpoint, func() error {
				ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
				defer cancel()
				status, err := client.Status(ctx, target.endpoint)
				if err == nil {
					equal(t, "version at "+target.endpoint, status.Version, target.version)
				}
				return err
			})
		}
	}
	checkVersions()
	h.Boot()
	checkVersions()
	h.Sh("docker exec host etcdctl put key value; test -d /srv/data/default.etcd/member")
	equal(t, "failed units", h.Sh("systemctl --failed --no-legend"), "")
	// The lab must be able to remove a host that has frozen processes.
	h.Sh("docker pause bridge")
}

func TestPrivateRegistry(t *testing.T) {
	t.Parallel()
	lab := NewLab(t, 1, WithDocker)
	h, registry := lab.Hosts[0], lab.PrivateRegistry("reader", "secret")
	pull := "docker pull " + registry.Repo() + ":v" + V35
	if _, err := h.Try(pull); err == nil || !strings.Contains(err.Error(), "no basic auth credentials") {
		t.Errorf("a pull without a login: got %v, want a refusal", err)
	}
	h.Sh("echo secret | docker login --username reader --password-stdin " + registry.Address + "; " + pull)
}

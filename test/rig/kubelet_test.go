package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"
)

const etcdPod = `apiVersion: v1
kind: Pod
metadata: {name: etcd, namespace: kube-system}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  containers:
  - name: etcd
    image: %[1]s
    command:
    - etcd
    - --data-dir=/var/lib/etcd
    - --listen-client-urls=%[2]s
    - --advertise-client-urls=%[2]s
    resources: {requests: {cpu: 100m, memory: 100Mi}}
    volumeMounts: [{name: data, mountPath: /var/lib/etcd}]
  volumes: [{name: data, hostPath: {path: /var/lib/etcd, type: DirectoryOrCreate}}]
`

func TestKubeletRunsAStaticPod(t *testing.T) {
	if os.Getenv("ETCDFORM_TEST_KUBELET") != "1" {
		t.Skip("set ETCDFORM_TEST_KUBELET=1 to build and run a kubelet")
	}
	t.Parallel()
	lab := NewLab(t, 1, WithKubelet)
	h := lab.Hosts[0]
	url := "http://" + h.Address + ":2379"
	client := lab.EtcdClient(t, nil, url)
	awaitEtcd := func() {
		t.Helper()
		Eventually(t, 2*time.Minute, "etcd to start", func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := client.Get(ctx, "key")
			return err
		})
	}

	h.WriteFile("/etc/kubernetes/manifests/etcd.yaml", fmt.Appendf(nil, etcdPod, lab.Registry().Repo()+":v"+V35, url), 0o600)
	awaitEtcd()
	_, err := client.Put(t.Context(), "key", "value")
	must(t, err)
	h.Sh("grep kubepods /proc/$(pgrep -x etcd)/cgroup")

	h.Sh("mv /etc/kubernetes/manifests/etcd.yaml /etc/kubernetes/")
	Eventually(t, 2*time.Minute, "etcd to stop", func() error {
		if h.Sh("pgrep -x etcd || true") != "" {
			return errors.New("etcd still runs")
		}
		return nil
	})

	h.Sh("mv /etc/kubernetes/etcd.yaml /etc/kubernetes/manifests/")
	awaitEtcd()
	got, err := client.Get(t.Context(), "key")
	must(t, err)
	equal(t, "keys kept in the volume", got.Count, 1)
	equal(t, "failed units", h.Sh("systemctl --failed --no-legend"), "")
}

package foreign

import (
	"context"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

// platforms run etcd as a part of themselves. mark is in the paths of that etcd, or in the namespace of its pod.
var platforms = []struct{ mark, reason string }{
	{"/var/lib/rancher/rke2/", "this etcd is a part of RKE2, which writes its pod again at every start, and changes its members by itself"},
	{"/system/secrets/etcd/", "this etcd is a part of Talos, which runs it from the machine configuration, and allows no other service"},
	{"/etc/kubernetes/static-pod-", openShift},
	{"openshift-etcd", openShift},
}

const openShift = "this etcd is a part of OpenShift, whose etcd operator owns its pod, its certificates and its members"

func refusePlatform(texts []string) error {
	for _, p := range platforms {
		if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, p.mark) }) {
			return change.Refuse("%s", p.reason)
		}
	}
	return nil
}

// embedded finds k3s, whose etcd has no process of its own.
func (f *finder) embedded(ctx context.Context) (refusal, err error) {
	if len(f.processes.named("k3s")) == 0 {
		return nil, nil
	}
	if there, err := host.Exists(ctx, f.machine, "/var/lib/rancher/k3s/server/db/etcd"); !there {
		return nil, err
	}
	return change.Refuse("this etcd is a part of k3s, and runs inside the k3s process, so nothing else can start or stop it"), nil
}

func (f *finder) refusePod(m manifest, all []manifest) error {
	isAPIServer := func(other manifest) bool {
		return slices.ContainsFunc(other.Spec.Containers, func(c podContainer) bool { return c.Name == "kube-apiserver" })
	}
	switch platform := refusePlatform([]string{m.file, m.Metadata.Namespace}); {
	case platform != nil:
		return platform
	case slices.ContainsFunc(all, isAPIServer):
		return change.Refuse("this etcd is a stacked member of a kubeadm control plane. `kubeadm upgrade` and `kubeadm join` need its static pod, "+
			"and would write %s again. etcdform adopts only kubeadm's external etcd", m.file)
	case !m.Spec.HostNetwork:
		return change.Refuse("the pod in %s has a network of its own, so its addresses would be lost with it", m.file)
	case len(f.processes.named("kubelet")) == 0:
		return change.Refuse("no kubelet runs, and only the kubelet can stop or start the pod in %s: start kubelet.service", m.file)
	}
	return nil
}

package rig

import (
	_ "embed"
	"path/filepath"
)

//go:embed layers/kubelet.sh
var kubeletScript string

// kubeletControllers are the version 1 controllers in which the kubelet makes groups for pods. layers/kubelet.sh makes
// the same ones writable.
var kubeletControllers = []string{"blkio", "cpu", "cpuacct", "cpu,cpuacct", "cpuset", "devices", "freezer", "memory", "pids"}

// WithKubelet gives a host containerd and a kubelet that belongs to no cluster, as kubeadm's external etcd hosts have.
// The kubelet runs the pods in /etc/kubernetes/manifests. A pod needs hostNetwork, and an image from Lab.Registry.
// The host cannot have Docker or Podman as well.
//
// Prepare does not build the kubelet, so the first use takes minutes.
func WithKubelet(o *hostOptions) { o.kubelet = true }

// kubeletLayer returns a disk layer that holds only the kubelet's binary.
func kubeletLayer() (string, error) {
	return cached("kubelet", kubernetesVersion, func(dir string) error {
		return buildKubernetes("kubelet", filepath.Join(dir, "usr/bin"))
	})
}

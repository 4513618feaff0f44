package rig

import (
	"path/filepath"
	"testing"
)

// kubernetesVersion is the one that test/tools/kube-apiserver requires.
const kubernetesVersion = "1.37.2"

// KubeAPIServer returns the path of a kube-apiserver.
func KubeAPIServer(t testing.TB) string {
	t.Helper()
	path, err := kubeAPIServer()
	must(t, err)
	return path
}

func kubeAPIServer() (string, error) {
	dir, err := cached("kube-apiserver", kubernetesVersion, func(dir string) error {
		// Without optimisation it compiles much faster, and still serves a test well enough.
		return goBuild("test/tools/kube-apiserver", "k8s.io/kubernetes/cmd/kube-apiserver",
			filepath.Join(dir, "kube-apiserver"), "-gcflags=all=-N -l -dwarf=false")
	})
	return filepath.Join(dir, "kube-apiserver"), err
}

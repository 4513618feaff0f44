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
		return buildKubernetes("kube-apiserver", dir)
	})
	return filepath.Join(dir, "kube-apiserver"), err
}

// buildKubernetes builds one of Kubernetes's programs into dir.
func buildKubernetes(program, dir string) error {
	// Without optimisation it compiles much faster, and still serves a test well enough.
	return goBuild("test/tools/kube-apiserver", "k8s.io/kubernetes/cmd/"+program,
		filepath.Join(dir, program), "-gcflags=all=-N -l -dwarf=false")
}

package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The versions of etcd that tests can run. Each but V34 is built from a module in test/tools.
const (
	V34    = "3.4.23" // Debian's build: linked against glibc, and without etcdutl
	V35Old = "3.5.21" // too old to upgrade to 3.6 from
	V35    = "3.5.36"
	V36Old = "3.6.16"
	V36    = "3.6.17"
	V37    = "3.7.4"
)

var (
	staticVersions = []string{V35Old, V35, V36Old, V36, V37}
	versions       = append([]string{V34}, staticVersions...)
)

// Etcd returns a directory that holds etcd, etcdctl and etcdutl of that version. It is shared: do not write to it.
func Etcd(t testing.TB, version string) string {
	t.Helper()
	dir, err := etcdDir(version)
	must(t, err)
	return dir
}

func etcdDir(version string) (string, error) {
	return cached("etcd", version, func(dir string) error {
		if version == V34 {
			return unpackDebianEtcd(dir)
		}
		return buildEtcd(dir, version)
	})
}

func buildEtcd(dir, version string, env ...string) error {
	root, err := repoRoot()
	if err != nil {
		return err
	}
	for binary, module := range map[string]string{"etcd": "server", "etcdctl": "etcdctl", "etcdutl": "etcdutl"} {
		build := goBuildCommand(filepath.Join(root, "test/tools/etcd-"+version), "go.etcd.io/etcd/"+module+"/v3", filepath.Join(dir, binary))
		build.Env = append(build.Env, env...)
		if err := run(build); err != nil {
			return err
		}
	}
	return nil
}

// unpackDebianEtcd does not install the packages, which would start a service.
func unpackDebianEtcd(dir string) error {
	work := filepath.Join(dir, "work")
	if err := os.Mkdir(work, 0o755); err != nil {
		return err
	}
	for binary, pkg := range map[string]string{"etcd": "etcd-server", "etcdctl": "etcd-client"} {
		deb, err := debianPackage(pkg)
		if err != nil {
			return err
		}
		if err := run(command(nil, "dpkg", "-x", deb, work)); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(work, "usr/bin", binary), filepath.Join(dir, binary)); err != nil {
			return err
		}
	}
	return os.RemoveAll(work)
}

// EtcdServerPackage returns the file of Debian's package etcd-server, which has V34.
func EtcdServerPackage(t testing.TB) string {
	t.Helper()
	deb, err := debianPackage("etcd-server")
	must(t, err)
	return deb
}

func debianPackage(pkg string) (string, error) {
	dir, err := cached("deb", pkg+"-"+V34, func(dir string) error {
		deb, err := downloadPackage(dir, pkg)
		if err != nil {
			return err
		}
		if !strings.HasPrefix(filepath.Base(deb), pkg+"_"+V34+"-") {
			return unavailable(fmt.Sprintf("this machine's %s package is not version %s, as Debian 12's is", pkg, V34))
		}
		return os.Rename(deb, filepath.Join(dir, pkg+".deb"))
	})
	return filepath.Join(dir, pkg+".deb"), err
}

// downloadPackage returns the package's file in dir, which must be empty.
func downloadPackage(dir, pkg string) (string, error) {
	download := command(nil, "apt-get", "download", pkg)
	download.Dir = dir
	if err := run(download); err != nil {
		return "", unavailable(fmt.Sprintf("%s comes from Debian 12's packages: %v", pkg, err))
	}
	debs, _ := filepath.Glob(filepath.Join(dir, "*.deb")) // no match is reported below
	if len(debs) != 1 {
		return "", fmt.Errorf("apt-get left %q", debs)
	}
	return debs[0], nil
}

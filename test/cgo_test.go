package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// linkedToLibc returns an etcdform that needs the C library. A build with cgo compiles most dependencies again, so only
// ETCDFORM_TEST_ALL_STEPS=1 makes one. Otherwise the linker gets the directive that cgo would write.
func linkedToLibc(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	program := filepath.Join(dir, "etcdform")
	if allSteps() {
		goCommand(t, "..", []string{"CGO_ENABLED=1"}, "build", "-ldflags=-s -w", "-o", program, "./cmd/etcdform")
		return program
	}
	source, overlay := filepath.Join(dir, "libc.go"), filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(source, []byte("package main\n\n//go:cgo_import_dynamic _ _ \"libc.so.6\"\n"), 0o600))
	files, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{"cmd/etcdform/libc.go": source}})
	must(t, err)
	must(t, os.WriteFile(overlay, files, 0o600))
	goCommand(t, "..", []string{"CGO_ENABLED=0"}, "build", "-overlay", overlay, "-ldflags=-s -w", "-o", program, "./cmd/etcdform")
	return program
}

func TestABuildWithCgoWarnsFirst(t *testing.T) {
	t.Parallel()
	const warning = "needs this machine's C library"
	lab, linked := rig.NewLab(t, 1), linkedToLibc(t)
	ms, hosts := membersAcross(lab.Hosts), hostBlocks(lab.Hosts)
	key := block("etcd_key", "/k", inCluster, set("value", "v"))
	o := overSSH(t, lab, "ops").configure(hosts, ms.cluster(), key)
	o.plan().changed().hides(warning)

	o.binary = linked
	o.run("plan").exits(0).advises(advice.Words("Build etcdform with CGO_ENABLED=0, or set `version` to install an official release"))
	o.configure(hosts, ms.cluster(set("version", rig.V36), set("mirror", lab.Mirror().URL)), key).plan().changed().hides(warning)
	o.configure(freeMembers(t, 1).cluster(), key).plan().changed().hides(warning)

	r := o.configure(hosts, ms.cluster(), key).apply().changed()
	first, rest, _ := strings.Cut(r.stderr, "\n")
	if !strings.Contains(first, warning) || strings.Contains(rest, warning) || !strings.Contains(rest, "install etcd") {
		r.fail("want the warning once, before the first change")
	}
	// The host has its etcd now, so nothing more is sent.
	o.plan().exits(0).hides(warning)
}

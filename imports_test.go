package etcdform_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// layers has the product's packages from top to bottom. A package imports only from the layers below its own.
var layers = [][]string{
	{"cmd/etcdform"},
	{"internal/report", "storage"},
	{"."},
	{"internal/watch", "internal/bridge"},
	{"internal/run"},
	{"resources", "resources/backup", "resources/cluster", "resources/defrag", "resources/service", "internal/engine", "internal/prune", "internal/adopt", "internal/doctor", "internal/monitor"},
	{"internal/record/etcd", "internal/record/kubernetes", "internal/record/local", "internal/host/ssh", "internal/ctl", "internal/store", "internal/scratchetcd"},
	{"internal/site", "internal/connect", "internal/bucket"},
	{"internal/member"},
	{"internal/preflight"},
	{"internal/foreign"},
	{"internal/config", "internal/probe", "internal/record/remote", "providers/resolve"},
	{"internal/spec", "internal/planner", "internal/config/schema"},
	{"providers/binary", "providers/docker", "providers/process", "providers/systemd"},
	{"providers"},
	{"internal/config/lang", "internal/converge", "internal/flags", "internal/keyspace", "internal/mounts", "internal/raftlog", "internal/record", "internal/release"},
	{"internal/etcd", "internal/host", "internal/review", "internal/scratch"},
	{"internal/change", "internal/localfs", "internal/parallel", "internal/pki", "internal/secret", "internal/sh"},
	{"internal/applied", "internal/hint", "internal/snapshot", "internal/status", "internal/textfile", "internal/transport", "templates"},
}

func layerOf(dir string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, dir) })
}

const module = "github.com/etcdform/etcdform"

// productImports returns each package's imports. Those of this module are directories.
func productImports(t *testing.T) map[string][]string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	imports, forTests := map[string][]string{}, regexp.MustCompile(`^(test|packaging)\b|test$`)
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(strings.NewReplacer(module+"/", "", module, ".").Replace(line))
		if !forTests.MatchString(fields[0]) {
			imports[fields[0]] = fields[1:]
		}
	}
	return imports
}

func TestImportsGoDownwards(t *testing.T) {
	all := productImports(t)
	for dir, imports := range all {
		if layerOf(dir) < 0 {
			t.Errorf("%s is in no layer", dir)
		}
		for _, imported := range imports {
			if _, own := all[imported]; own && layerOf(imported) <= layerOf(dir) {
				t.Errorf("%s imports %s, which is not below it", dir, imported)
			}
		}
	}
}

func TestWhatPackagesMustNotReach(t *testing.T) {
	all := productImports(t)
	var reach func(dir string, reached map[string]bool) map[string]bool
	reach = func(dir string, reached map[string]bool) map[string]bool {
		for _, imported := range all[dir] {
			if !reached[imported] {
				reached[imported] = true
				reach(imported, reached)
			}
		}
		return reached
	}
	const work = `^(internal/(engine|run|member|site|connect|host/ssh|record/)|resources|golang.org/x/crypto/ssh|k8s.io/client-go)`
	for dir, forbidden := range map[string]string{
		"internal/config":  work,
		"internal/prune":   work,
		"internal/planner": `^(internal/(host|etcd)|providers|net$|os$|go.etcd.io/)`,
		".":                `^(storage|go.etcd.io/etcd/(server|etcdutl|etcdctl)/)`,
	} {
		for imported := range reach(dir, map[string]bool{}) {
			if regexp.MustCompile(forbidden).MatchString(imported) {
				t.Errorf("%s depends on %s", dir, imported)
			}
		}
	}
}

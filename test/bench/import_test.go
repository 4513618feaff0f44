package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

// BenchmarkImport takes turns between two clusters that foreign.sh has made: one to import, and one that has been adopted.
func BenchmarkImport(b *testing.B) {
	a := newArena(b, 6)
	known, err := os.ReadFile(a.KnownHostsFile)
	must(b, err)
	must(b, os.Mkdir(filepath.Join(a.home, ".ssh"), 0o700))
	must(b, os.WriteFile(filepath.Join(a.home, ".ssh", "known_hosts"), known, 0o600))
	must(b, os.WriteFile(filepath.Join(a.home, ".ssh", "config"), fmt.Appendf(nil, "IdentityFile %s\n", a.KeyFile), 0o600))
	etcdform := func(s *series, dir, want string, args ...string) {
		cmd := a.command(rig.Etcdform(b), args...)
		cmd.Dir = dir
		var out string
		if s.timed(func() { out = run(b, cmd) }); !strings.Contains(out, want) {
			b.Fatalf("%s did not say %q:\n%s", cmd, want, out)
		}
	}
	const imported = "TLS, with the CA's key"
	adopted, foreign := a.foreignCluster(a.Hosts[:3]), a.foreignCluster(a.Hosts[3:])
	files := b.TempDir()
	etcdform(new(series), files, imported, adopted...)
	etcdform(new(series), files, changed, "apply", "--yes")

	var imports, nothing series
	for b.Loop() {
		etcdform(&imports, b.TempDir(), imported, foreign...)
		etcdform(&nothing, files, unchanged, "apply")
	}
	heading("Import of three hosts with TLS", imports)
	beside("nothing to change", nothing)
	verdict(imports.median()/nothing.median(), "times as long", atMost(2))
}

// foreignCluster returns the arguments that import it.
func (a *arena) foreignCluster(hosts []*rig.Host) []string {
	args := []string{"import", "--out", "main.hcl"}
	var addresses []string
	for _, h := range hosts {
		h.Install(rig.Etcd(a.b, rig.V36)+"/etcd", "/usr/local/bin/etcd")
		addresses, args = append(addresses, h.Address), append(args, "--host", "ops@"+h.Address)
	}
	cmd := a.command("baseline/foreign.sh")
	cmd.Env = append(cmd.Env, "HOSTS="+strings.Join(addresses, " "))
	run(a.b, cmd)
	return args
}

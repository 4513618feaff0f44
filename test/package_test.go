package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	etcdversion "go.etcd.io/etcd/api/v3/version"

	"github.com/etcdform/etcdform/test/rig"
)

func TestInstalling(t *testing.T) {
	t.Parallel()
	// The cases share a host: each must leave it without etcdform and without members.
	h := rig.NewLab(t, 1).Hosts[0]
	var ms members
	for i := 1; i <= 3; i++ {
		ms = append(ms, member{fmt.Sprint("quickstart", i), "127.0.0.1", 23790 + i, 23800 + i, h})
	}
	quickstart := func(t *testing.T, binary, source string) *operator {
		t.Helper()
		o := &operator{
			t: t, binary: binary, dir: h.Sh("mktemp -d /srv/config.XXXXXX"),
			command: func(name string, args ...string) *exec.Cmd { return h.Command("root", name, args...) },
			state:   func() string { return hostState(h) },
		}
		h.Sh("cp " + source + " " + o.dir)
		o.apply().changed()
		ms.serve(t, "/app/greeting", "hello")
		ms.run(t, etcdversion.Version)
		equal(t, "members", len(memberIDs(t, ms.client(t))), 3)
		o.converged()
		return o
	}
	destroy := func(o *operator) {
		o.t.Helper()
		o.destroy("--delete-data").changed()
		equal(o.t, "members left running", h.Sh(processesScript), "")
	}

	step(t, "deb", func(t *testing.T) {
		dist := t.TempDir()
		goCommand(t, "..", []string{"CGO_ENABLED=0"}, "run", "./packaging", "-binary", rig.Etcdform(t), "-nfpm", rig.NFPM(t), "-out", dist)
		made, err := os.ReadDir(dist)
		must(t, err)
		for _, file := range made {
			h.Install(filepath.Join(dist, file.Name()), "/srv/dist/"+file.Name())
		}
		h.Sh("dpkg --install /srv/dist/*.deb")

		name := "etcdform-" + printedVersion(t, h, "etcdform") + "-linux-" + runtime.GOARCH
		equal(t, "files with a checksum", h.Sh("cd /srv/dist; sha256sum --check SHA256SUMS"),
			name+".deb: OK\n"+name+".rpm: OK\n"+name+".tar.gz: OK")
		checkManPages(t, h)
		equal(t, "bash completion", h.Sh(". /usr/share/bash-completion/completions/etcdform; complete -p etcdform | grep -o __start_etcdform"),
			"__start_etcdform")
		h.Sh(`etcdform completion zsh | cmp - /usr/share/zsh/vendor-completions/_etcdform
			etcdform completion fish | cmp - /usr/share/fish/vendor_completions.d/etcdform.fish
			grep -q '^go.etcd.io/etcd/server/v3 ' /usr/share/doc/etcdform/THIRD-PARTY-LICENSES
			test -s /usr/share/doc/etcdform/copyright`)
		equal(t, "files with another owner or mode", h.Sh(`find $(dpkg --listfiles etcdform | grep etcdform) -prune \
			\( ! -user root -o ! -group root -o ! \( -perm 755 -o -type f -perm 644 \) \)`), "")
		equal(t, "distinct times, which a reproducible package has one of",
			h.Sh(`find $(dpkg --listfiles etcdform) -prune -type f -printf '%T@\n' | sort -u | wc -l`), "1")
		h.Sh(`cd /srv/dist; tar -xf *.tar.gz; cd ` + name + `
			test -x etcdform; cmp etcdform /usr/bin/etcdform
			for part in LICENSE README.md docs examples; do diff -r $part /usr/share/doc/etcdform/$part; done
			zcat /usr/share/man/man1/etcdform.1.gz | cmp - man/man1/etcdform.1
			cmp completions/etcdform.bash /usr/share/bash-completion/completions/etcdform`)

		createCluster(t, h, "etcdform")
		o := quickstart(t, "etcdform", "/usr/share/doc/etcdform/examples/quickstart/main.hcl")

		o.leavesAlone(func() { h.Sh("dpkg --purge etcdform") })
		equal(t, "files left of the package", h.Sh("find /usr -name '*etcdform*'"), "")
		h.Sh("systemctl restart etcd-quickstart1")
		ms.serve(t, "/app/greeting", "hello")

		o.binary = "/srv/dist/" + name + "/etcdform"
		o.converged()
		destroy(o)
	})

	step(t, "go install", func(t *testing.T) {
		const binary = "/root/go/bin/etcdform"
		program, version := goInstall(t)
		h.Install(program, binary)
		equal(t, "version", printedVersion(t, h, binary), version)
		createCluster(t, h, binary)
	})
}

// createCluster does what a new user does, in an empty directory, and then removes the cluster.
func createCluster(t *testing.T, h *rig.Host, binary string) {
	t.Helper()
	etcdform := "cd " + h.Sh("mktemp -d /srv/config.XXXXXX") + "; " + binary
	h.Sh(etcdform + " init\ncat >keys.hcl <<'END'\n" + block("etcd_key", "/app/greeting", inCluster, set("value", "hello")) + "\nEND")
	h.Sh(etcdform + " apply")
	equal(t, "the key", h.Sh(etcdform+" ctl -- get /app/greeting --print-value-only"), "hello")
	equal(t, "members", h.Sh(etcdform+" ctl -- member list | grep -c started"), "3")
	h.Sh(etcdform + " plan --detailed-exitcode")
	h.Sh(etcdform + " destroy --delete-data --yes")
	equal(t, "members left running", h.Sh(processesScript), "")
}

// printedVersion returns etcdform's own version, and checks that of its etcd.
func printedVersion(t *testing.T, h *rig.Host, binary string) string {
	t.Helper()
	own, etcd, _ := strings.Cut(h.Sh(binary+" version"), "\n")
	equal(t, "etcd's version", etcd, "built-in etcd "+etcdversion.Version)
	return strings.Fields(own)[1]
}

// checkManPages looks for every command and flag that the installed etcdform offers to a shell.
func checkManPages(t *testing.T, h *rig.Host) {
	t.Helper()
	offered := func(words string) []string {
		return regexp.MustCompile(`(?m)^[\w-]+`).FindAllString(h.Sh("etcdform __complete "+words), -1)
	}
	commands := offered("''")
	equal(t, "apply is offered", slices.Contains(commands, "apply"), true)
	for _, command := range append(commands, "snapshot save", "") {
		if command == "help" {
			continue
		}
		name := strings.Join(strings.Fields("etcdform "+command), "-")
		page := strings.ReplaceAll(h.Sh("zcat /usr/share/man/man1/"+name+".1.gz"), `\-`, "-")
		for _, want := range append(offered(command+" --"), ".TH "+strings.ToUpper(name)+" 1") {
			if !strings.Contains(page, want) {
				t.Errorf("%s(1) lacks %s:\n%s", name, want, page)
			}
		}
	}
}

// goInstall runs go install MODULE@VERSION outside the checkout. git finds the module at a file URL, and may use no other
// protocol. The machine's module cache is used, since with another one every dependency would be compiled again.
func goInstall(t *testing.T) (program, version string) {
	t.Helper()
	version = fmt.Sprintf("v0.0.1-test%d", time.Now().UnixNano())
	origin, bin := repositoryOfCheckout(t, version), t.TempDir()
	t.Cleanup(func() { uncacheModule(t, version) })
	// An install by version reads go.mod files that a build in the checkout has no need to download.
	goCommand(t, "..", nil, "mod", "graph")
	goCommand(t, t.TempDir(), []string{
		"CGO_ENABLED=0", "GOBIN=" + bin, "GOPRIVATE=" + module, "GOPROXY=off", "GOSUMDB=off",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}, "install", "-ldflags=-s -w", module+"/cmd/etcdform@"+version)
	return filepath.Join(bin, "etcdform"), version
}

// uncacheModule removes a version of this module from the module cache, and Go's clone of the repository.
func uncacheModule(t *testing.T, version string) {
	const script = `cd "$1"
		for info in $(grep -sl "$2\$" cache/vcs/*.info); do rm -rf "${info%.info}"*; done
		! test -d "$2@$3" || chmod -R u+w "$2@$3"
		rm -rf "$2@$3" "cache/download/$2/@v/$3".* "cache/download/$2/@v/list"*`
	out, err := exec.Command("sh", "-ec", `set -- "$(go env GOMODCACHE)" "$@"; `+script, "sh", module, version).CombinedOutput()
	must(t, unless(err == nil, "%v: %s", err, out))
}

// repositoryOfCheckout commits the checkout as it is now to a bare repository elsewhere, and tags it. So it has the
// edits that are not yet committed, and needs no .git.
func repositoryOfCheckout(t *testing.T, tag string) string {
	t.Helper()
	rig.Need(t, "git")
	checkout, err := filepath.Abs("..")
	must(t, err)
	dir := t.TempDir()
	origin := filepath.Join(dir, "origin.git")
	git := func(args ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "git", args...)
		// Neither the user's configuration nor the GIT_DIR of a hook may apply.
		cmd.Dir, cmd.Env = checkout, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	}
	git("init", "--bare", origin)
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--message", "Test"}, {"tag", tag}} {
		git(append([]string{"--git-dir", origin, "--work-tree", checkout, "-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	}
	return origin
}

//go:build linux

package docker_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/docker"
	"github.com/etcdform/etcdform/providers/managertest"
	"github.com/etcdform/etcdform/test/rig"
)

func TestOnHost(t *testing.T) {
	if !rig.Inside() {
		runInside(t)
		return
	}
	h := &host.Local{}
	engine := docker.NewEngine(h)
	t.Cleanup(engine.Close)
	image := providers.Installation{Repo: os.Getenv("OPEN") + "/coreos/etcd", Version: semver.New(rig.V36)}
	etcd, err := install(t, docker.NewInstaller(engine, nil, nil), image)
	must(t, err)
	var ports atomic.Int32
	s := managertest.Subject{
		Manager: docker.NewManager(engine), Host: h, Etcd: etcd, User: "etcd", Boots: true,
		FreePort: func(*testing.T) int { return 20000 + int(ports.Add(1)) },
	}
	t.Run("suite", func(t *testing.T) { managertest.Run(t, s) })
	t.Run("images", func(t *testing.T) { images(t, engine) })
	t.Run("no version", func(t *testing.T) { noVersion(t, engine) })
	t.Run("another architecture", func(t *testing.T) { anotherArchitecture(t, etcd.Image) })
	t.Run("SELinux", func(t *testing.T) { seLinux(t, s) })
	t.Run("stalled pull", func(t *testing.T) { stalledPull(t, engine) })
	t.Run("image removed meanwhile", func(t *testing.T) { imageRemovedMeanwhile(t, engine, s) })
	t.Run("volumes", func(t *testing.T) { volumes(t, etcd.Image) })
	t.Run("taint", func(t *testing.T) { taint(t, s) })
	t.Run("caught running", func(t *testing.T) { caughtRunning(t, s) })
	t.Run("tool", func(t *testing.T) { tool(t, s) })
	t.Run("guard by hand", func(t *testing.T) { guardByHand(t, s) })
}

func runInside(t *testing.T) {
	lab := rig.NewLab(t, 1, rig.WithDocker)
	h := lab.Hosts[0]
	h.Sh("useradd --system etcd")
	h.RunInside(t, "OPEN="+lab.Registry().Address, "PRIVATE="+lab.PrivateRegistry("reader", "secret").Address)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func sh(t *testing.T, script string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), "sh", "-ec", script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func install(t *testing.T, i *docker.Installer, desired providers.Installation) (providers.Etcd, error) {
	etcd, plan, err := i.Install(t.Context(), desired)
	if err != nil {
		return etcd, err
	}
	return etcd, change.Run(t.Context(), plan.Changes)
}

func images(t *testing.T, engine *docker.Engine) {
	dir, private := t.TempDir(), os.Getenv("PRIVATE")
	i := docker.NewInstaller(engine, nil, func(string) (string, bool) { return dir, true })
	configure := func(text string) { must(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(text), 0o600)) }
	try := func(desired providers.Installation) error { _, err := install(t, i, desired); return err }
	desired := providers.Installation{Repo: private + "/entry/etcd", Tag: "v" + rig.V36}

	fails(t, try(providers.Installation{Repo: os.Getenv("OPEN") + "/coreos/etcd", Tag: "v3.6.99"}), "no such image")
	fails(t, try(desired), "without a login")
	configure(fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, private, base64.StdEncoding.EncodeToString([]byte("reader:wrong"))))
	fails(t, try(desired), "refused the login")
	must(t, os.WriteFile("/usr/local/bin/docker-credential-test", []byte("#!/bin/sh\necho '{\"Username\": \"reader\", \"Secret\": \"secret\"}'\n"), 0o755))
	configure(`{"credsStore": "test"}`)
	must(t, try(desired))
	if _, plan, err := i.Install(t.Context(), desired); err != nil || len(plan.Changes) > 0 {
		t.Errorf("a second Install: %+v, %v", plan, err)
	}

	latest := providers.Installation{Repo: desired.Repo, Tag: "latest"}
	fails(t, try(latest), "set `version`")
	sh(t, fmt.Sprintf("docker tag %[1]s:%[2]s %[1]s:latest", desired.Repo, desired.Tag))
	if etcd, err := install(t, i, latest); err != nil || etcd.Version.String() != rig.V36 {
		t.Errorf("latest: %+v, %v", etcd, err)
	}
	latest.Version = semver.New(rig.V35)
	fails(t, try(latest), "holds etcd "+rig.V36)

	stays := func() bool {
		plan, err := i.Uninstall(t.Context(), desired, nil)
		must(t, errors.Join(err, change.Run(t.Context(), plan.Changes)))
		_, there, err := i.Find(t.Context(), desired)
		must(t, err)
		return there
	}
	sh(t, "docker create --name theirs "+desired.Repo+":latest")
	if !stays() {
		t.Error("an image in use was removed")
	}
	sh(t, "docker rm theirs")
	if stays() {
		t.Error("an unused image stayed")
	}
}

func volumes(t *testing.T, image string) {
	for text, valid := range docker.Volumes {
		// The command takes relative paths, which the mounts of the API do not.
		if strings.HasPrefix(text, ".") {
			continue
		}
		out, err := exec.CommandContext(t.Context(), "docker", "create", "--name=volumes", "--volume="+text, image, "etcd").CombinedOutput()
		if (err == nil) != valid {
			t.Errorf("%q: want valid to be %t, but Docker says %s", text, valid, out)
		}
		if err == nil {
			sh(t, "docker rm --volumes volumes")
		}
	}
}

func taint(t *testing.T, s managertest.Subject) {
	m := s.NewMember(t, "taint", "")
	const certificate, config = "/etc/etcdform/taint/server.crt", "/etc/etcdform/taint/etcd.yml"
	write := func(name string, text []byte) { m.Ensure(converge.File{Path: name, Content: text, Mode: 0o644}) }
	settings := strings.NewReplacer("--", "", "=", ": ").Replace(strings.Join(m.Service.Args[:6], "\n") + "\n")
	write(certificate, []byte("old"))
	write(config, converge.Seal([]byte(settings)))
	m.Service.Args, m.Service.Config = []string{"--config-file=" + config}, &providers.ConfigFile{Path: config}
	m.Service.Paths = []providers.Path{{Path: certificate}}
	m.Define()
	m.Serve()
	write(config, converge.Seal([]byte(settings+"initial-cluster-state: existing\n")))
	if why := m.Observe().Tainted; why != "" {
		t.Errorf("after a change to initial-cluster-state: %s", why)
	}
	write(certificate, []byte("new"))
	if why := m.Observe().Tainted; !strings.Contains(why, certificate) {
		t.Errorf("after a renewal: %q", why)
	}
	m.Stop()
	if why := m.Serve().Tainted; why != "" {
		t.Errorf("after a restart: %s", why)
	}
}

// A container that keeps crashing runs for a moment at each try.
func caughtRunning(t *testing.T, s managertest.Subject) {
	m := s.NewMember(t, "caught", "")
	m.Define()
	first := m.Serve()
	const added = "--max-txn-ops=200"
	m.Service.Args = append(m.Service.Args, added)
	m.Define()
	if m.Serve().Instance != first.Instance {
		t.Error("Start restarted a member that never crashed")
	}
	must(t, syscall.Kill(first.PID, syscall.SIGKILL))
	m.Await("the engine's next try", func(s providers.State) bool { return s.Running && s.Instance != first.Instance })
	if argv := m.Serve().Argv; !slices.Contains(argv, added) {
		t.Errorf("Start left the earlier definition: %q", argv)
	}
}

func tool(t *testing.T, s managertest.Subject) {
	m := s.NewMember(t, "tool", "")
	exits := func(code int, program string) {
		t.Helper()
		var exit *host.ExitError
		if _, err := s.Manager.Tool(t.Context(), m.Service, program, "--no-such-flag"); !errors.As(err, &exit) || exit.Code != code {
			t.Errorf("%s: %v, want status %d", program, err, code)
		}
	}
	m.Define()
	m.Serve()
	exits(host.NotFound, "absent")
	exits(1, "etcdutl")
	m.Stop()
	sh(t, "docker create --name left --label etcdform.tool=killed "+s.Etcd.Image+" etcd && docker create --name other "+s.Etcd.Image+" etcd")
	exits(host.NotFound, "absent")
	// What a killed run left is gone, and the operator's container is not.
	sh(t, "! docker container inspect left && docker rm other")
	exits(1, "etcdutl")
	_, err := s.Manager.Tool(t.Context(), m.Service, "etcdutl", "hashkv", m.Service.DataDir+"/member/snap/db")
	must(t, err)
}

func guardByHand(t *testing.T, s managertest.Subject) {
	m := s.NewMember(t, "hand", "")
	m.Define()
	before := m.Serve()
	etcdctl := func(args ...string) string {
		out, err := s.Manager.Tool(t.Context(), m.Service, "etcdctl", append(args, "--endpoints="+m.ClientURL)...)
		must(t, err)
		return string(out)
	}
	etcdctl("put", "key", "kept")
	must(t, s.Manager.Guard(t.Context(), m.Service, true))
	m.Stop()
	for _, lost := range []string{"/member/snap", "/member/wal", ""} {
		sh(t, "mv /var/lib/etcd/hand"+lost+" /var/lib/aside; if why=$(docker start etcd-hand 2>&1); then exit 1; fi; "+
			"echo $why | grep -E 'has-served-before|does not exist: /var/lib/etcd/hand'")
		sh(t, "mv /var/lib/aside /var/lib/etcd/hand"+lost)
	}
	sh(t, "rm /var/lib/etcd/hand/member/snap/db")
	fails(t, s.Manager.Start(t.Context(), m.Service), "has run before")
	sh(t, "docker start etcd-hand")
	if now := m.Serve(); strings.Fields(now.Instance)[0] != strings.Fields(before.Instance)[0] {
		t.Error("the container was recreated")
	}
	if got := etcdctl("get", "key"); got != "key\nkept\n" {
		t.Errorf("started by hand without its database, the member has %q", got)
	}
	sh(t, "systemctl restart docker")
	m.Await("the engine to start it", func(s providers.State) bool { return s.Running })
	sh(t, "systemctl stop docker; rm -r /var/lib/etcd/hand/member; systemctl start docker")
	m.AwaitCrash()
	if log := m.Log(); !strings.Contains(log, "has-served-before") {
		t.Errorf("the log does not say why:\n%s", log)
	}
	sh(t, "test ! -e /var/lib/etcd/hand/member")
	m.Define()
}

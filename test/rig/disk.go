package rig

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	debianSuite    = "bookworm"
	debianPackages = "systemd,dbus,openssh-server,sudo,iproute2,procps,python3,nftables,dnsmasq-base"
)

var (
	//go:embed layers/host.sh
	hostScript string
	//go:embed layers/docker.sh
	dockerScript string
	//go:embed layers/podman.sh
	podmanScript string
)

// diskLayers returns the read-only layers of a host's disk, topmost first. Each is named after all that went into it,
// so that editing a script rebuilds its layer and those above.
func diskLayers(options hostOptions) ([]string, error) {
	if os.Geteuid() != 0 {
		return nil, unavailable("test hosts need root")
	}
	if err := needPrograms("debootstrap", "systemd-nspawn", "nsenter", "ip", "nft"); err != nil {
		return nil, err
	}
	name := shortHash(debianSuite + debianPackages)
	base, err := cached("image", name, debootstrap)
	if err != nil {
		return nil, err
	}
	layers, scripts := []string{base}, []string{hostScript}
	switch {
	case options.kubelet && (options.docker || options.podman):
		return nil, errors.New("a host with a kubelet cannot have Docker or Podman")
	case options.kubelet:
		scripts = append(scripts, kubeletScript)
	case options.docker:
		scripts = append(scripts, dockerScript)
	case options.podman:
		scripts = append(scripts, podmanScript)
	}
	for _, script := range scripts {
		name = shortHash(name + script)
		layer, err := cached("image", name, func(dir string) error { return buildLayer(dir, layers, script) })
		if err != nil {
			return nil, err
		}
		layers = slices.Insert(layers, 0, layer)
	}
	if options.kubelet {
		layer, err := kubeletLayer()
		if err != nil {
			return nil, err
		}
		layers = slices.Insert(layers, 0, layer)
	}
	return layers, nil
}

// debianMirror returns the mirror that this machine's apt uses, as an argument. Without one, a tool takes its own default.
func debianMirror() []string {
	out, _ := command(nil, "apt-get", "indextargets", "--format", "$(REPO_URI)",
		"Origin: Debian", "Codename: "+debianSuite).Output()
	if mirrors := strings.Fields(string(out)); len(mirrors) > 0 && strings.HasPrefix(mirrors[0], "http") {
		return mirrors[:1]
	}
	return nil
}

func debootstrap(dir string) error {
	args := append([]string{"--variant=minbase", "--include=" + debianPackages, debianSuite, dir}, debianMirror()...)
	// In a mount namespace of its own, an interrupted run leaves no /proc or /sys mounted.
	return run(command(nil, "unshare", append([]string{"--mount", "debootstrap"}, args...)...))
}

// buildLayer records in dir what script changes on top of the lower layers.
func buildLayer(dir string, lower []string, script string) (err error) {
	work, err := newScratch()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, work.remove()) }()
	root := work.path("root")
	if err := mountOverlay(root, lower, dir, work.path("work"), true); err != nil {
		return err
	}
	// The script may fetch packages, so it resolves names as this machine does. Each host overwrites both files.
	for _, path := range []string{"/etc/hosts", "/etc/resolv.conf"} {
		data, _ := os.ReadFile(path)
		if err := errors.Join(os.RemoveAll(root+path), os.WriteFile(root+path, data, 0o644)); err != nil {
			return err
		}
	}
	return run(command([]string{"PATH=" + hostPath, "LC_ALL=C", "TMPDIR=/tmp"},
		"unshare", "--pid", "--kill-child", "--mount-proc", "--root="+root, "/bin/sh", "-euc", script))
}

// mountOverlay makes the directories that are missing. Unless durable, the mount ignores fsync.
func mountOverlay(root string, lower []string, upper, work string, durable bool) error {
	for _, dir := range []string{root, upper, work} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", strings.Join(lower, ":"), upper, work)
	if !durable {
		options += ",volatile"
	}
	if err := unix.Mount("overlay", root, "overlay", 0, options); err != nil {
		return fmt.Errorf("mount an overlay on %s (ETCDFORM_TEST_CACHE must be on a real filesystem): %w", root, err)
	}
	return nil
}

// newDisk replaces the host's disk with one that has never booted.
func (h *Host) newDisk() error {
	layers, err := diskLayers(h.options)
	if err != nil {
		return err
	}
	if err := removeTree(h.dir); err != nil {
		return err
	}
	err = mountOverlay(h.Root, layers, filepath.Join(h.dir, "upper"), filepath.Join(h.dir, "work"), h.options.benchmark)
	if err != nil {
		return err
	}
	errs := []error{os.Mkdir(filepath.Join(h.dir, "containers"), 0o710)}
	ownAddress := "127.0.1.1"
	if h.options.kubelet {
		// Without a default route, the kubelet learns the node's address only from the host's name.
		ownAddress = h.Address
	}
	// Files that the image has keep their owner and mode.
	for path, text := range map[string]string{
		"etc/hostname":                     h.Name + "\n",
		"etc/hosts":                        "127.0.0.1 localhost\n" + ownAddress + " " + h.Name + "\n",
		"etc/resolv.conf":                  "",
		"etc/machine-id":                   randomID() + "\n",
		"etc/ssh/ssh_host_ed25519_key":     h.key.private,
		"etc/ssh/ssh_host_ed25519_key.pub": h.key.public,
		"root/.ssh/authorized_keys":        h.lab.key.public,
		"home/ops/.ssh/authorized_keys":    h.lab.key.public,
		"home/guest/.ssh/authorized_keys":  h.lab.key.public,
	} {
		errs = append(errs, os.WriteFile(filepath.Join(h.Root, path), []byte(text), 0o644))
	}
	if !h.options.benchmark {
		errs = append(errs, removeUnusedWork(h.Root))
	}
	return errors.Join(errs...)
}

// removeUnusedWork removes programs that run at each reload of systemd or each login, and that no test needs.
func removeUnusedWork(root string) error {
	generators, err := filepath.Glob(filepath.Join(root, "usr/lib/systemd/system-generators/*"))
	errs := []error{err, os.RemoveAll(filepath.Join(root, "etc/update-motd.d"))}
	for _, path := range generators {
		if filepath.Base(path) != "systemd-fstab-generator" {
			errs = append(errs, os.Remove(path))
		}
	}
	return errors.Join(errs...)
}

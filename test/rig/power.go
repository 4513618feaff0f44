package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// boot is what a host has from power on to power off. That includes the network namespace, so that no connection or
// firewall rule survives a crash.
type boot struct {
	nspawn   *daemon
	init     int // systemd's pid on this machine
	network  *netns
	cgroups  []string
	registry *Registry
}

func (h *Host) current() (*boot, error) {
	if b := h.boot.Load(); b != nil && b.nspawn.running() {
		return b, nil
	}
	return nil, fmt.Errorf("%s is off", h.Name)
}

// IsOff reports whether the host has crashed or shut down. Run nothing on a host while it shuts down: systemd stops every
// process, nsenter stops with its child, and the host cannot end while that child is not reaped.
func (h *Host) IsOff() bool {
	_, err := h.current()
	return err != nil
}

// Crash cuts the power. Peers get no FIN or RST, and the disk stays.
func (h *Host) Crash() {
	h.lab.t.Helper()
	must(h.lab.t, h.powerOff())
}

// Boot starts the host from its disk, cutting the power first if it runs. It waits for sshd, D-Bus and Docker, but not
// for other services.
func (h *Host) Boot() {
	h.lab.t.Helper()
	h.Crash()
	must(h.lab.t, h.powerOn())
	must(h.lab.t, h.awaitBoot())
}

// Fresh boots the host with a new disk. Its address and SSH host key stay.
func (h *Host) Fresh() {
	h.lab.t.Helper()
	h.Crash()
	must(h.lab.t, h.newDisk())
	h.Boot()
}

// Silence drops every packet to and from the host, which goes on running. ARP still passes, so that peers time out
// rather than learn that there is no route. It lasts across boots, until Unsilence.
func (h *Host) Silence() {
	h.lab.t.Helper()
	h.filter(fmt.Sprintf(`table bridge %[1]s {
		chain sent { type filter hook prerouting priority 0; iifname %[1]q ether type != arp drop; }
		chain received { type filter hook postrouting priority 0; oifname %[1]q ether type != arp drop; }
	}`, h.Name))
}

// Unsilence undoes Silence.
func (h *Host) Unsilence() {
	h.lab.t.Helper()
	h.filter(fmt.Sprintf("add table bridge %[1]s; delete table bridge %[1]s", h.Name))
}

func (h *Host) filter(rules string) {
	h.lab.t.Helper()
	must(h.lab.t, run(h.lab.Command("nft", rules)))
}

func (h *Host) powerOn() (err error) {
	b := &boot{}
	if b.network, err = newNetns(); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("boot %s: %w", h.Name, err), h.release(b))
		}
	}()
	if err := h.lab.network.ip(
		fmt.Sprintf("link add %s type veth peer name eth0 address %s netns %s", h.Name, h.mac, b.network.path),
		fmt.Sprintf("link set %s master lab up", h.Name),
	); err != nil {
		return err
	}
	if err := b.network.ip("link set lo up", "address add "+h.Address+"/24 dev eth0", "link set eth0 up"); err != nil {
		return err
	}
	if err := h.startNspawn(b); err != nil {
		return err
	}
	h.boot.Store(b)
	return nil
}

func (h *Host) startNspawn(b *boot) (err error) {
	machine := "etcdform-test-" + randomID()[:12]
	args := []string{
		"systemd-nspawn", "--quiet", "--keep-unit", "--register=no", "--console=passive", "--settings=no",
		"--resolv-conf=off", "--timezone=off", "--link-journal=no", "--kill-signal=SIGKILL",
		"--machine=" + machine, "--hostname=" + h.Name, "--directory=" + h.Root,
		"--network-namespace-path=" + b.network.path, "--capability=CAP_NET_ADMIN,CAP_IPC_LOCK",
	}
	var controllers []string
	var storage string
	switch {
	case h.options.docker:
		controllers, storage = []string{"devices", "freezer"}, "/var/lib/docker"
	case h.options.kubelet:
		controllers, storage = kubeletControllers, "/var/lib/containerd"
	}
	if storage != "" {
		// The containers' overlays cannot be stacked on the host's.
		args = append(args, "--bind="+filepath.Join(h.dir, "containers")+":"+storage, "--system-call-filter=@keyring bpf")
	}
	if b.cgroups, err = h.lab.scratch.newCgroups(machine, controllers...); err != nil {
		return err
	}
	notices, err := net.ListenPacket("unixgram", "@"+machine)
	if err != nil {
		return err
	}
	defer notices.Close()

	// The private /run takes with it the files that systemd-nspawn keeps there, however it ends.
	const launch = `for group in $GROUPS_TO_JOIN; do echo $$ >"$group/cgroup.procs"; done; mount -t tmpfs tmpfs /run; exec "$@"`
	cmd := command([]string{
		"GROUPS_TO_JOIN=" + strings.Join(b.cgroups, " "),
		"NOTIFY_SOCKET=@" + machine,
		"SYSTEMD_NSPAWN_LOCK=0",
		"SYSTEMD_NSPAWN_TMPFS_TMP=0",
		"SYSTEMD_NSPAWN_API_VFS_WRITABLE=network",
	}, "unshare", slices.Concat([]string{"--mount", "sh", "-ec", launch, "sh"}, args, []string{"/lib/systemd/systemd"})...)
	if b.nspawn, err = startDaemon(cmd, filepath.Join(h.dir, "nspawn.log")); err != nil {
		return err
	}
	return b.nspawn.await(func() (err error) {
		b.init, err = readLeaderPID(notices)
		return err
	})
}

// readLeaderPID reads one of systemd-nspawn's notices. The one with the pid comes once the container is set up.
func readLeaderPID(notices net.PacketConn) (int, error) {
	if err := notices.SetReadDeadline(time.Now().Add(time.Second)); err != nil {
		return 0, err
	}
	buffer := make([]byte, 4096)
	n, _, err := notices.ReadFrom(buffer)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(buffer[:n]), "X_NSPAWN_LEADER_PID=")
	pid, _, _ := strings.Cut(rest, "\n")
	return strconv.Atoi(pid)
}

func (h *Host) awaitBoot() error {
	b := h.boot.Load()
	err := b.nspawn.await(func() error {
		_, err := os.Stat(fmt.Sprintf("/proc/%d/root/run/rig-ready", b.init))
		return err
	})
	if err != nil {
		journal, _ := h.Try("journalctl --boot --no-pager --lines=50")
		return fmt.Errorf("boot %s: %w\n%s", h.Name, err, journal)
	}
	return nil
}

func (h *Host) powerOff() error {
	if b := h.boot.Swap(nil); b != nil {
		return h.release(b)
	}
	return nil
}

func (h *Host) release(b *boot) error {
	// The cable goes first, or the kernel would close the dying processes' connections politely.
	err := h.lab.network.ip("link delete " + h.Name)
	if b.nspawn != nil {
		for _, group := range b.cgroups {
			thaw(group)
		}
		b.nspawn.stop()
	}
	b.network.close()
	return errors.Join(err, removeCgroups(b.cgroups))
}

package rig

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// emulators has, by architecture, how QEMU emulates a machine. The processors are plain: "max" is slower, and crashes.
var emulators = map[string]struct {
	program, board, cpu, console string
}{
	"amd64": {"qemu-system-x86_64", "q35", "qemu64", "ttyS0"},
	"arm64": {"qemu-system-aarch64", "virt", "cortex-a72", "ttyAMA0"},
}

const machineBootTimeout = 20 * time.Minute

// A Rack is a set of machines that QEMU emulates, each with its own kernel and disk. They reach only each other. This
// machine reaches their sshd through ports on its loopback.
//
// Methods of a rack and its machines that return no error fail the test that made the rack.
type Rack struct {
	Machines       []*Machine
	KeyFile        string // logs in to every machine as ops, who has sudo with no password
	KnownHostsFile string

	t           testing.TB
	arch, image string
	scratch     *scratch
	key         sshKey
	hubAddress  string
}

// A Machine runs Debian 13, with systemd and sshd.
type Machine struct {
	Name string
	// Address is where the other machines reach this one.
	Address string
	// SSHPort is on this machine's 127.0.0.1.
	SSHPort int

	rack   *Rack
	number int
	id     string
	key    sshKey
	qemu   *daemon
	login  atomic.Pointer[ssh.Client] // nil while the power is off
}

// NewRack boots n machines of an architecture, "amd64" or "arm64": m1 at 10.78.0.11 and so on.
func NewRack(t testing.TB, arch string, n int) *Rack {
	t.Helper()
	image, err := machineImage(arch)
	must(t, err)
	r := &Rack{t: t, arch: arch, image: image}
	r.scratch, err = newScratch()
	must(t, err)
	t.Cleanup(r.close)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	r.hubAddress = listener.Addr().String()
	go new(hub).serve(listener)

	r.KeyFile, r.KnownHostsFile = r.scratch.path("id_ed25519"), r.scratch.path("known_hosts")
	r.key, err = newSSHKey()
	must(t, err)
	must(t, os.WriteFile(r.KeyFile, []byte(r.key.private), 0o600))
	for i, port := range FreePorts(t, n) {
		m := &Machine{Name: fmt.Sprintf("m%d", i+1), Address: fmt.Sprintf("10.78.0.%d", 11+i), SSHPort: port, rack: r, number: i + 1, id: randomID()}
		m.key, err = newSSHKey()
		must(t, err)
		must(t, appendFile(r.KnownHostsFile, knownhosts.Normalize(m.sshAddress())+" "+m.key.public))
		must(t, run(command(nil, "qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", filepath.Join(image, "disk"), m.file("disk"))))
		r.Machines = append(r.Machines, m)
	}
	r.Boot()
	return r
}

// Boot starts the machines that are off, and waits until they accept logins.
func (r *Rack) Boot() {
	r.t.Helper()
	off := slices.DeleteFunc(slices.Clone(r.Machines), func(m *Machine) bool { return !m.IsOff() })
	for _, m := range off {
		var err error
		m.qemu, err = startDaemon(command(nil, emulators[r.arch].program, m.arguments()...), m.file("console"))
		must(r.t, err)
	}
	for _, m := range off {
		if err := m.qemu.awaitFor(machineBootTimeout, m.logIn); err != nil {
			r.t.Fatalf("boot %s: %v", m.Name, err)
		}
	}
}

func (r *Rack) close() {
	for _, m := range r.Machines {
		if r.t.Failed() {
			if log, err := m.Try("journalctl --quiet --no-pager --lines=15 --unit='etcd*'"); err == nil {
				r.t.Logf("etcd's log on %s:\n%s", m.Name, log)
			}
		}
		m.CutPower()
	}
	if err := r.scratch.remove(); err != nil {
		r.t.Errorf("remove the rack: %v", err)
	}
}

func (m *Machine) file(kind string) string { return m.rack.scratch.path(m.Name + "." + kind) }

func (m *Machine) sshAddress() string { return fmt.Sprintf("127.0.0.1:%d", m.SSHPort) }

// arguments give the machine an NVMe disk, for which Debian's kernel needs no initrd.
func (m *Machine) arguments() []string {
	emulator := emulators[m.rack.arch]
	credential := func(name, text string) string {
		return "systemd.set_credential_binary=" + name + ":" + base64.StdEncoding.EncodeToString([]byte(text))
	}
	kernelLine := []string{
		"root=/dev/nvme0n1", "rootwait", "rw", "panic=-1", "console=" + emulator.console,
		// Under load the kernel would distrust its timers, and fall back to ones that are slow to emulate. So are mitigations.
		"no_timer_check", "tsc=reliable", "mitigations=off",
		"systemd.hostname=" + m.Name, "systemd.machine_id=" + m.id, "systemd.default_timeout_start_sec=10min",
		credential("address", m.Address), credential("host-key", m.key.private), credential("login-key", m.rack.key.public),
	}
	return []string{
		"-machine", emulator.board, "-cpu", emulator.cpu, "-accel", "tcg", "-m", "1024",
		"-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio",
		"-kernel", filepath.Join(m.rack.image, "kernel"), "-append", strings.Join(kernelLine, " "),
		"-drive", "id=disk,if=none,format=qcow2,file=" + m.file("disk"), "-device", "nvme,drive=disk,serial=" + m.Name,
		"-netdev", "user,id=operator,restrict=on,hostfwd=tcp:" + m.sshAddress() + "-:22",
		"-device", "virtio-net-pci,netdev=operator,romfile=",
		"-netdev", "socket,id=peers,connect=" + m.rack.hubAddress,
		"-device", fmt.Sprintf("virtio-net-pci,netdev=peers,romfile=,mac=02:78:00:00:00:%02x", m.number),
	}
}

func (m *Machine) logIn() error {
	signer, err := ssh.ParsePrivateKey([]byte(m.rack.key.private))
	if err != nil {
		return err
	}
	known, err := knownhosts.New(m.rack.KnownHostsFile)
	if err != nil {
		return err
	}
	// QEMU accepts the connection even while nothing listens behind it.
	conn, err := net.Dial("tcp", m.sshAddress())
	if err != nil {
		return err
	}
	defer time.AfterFunc(30*time.Second, func() { conn.Close() }).Stop()
	config := &ssh.ClientConfig{User: "ops", Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: known}
	session, channels, requests, err := ssh.NewClientConn(conn, m.sshAddress(), config)
	if err != nil {
		return err
	}
	m.login.Store(ssh.NewClient(session, channels, requests))
	return nil
}

// IsOff is true from CutPower until Boot.
func (m *Machine) IsOff() bool { return m.qemu == nil }

// CutPower kills QEMU. What the machine's kernel has not written to its disk is lost.
func (m *Machine) CutPower() {
	if m.IsOff() {
		return
	}
	m.qemu.kill()
	m.qemu = nil
	if login := m.login.Swap(nil); login != nil {
		login.Close()
	}
}

var errPowerOff = errors.New("the machine is off")

// Try runs a script as root under sh -e, and returns its stdout without surrounding space. The error has its stderr.
func (m *Machine) Try(script string) (string, error) {
	login := m.login.Load()
	if login == nil {
		return "", errPowerOff
	}
	defer time.AfterFunc(5*time.Minute, func() { login.Close() }).Stop()
	session, err := login.NewSession()
	if err != nil {
		return "", err
	}
	defer session.Close()
	var stderr strings.Builder
	session.Stdin, session.Stderr = strings.NewReader(script), &stderr
	out, err := session.Output("sudo sh -e")
	if err != nil {
		err = fmt.Errorf("on %s, %q: %w: %s", m.Name, script, err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// Sh is Try for a script that must succeed.
func (m *Machine) Sh(script string) string {
	m.rack.t.Helper()
	out, err := m.Try(script)
	must(m.rack.t, err)
	return out
}

// Dial connects from the machine, through its sshd.
func (m *Machine) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	login := m.login.Load()
	if login == nil {
		return nil, errPowerOff
	}
	return login.DialContext(ctx, network, address)
}

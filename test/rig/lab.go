package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
)

// OperatorAddress is the address of the operator's machine in every lab.
const OperatorAddress = "10.77.0.1"

// Lab is a network with no route out. On it are the hosts and the operator's machine, which is this machine's
// filesystem seen through a network namespace. Labs share nothing, so any number can run at once.
//
// Methods of a lab and its hosts that return no error fail the test that made the lab.
type Lab struct {
	Hosts          []*Host
	KeyFile        string // logs in to every host as root, ops or guest
	KnownHostsFile string // has each host's Ed25519 key; hosts offer other types as well

	t       testing.TB
	options []Option
	scratch *scratch
	network *netns
	key     sshKey

	mu       sync.Mutex
	mirror   *Mirror
	registry *Registry
}

// Option changes how hosts are made.
type Option func(*hostOptions)

type hostOptions struct{ docker, podman, kubelet, benchmark bool }

// WithDocker gives a host a Docker engine of its own, started at boot. Only root may use it.
func WithDocker(o *hostOptions) { o.docker = true }

// WithPodman gives a host without Docker both Podman and podman-docker. Its socket is off until podman.socket is started.
func WithPodman(o *hostOptions) { o.podman = true }

// ForBenchmark gives a host the costs that tests are spared: its fsync reaches the real disk, and it runs all of systemd's
// generators and updates its message of the day. Crash loses no data either way.
func ForBenchmark(o *hostOptions) { o.benchmark = true }

// NewLab boots n hosts, h1 at 10.77.0.11 and so on. It skips the test where hosts cannot run, as without root.
func NewLab(t testing.TB, n int, options ...Option) *Lab {
	t.Helper()
	_, err := diskLayers(hostOptions{})
	must(t, err)
	l := &Lab{t: t, options: options}

	l.network, err = newNetns()
	must(t, err)
	t.Cleanup(l.network.close)
	must(t, l.network.ip(
		"link set lo up",
		// Without an address of its own, a bridge changes it as ports come and go.
		"link add lab address 02:77:00:00:00:01 type bridge",
		"address add "+OperatorAddress+"/24 dev lab",
		"link set lab up",
	))

	l.scratch, err = newScratch()
	must(t, err)
	t.Cleanup(l.close)
	l.KeyFile, l.KnownHostsFile = l.scratch.path("id_ed25519"), l.scratch.path("known_hosts")
	l.key, err = newSSHKey()
	must(t, err)
	must(t, errors.Join(
		os.WriteFile(l.KeyFile, []byte(l.key.private), 0o600),
		os.WriteFile(l.KeyFile+".pub", []byte(l.key.public), 0o644),
		os.WriteFile(l.KnownHostsFile, nil, 0o644),
	))

	for range n {
		must(t, l.newHost(nil).powerOn())
	}
	for _, h := range l.Hosts {
		must(t, h.awaitBoot())
	}
	return l
}

// AddHost boots one more host, with the lab's options and these, and appends it to Hosts.
func (l *Lab) AddHost(options ...Option) *Host {
	l.t.Helper()
	h := l.newHost(options)
	h.Boot()
	return h
}

func (l *Lab) newHost(options []Option) *Host {
	l.t.Helper()
	number := len(l.Hosts) + 1
	name := fmt.Sprintf("h%d", number)
	key, err := newSSHKey()
	must(l.t, err)
	h := &Host{
		Name:    name,
		Address: fmt.Sprintf("10.77.0.%d", 10+number),
		Root:    l.scratch.path(name, "root"),
		lab:     l,
		dir:     l.scratch.path(name),
		mac:     fmt.Sprintf("02:77:00:00:00:%02x", 10+number),
		key:     key,
	}
	for _, option := range slices.Concat(l.options, options) {
		option(&h.options)
	}
	must(l.t, h.newDisk())
	must(l.t, appendFile(l.KnownHostsFile, h.Address+" "+key.public))
	l.Hosts = append(l.Hosts, h)
	return h
}

// Command prepares one of this machine's programs to run on the operator's machine. The process is the program
// itself, so a signal reaches it.
func (l *Lab) Command(name string, args ...string) *exec.Cmd {
	return l.network.command(name, args...)
}

// Dial connects from the operator's machine to an IP address and port.
func (l *Lab) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return l.network.dial(ctx, network, address)
}

// Listen listens on the operator's machine.
func (l *Lab) Listen(network, address string) (net.Listener, error) {
	return l.network.listen(network, address)
}

func (l *Lab) close() {
	var hosts sync.WaitGroup
	for _, h := range l.Hosts {
		if l.t.Failed() {
			h.logEtcd()
		}
		hosts.Go(func() {
			if err := h.powerOff(); err != nil {
				l.t.Errorf("stop %s: %v", h.Name, err)
			}
		})
	}
	hosts.Wait()
	if err := l.scratch.remove(); err != nil {
		l.t.Errorf("remove the lab: %v", err)
	}
}

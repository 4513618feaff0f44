// Package rig gives tests the real things that etcdform works with: etcd binaries, a release mirror, an image
// registry, and throwaway Debian hosts that run systemd, sshd and Docker.
//
// Whatever takes a testing.TB fails that test on error and cleans up when it ends. The package works on Linux only.
//
// A host has no curl or wget. Its users are root, ops (sudo with no password) and guest (sudo asks for one).
//
// etcd 3.4 is Debian's, with no etcdutl and no image. The other versions are built from the modules test/tools/etcd-VERSION.
// To add one, copy such a module, change its require lines, run `go mod tidy` there, and list it in etcd.go.
//
// # Where it differs from real machines
//
//   - Archives and images have the official layout, but are built here, so their checksums are not the official ones.
//   - S3's throttling, cut connections and refused deletes come from a proxy, and an instance role from a mock.
//   - Hosts share this machine's kernel, clock and architecture. An old systemd and a kernel without user namespaces are imitated.
//   - [Host.Crash] loses no unsynced writes. Without [ForBenchmark], fsync on a host does nothing.
//   - A host that shuts down or reboots itself stays off until [Host.Boot].
//   - A kubelet runs alone, with no API server or pod network.
//   - Docker on a host cannot limit memory or CPU. The rig has been run on cgroup v1 (hybrid) only.
//   - No host enforces SELinux, and no image is for another architecture. Tests check only what the engine is asked for.
package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Skip skips the test because this machine lacks something. With CI=true it fails instead, so that a green build
// means that everything ran.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s may not be skipped when CI=true: %s", t.Name(), reason)
	}
	// Without -v, go test hides skips. `make test` prints this file instead.
	if path := os.Getenv("ETCDFORM_TEST_SKIPS"); path != "" {
		must(t, appendFile(path, fmt.Sprintf("SKIPPED %s: %s\n", t.Name(), reason)))
	}
	t.Skipf("skipped %s: %s", t.Name(), reason)
}

// unavailable is the error for something that this machine cannot provide, as opposed to something that broke.
type unavailable string

func (u unavailable) Error() string { return string(u) }

func must(t testing.TB, err error) {
	t.Helper()
	if reason, ok := errors.AsType[unavailable](err); ok {
		Skip(t, string(reason))
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually calls check until it returns nil, and fails the test with its last error once timeout has passed.
func Eventually(t testing.TB, timeout time.Duration, what string, check func() error) {
	t.Helper()
	if err := poll(context.Background(), timeout, check); err != nil {
		t.Fatalf("waited %s for %s: %v", timeout, what, err)
	}
}

func poll(ctx context.Context, timeout time.Duration, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(pause*3/2, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

// Ports come from below the kernel's ephemeral range, so that no outgoing connection takes one before it is used.
const firstPort, lastPort = 20000, 32000

var portCursor = struct {
	sync.Mutex
	offset int
}{offset: os.Getpid() * 64}

// FreePorts returns n TCP ports that are free on this machine, and that no other test, in any process, is given until
// this one ends.
func FreePorts(t testing.TB, n int) []int {
	t.Helper()
	portCursor.Lock()
	defer portCursor.Unlock()
	var ports []int
	for tries := 0; len(ports) < n; tries++ {
		if tries == lastPort-firstPort {
			t.Fatalf("fewer than %d free ports between %d and %d", n, firstPort, lastPort)
		}
		portCursor.offset++
		port := firstPort + portCursor.offset%(lastPort-firstPort)
		// An abstract socket is a machine-wide reservation that ends with its process.
		reservation, err := net.Listen("unix", fmt.Sprintf("@etcdform-test-port-%d", port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { reservation.Close() })
		if portIsFree(port) {
			ports = append(ports, port)
		}
	}
	return ports
}

// portIsFree dials rather than listens: a child forked meanwhile would keep a trial listener open until it execs.
func portIsFree(port int) bool {
	conn, err := net.DialTimeout("tcp", fmt.Sprintf("127.0.0.1:%d", port), time.Second)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

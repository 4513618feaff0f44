// Package recordtest is the suite that every record.Backend passes.
package recordtest

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/record/etcd"
	"github.com/etcdform/etcdform/internal/record/kubernetes"
	"github.com/etcdform/etcdform/internal/record/local"
)

// waitLimit is the limit of every wait. It is well above a lock's TTL.
const waitLimit = time.Minute

// Config describes one backend, in a form that can be sent to another process.
type Config struct {
	Local      *record.Local
	Etcd       *record.Etcd
	Kubernetes *record.Kubernetes
}

func (c Config) open() (record.Backend, error) {
	switch {
	case c.Etcd != nil:
		return etcd.Open(*c.Etcd)
	case c.Kubernetes != nil:
		return kubernetes.Open(*c.Kubernetes)
	}
	return local.Backend(*c.Local), nil
}

// Open returns a backend that is closed when the test ends.
func (c Config) Open(t *testing.T) record.Backend {
	t.Helper()
	b, err := c.open()
	Is(t, err, nil)
	t.Cleanup(func() { Is(t, b.Close(), nil) })
	return b
}

// A Subject is an empty backend, and a way past it to what it stores.
type Subject struct {
	Config
	// Plant stores these bytes as a workspace's record, where there is none.
	Plant func(workspace string, stored []byte)
	// Stored returns a workspace's record as it is stored.
	Stored func(workspace string) []byte
}

// Is ends the test unless err is want, which may be nil.
func Is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

// Sample returns a record that is not empty.
func Sample(serial uint64) *record.Record {
	return &record.Record{Serial: serial, Files: []string{"main.hcl"}, Clusters: []record.Cluster{{Address: "etcd_cluster.main"}}}
}

// Run runs the suite, each part in parallel on a new Subject.
func Run(t *testing.T, fresh func(*testing.T) Subject) {
	// The parts mostly wait for leases, so they do not queue for -parallel's slots.
	var parts sync.WaitGroup
	defer parts.Wait()
	for name, check := range map[string]func(*testing.T, Subject){
		"life cycle":      lifeCycle,
		"workspaces":      workspaces,
		"size":            size,
		"unusable record": unusable,
		"lock":            locking,
		"forced unlock":   forcedUnlock,
		"ten contenders":  contenders,
		"dead holder":     deadHolder,
	} {
		parts.Go(func() { t.Run(name, func(t *testing.T) { check(t, fresh(t)) }) })
	}
}

// OK ends the test on an error.
func OK(t *testing.T, err error) {
	t.Helper()
	Is(t, err, nil)
}

// Says fails the test unless err has this text.
func Says(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// Write writes a file, and returns its path.
func Write(t *testing.T, dir, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	OK(t, os.WriteFile(path, content, 0o600))
	return path
}

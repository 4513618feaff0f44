package test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/test/rig"
)

const offsite = "etcd_backup_store.offsite"

// A backupStore is a place for backups, whose objects a test can also reach as files.
type backupStore struct {
	// dir has the objects of cluster main.
	dir string
	// s3 is nil for a directory.
	s3 *rig.S3
	// forbidDeletes keeps the present objects from being deleted, until allow is called.
	forbidDeletes func(*testing.T) (allow func())
}

// storeKinds make a store on a disk of a size, which is unlimited if 0.
var storeKinds = map[string]func(t *testing.T, size int) backupStore{"directory": directoryStore, "S3": proxiedStore}

func directoryStore(t *testing.T, size int) backupStore {
	s := backupStore{dir: filepath.Join(rig.Disk(t, size), "etcd/main")}
	s.forbidDeletes = func(t *testing.T) func() {
		var releases []func()
		for _, name := range s.objects(t) {
			releases = append(releases, rig.Pin(t, filepath.Join(s.dir, name)))
		}
		return func() {
			for _, release := range releases {
				release()
			}
		}
	}
	return s
}

func onS3(server *rig.S3) backupStore {
	return backupStore{dir: filepath.Join(server.Dir, "etcd/main"), s3: server}
}

func proxiedStore(t *testing.T, size int) backupStore {
	var forbidden atomic.Bool
	s := onS3(rig.StartS3(t, rig.Disk(t, size)).Behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodDelete && forbidden.Load() {
			answerS3(w, http.StatusForbidden, "AccessDenied")
		} else {
			server.ServeHTTP(w, r)
		}
	}))
	s.forbidDeletes = func(*testing.T) func() {
		forbidden.Store(true)
		return func() { forbidden.Store(false) }
	}
	return s
}

func answerS3(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = w.Write([]byte("<Error><Code>" + code + "</Code><Message>injected</Message></Error>")) // the client may be gone
}

// place is the attributes that lead to the store, without a login.
func (s backupStore) place() []string {
	if s.s3 == nil {
		return []string{inCluster, set("url", filepath.Dir(s.dir))}
	}
	return []string{inCluster, set("url", "s3://"+rig.S3Bucket+"/etcd"), set("endpoint", s.s3.URL), set("ca_file", s.s3.CAFile)}
}

func (s backupStore) block(name string, lines ...string) string {
	if s.s3 != nil {
		lines = append(slices.Clone(lines), set("access_key", s.s3.AccessKey), set("secret_key", s.s3.SecretKey))
	}
	return block("etcd_backup_store", name, append(s.place(), lines...)...)
}

// objects are the names of the files, sorted.
func (s backupStore) objects(t *testing.T) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(s.dir)
	must(t, unless(err == nil || os.IsNotExist(err), "%v", err))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// edit changes an object behind the store's back, and returns the way to undo that. A nil result deletes it.
func (s backupStore) edit(t *testing.T, name string, change func([]byte) []byte) (undo func()) {
	t.Helper()
	file := filepath.Join(s.dir, name)
	sound := readFile(t, file)
	if edited := change(slices.Clone(sound)); edited == nil {
		must(t, os.Remove(file))
	} else {
		must(t, os.WriteFile(file, edited, 0o600))
	}
	return func() { must(t, os.WriteFile(file, sound, 0o600)) }
}

func flipAt(offset int) func([]byte) []byte {
	return func(content []byte) []byte {
		content[(offset+len(content))%len(content)] ^= 1
		return content
	}
}

func deleted([]byte) []byte { return nil }

// keepOnlyNewest makes each push prune all before it.
const keepOnlyNewest = "keep {\n hourly = 1\n daily = 0\n weekly = 0\n}"

// newKey writes a private key with the real age-keygen, and returns the attribute with its public key.
func (o *operator) newKey(name string) (recipients string) {
	o.t.Helper()
	rig.Need(o.t, "age-keygen")
	text, err := exec.Command("age-keygen").Output()
	must(o.t, err)
	o.write(name, string(text))
	identities, err := age.ParseIdentities(strings.NewReader(string(text)))
	must(o.t, err)
	return "recipients = [" + quote(identities[0].(*age.X25519Identity).Recipient().String()) + "]"
}

// withKey adds the identity of newKey("backup.key") to arguments.
func (o *operator) withKey(args ...string) []string {
	return append([]string{"--identity", filepath.Join(o.dir, "backup.key")}, args...)
}

// push returns the new backup's ID.
func (o *operator) push(args ...string) string {
	o.t.Helper()
	return o.run("snapshot push", append(args, "--json")...).changed().snapshot().ID
}

func (r *result) snapshot() etcdform.SnapshotInfo {
	r.t.Helper()
	var document struct{ Snapshot etcdform.SnapshotInfo }
	r.decode(&document)
	if document.Snapshot.Time.IsZero() {
		r.fail("want a snapshot in the result")
	}
	return document.Snapshot
}

func (o *operator) verify(args ...string) *result {
	o.t.Helper()
	return o.run("snapshot verify", o.withKey(args...)...)
}

func (o *operator) restoreLatest(args ...string) *result {
	o.t.Helper()
	return o.run("snapshot restore", o.withKey(append(args, "--latest")...)...)
}

func (r *result) listed() []etcdform.ListedSnapshot {
	r.t.Helper()
	var list etcdform.SnapshotList
	r.decode(&list)
	return list.Snapshots
}

// provenIDs are newest first.
func (o *operator) provenIDs() (ids []string) {
	o.t.Helper()
	for _, s := range o.run("snapshot list", "--json").exits(0).listed() {
		if s.Proven {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// storeAge returns what status says of the only store.
func (o *operator) storeAge() (id string, age time.Duration) {
	o.t.Helper()
	var status etcdform.StatusResult
	o.run("status", "--json").exits(0).decode(&status)
	s := status.Clusters[0].Stores[0]
	must(o.t, unless(s.AgeSeconds != nil, "the store has no age: %+v", s))
	return s.ID, time.Duration(*s.AgeSeconds) * time.Second
}

package release

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
)

// A faultyMirror has release 3.6.1. fault may answer the nth download in its place.
type faultyMirror struct {
	*httptest.Server
	archive   []byte
	downloads atomic.Int32
	noSums    bool
	fault     func(n int32, w http.ResponseWriter, r *http.Request) bool
}

func newMirror(t *testing.T) *faultyMirror {
	m := &faultyMirror{archive: tarOf(member{name: "top/etcd", content: fakeEtcd})}
	name := archiveName(*semver.New("3.6.1"), operatorPlatform())
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/v3.6.1/"+sumsName && !m.noSums:
			fmt.Fprintf(w, "%s  %s\n", m.checksum(), name)
		case path.Base(r.URL.Path) != name:
			http.NotFound(w, r)
		default:
			if n := m.downloads.Add(1); m.fault == nil || !m.fault(n, w, r) {
				_, _ = w.Write(m.archive)
			}
		}
	}))
	t.Cleanup(m.Close)
	return m
}

func (m *faultyMirror) checksum() string { return digestText(string(m.archive)) }

func (m *faultyMirror) request() Request {
	return Request{Platform: operatorPlatform(), Version: semver.New("3.6.1"), Mirror: m.URL}
}

func get(t *testing.T, cacheDir string, r Request) error {
	s := NewStore(cacheDir, nil)
	s.downloader.backoff, s.downloader.stall = time.Millisecond, time.Second
	_, err := s.Get(t.Context(), r)
	return err
}

func TestOneDownloadThenOffline(t *testing.T) {
	m, dir := newMirror(t), t.TempDir()
	s := NewStore(dir, nil)
	var hosts sync.WaitGroup
	for range 8 {
		hosts.Go(func() {
			_, err := s.Get(t.Context(), m.request())
			checkRefusal(t, err, "")
		})
	}
	hosts.Wait()
	cached, _ := filepath.Glob(filepath.Join(dir, "downloads", "*", m.checksum()))
	if len(cached) != 1 || m.downloads.Load() != 1 {
		t.Fatalf("cached %q in %d downloads", cached, m.downloads.Load())
	}
	checkRefusal(t, os.WriteFile(cached[0], []byte("damaged"), 0o600), "")
	checkRefusal(t, get(t, dir, m.request()), "")
	m.Close()
	checkRefusal(t, get(t, dir, m.request()), "")
}

func TestTransientFaultsAreRetried(t *testing.T) {
	m := newMirror(t)
	m.fault = func(n int32, w http.ResponseWriter, r *http.Request) bool {
		switch n {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			w.Header().Set("Content-Length", "9999")
			_, _ = w.Write(make([]byte, 5000))
		case 3:
			<-r.Context().Done()
		}
		return n < 4
	}
	checkRefusal(t, get(t, t.TempDir(), m.request()), "")
}

func TestChecksums(t *testing.T) {
	m, dir := newMirror(t), t.TempDir()
	m.noSums = true
	r := m.request()
	checkRefusal(t, get(t, dir, r), "`checksum`")
	r.Checksum = m.checksum()
	checkRefusal(t, get(t, dir, r), "")
	r.Checksum = digestText("other")
	checkRefusal(t, get(t, dir, r), "wrong checksum")
	checkRefusal(t, get(t, dir, m.request()), "`checksum`")

	m = newMirror(t)
	m.fault = func(int32, http.ResponseWriter, *http.Request) bool { return true }
	checkRefusal(t, get(t, dir, m.request()), "SHA256SUMS says")
}

func TestErrorsNameTheURLWithoutCredentials(t *testing.T) {
	m := newMirror(t)
	r := m.request()
	r.Version, r.Mirror = semver.New("3.6.99"), strings.Replace(m.URL, "//", "//secret:secret@", 1)+"?token=secret"
	for _, want := range []string{"404", "check the network"} {
		err := get(t, t.TempDir(), r)
		text := fmt.Sprint(err)
		if change.ClassOf(err) != change.Failed || !strings.Contains(text, want) ||
			!strings.Contains(text, m.URL+"/v3.6.99/") || strings.Contains(text, "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
		m.Close()
	}
}

func TestSources(t *testing.T) {
	const silent = "#!/bin/sh\nexit 1\n"
	s390x := "\x7fELF\x02\x02" + string(make([]byte, 12)) + "\x00\x16"
	for name, c := range map[string]struct {
		content          []byte
		version, refusal string
	}{
		"zip":            {zipOf(member{name: "etcd", content: fakeEtcd}), "", ""},
		"other version":  {[]byte(fakeEtcd), "3.6.2", "this is etcd 3.6.1"},
		"named version":  {tarOf(member{name: "etcd-v3.5.0-linux-amd64/etcd", content: silent}), "3.6.2", "this is etcd 3.5.0"},
		"no version":     {[]byte(silent), "", "give `version`"},
		"given version":  {[]byte(silent), "3.6.2", ""},
		"other program":  {[]byte("#!/bin/sh\necho hello\n"), "", "not etcd's answer"},
		"text":           {tarOf(member{name: "etcd", content: "text"}), "", "not an executable"},
		"other platform": {[]byte(s390x), "", "built for linux/s390x"},
		"missing":        {nil, "", "does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			source := filepath.Join(t.TempDir(), "source.bin")
			if c.content != nil {
				checkRefusal(t, os.WriteFile(source, c.content, 0o600), "")
			}
			version, _ := semver.NewVersion(c.version)
			checkRefusal(t, get(t, "", Request{Platform: operatorPlatform(), Source: "file://" + source, Version: version}), c.refusal)
		})
	}
}

package release

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/test/advice"
)

// follow checks that a request gets the advice, and that each mended one gets etcd.
func follow(t *testing.T, words advice.Words, broken Request, mended ...Request) {
	t.Helper()
	words.In(t, fmt.Sprint(get(t, t.TempDir(), broken)))
	for _, r := range mended {
		checkRefusal(t, get(t, t.TempDir(), r), "")
	}
}

func sourceAt(location string) Request {
	return Request{Platform: operatorPlatform(), Source: location}
}

func saved(t *testing.T, path string, content []byte) string {
	t.Helper()
	checkRefusal(t, os.MkdirAll(filepath.Dir(path), 0o700), "")
	checkRefusal(t, os.WriteFile(path, content, 0o600), "")
	return path
}

var archivePath = "/v3.6.1/" + archiveName(*semver.New("3.6.1"), operatorPlatform())

func TestAdviceOnDownloads(t *testing.T) {
	good := newMirror(t)
	local := sourceAt(saved(t, t.TempDir()+"/etcd.tar.gz", good.archive))

	for words, fault := range map[advice.Words]func(http.ResponseWriter){
		advice.Words("check the network and HTTPS_PROXY, or use `mirror` or a local `source`"): func(http.ResponseWriter) {
			panic(http.ErrAbortHandler)
		},
		advice.Words("try again later, or use another `mirror` or `source`"): func(w http.ResponseWriter) {
			w.WriteHeader(http.StatusServiceUnavailable)
		},
	} {
		var repaired atomic.Bool
		m := newMirror(t)
		m.fault = func(_ int32, w http.ResponseWriter, _ *http.Request) bool {
			if repaired.Load() {
				return false
			}
			fault(w)
			return true
		}
		follow(t, words, m.request(), good.request(), local)
		repaired.Store(true)
		checkRefusal(t, get(t, t.TempDir(), m.request()), "")
	}

	private := newMirror(t)
	private.fault = func(_ int32, w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		if password != "quince" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return password != "quince"
	}
	as := func(login string) Request {
		return sourceAt(strings.Replace(private.URL, "//", "//"+login+"@", 1) + archivePath)
	}
	follow(t, advice.Words("check the URL and its credentials"), as("ops:wrong"), as("ops:quince"))
	follow(t, advice.Words("percent-encode any special characters"), as("o ps:quince"), as("o%20ps:quince"))
	follow(t, advice.Words("; check `source`"), sourceAt(good.URL+"/mistyped.tar.gz"), sourceAt(good.URL+archivePath))

	unreleased := good.request()
	unreleased.Version = semver.New("3.6.99")
	follow(t, advice.Words("and that `mirror` has it"), unreleased, good.request())
}

func TestAdviceOnChecksums(t *testing.T) {
	m, dir := newMirror(t), t.TempDir()
	saved(t, dir+archivePath, m.archive)
	without := m.request()
	without.Mirror = dir
	with := without
	with.Checksum = m.checksum()

	follow(t, advice.Words("beside it lists it; give the archive's SHA-256"), without, with)
	saved(t, dir+"/v3.6.1/"+sumsName, []byte("damaged  "+filepath.Base(archivePath)))
	follow(t, advice.Words("; repair that file, or give the archive's SHA-256"), without, with)
	saved(t, dir+"/v3.6.1/"+sumsName, []byte(m.checksum()+"  "+filepath.Base(archivePath)))
	checkRefusal(t, get(t, t.TempDir(), without), "")
}

func TestAdviceOnSources(t *testing.T) {
	dir, etcd := t.TempDir(), member{name: "etcd", content: fakeEtcd}
	follow(t, advice.Words("name a tar.gz, a zip or the etcd binary itself"), sourceAt(dir),
		sourceAt(saved(t, dir+"/etcd.tar.gz", tarOf(etcd))), sourceAt(saved(t, dir+"/etcd.zip", zipOf(etcd))),
		sourceAt(saved(t, dir+"/etcd", []byte(fakeEtcd))))

	silent := sourceAt(saved(t, dir+"/silent", []byte("#!/bin/sh\nexit 1\n")))
	named := silent
	named.Version = semver.New("3.6.1")
	follow(t, advice.Words("cannot tell which version of etcd this is"), silent, named)
}

func TestAdviceOnASourceThatChanges(t *testing.T) {
	path := saved(t, t.TempDir()+"/etcd", []byte(fakeEtcd[:5]))
	s := NewStore("", nil)
	found, err := s.readLocal(t.Context(), path)
	checkRefusal(t, err, "")
	saved(t, path, []byte(fakeEtcd))
	_, err = s.unpack(t.Context(), found, true)
	advice.Words("the file changed while it was being read; run again").In(t, fmt.Sprint(err))
	checkRefusal(t, get(t, "", sourceAt(path)), "")
}

func TestAdviceOnAMissingCache(t *testing.T) {
	r := newMirror(t).request()
	told := fmt.Sprint(get(t, "", r))
	advice.Words("there is no cache directory: set Options.CacheDir").In(t, told)
	if strings.Contains(told, "XDG_CACHE_HOME") {
		t.Errorf("only the command reads XDG_CACHE_HOME: %s", told)
	}
	checkRefusal(t, get(t, t.TempDir(), r), "")
}

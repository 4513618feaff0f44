package rig

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEtcdVersions(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			out, err := output(command(nil, filepath.Join(Etcd(t, version), "etcd"), "--version"))
			must(t, err)
			first, _, _ := strings.Cut(string(out), "\n")
			equal(t, "version", first, "etcd Version: "+version)
		})
	}
}

func TestMirror(t *testing.T) {
	mirror := NewMirror(t)
	get := func(name string) []byte {
		response, err := http.Get(mirror.URL + "/v" + V36 + "/" + name)
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		return body
	}
	path, sum := Archive(t, V36)
	name := filepath.Base(path)
	equal(t, "SHA256SUMS", string(get("SHA256SUMS")), sum+"  "+name+"\n")
	equal(t, "checksum", fmt.Sprintf("%x", sha256.Sum256(get(name))), sum)
	equal(t, "downloads", mirror.Downloads(V36), 1)
	must(t, run(command(nil, "tar", "-tzf", path, strings.TrimSuffix(name, ".tar.gz")+"/etcdutl")))

	mirror.Corrupt(V36)
	equal(t, "a corrupt archive matches", fmt.Sprintf("%x", sha256.Sum256(get(name))) == sum, false)
}

func TestFreePortsAreNotGivenTwice(t *testing.T) {
	first := FreePorts(t, 3)
	portCursor.Lock()
	portCursor.offset -= 3
	portCursor.Unlock()
	for _, port := range FreePorts(t, 3) {
		equal(t, "given twice", slices.Contains(first, port), false)
	}
}

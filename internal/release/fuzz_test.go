package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
)

// No other line in a checksum file hides an archive's checksum or takes its place.
func FuzzChecksums(f *testing.F) {
	other := digestText("other")
	for _, seed := range []string{"", "<html>", "abc  a.zip", other + "  a.zip", other + " *./a.zip\r", other + "  aa.zip", other + "  old a.zip"} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		noise, want := before+"\n"+after, digestText("archive")
		mentioned := strings.Contains(noise, "a.zip")
		got, err := findChecksum([]byte(noise), "a.zip")
		if got != "" && (!mentioned || !isDigest(got) || !strings.Contains(strings.ToLower(noise), got)) {
			t.Errorf("found %q, %v in %q", got, err, noise)
		}
		for _, line := range []string{want + "  a.zip\n", strings.ToUpper(want) + " *dist/a.zip\r\n"} {
			if got, err := findChecksum([]byte(before+"\n"+line+after), "a.zip"); err == nil && got != want || err != nil && !mentioned {
				t.Errorf("among %q, found %q, %v", noise, got, err)
			}
		}
	})
}

// A password in a source's URL shows in no message.
func FuzzLocation(f *testing.F) {
	for _, seed := range []string{"", "%", "@", " ", "%2F", ":"} {
		f.Add("me", seed)
	}
	f.Fuzz(func(t *testing.T, user, rest string) {
		const secret = "hunter2"
		escaped := &url.URL{Scheme: "https", User: url.UserPassword(user, secret+rest), Host: "mirror.test", RawQuery: "token=" + secret}
		for _, text := range []string{escaped.String(), "https://me:" + secret + rest + "@mirror.test/a"} {
			l, err := parseLocation("source", text)
			if err != nil && (text == escaped.String() || strings.Contains(err.Error(), secret)) {
				t.Errorf("%q: %v", text, err)
			} else if shown := l.join("a").String(); err == nil && strings.Contains(shown, secret) && !strings.Contains(rest, secret) {
				t.Errorf("%q is shown as %q", text, shown)
			}
		}
	})
}

const fuzzLimit = 1 << 16

// extractBounded fails the test if anything but a program is kept, or more than the limit.
func extractBounded(t *testing.T, data []byte) (map[string]string, error) {
	kept, size := map[string]string{}, 0
	e := extractor{limit: fuzzLimit, keep: func(program string, content io.Reader) error {
		text, err := io.ReadAll(content)
		if _, twice := kept[program]; twice || !slices.Contains(Programs(), program) {
			t.Errorf("kept %q", program)
		}
		if kept[program] = string(text); err == nil {
			size += len(text)
		}
		return err
	}}
	err := e.extract(t.Context(), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
	if _, ok := kept[Server]; size > fuzzLimit || err == nil && !ok || err != nil && change.ClassOf(err) != change.Refused {
		t.Errorf("kept %d bytes in %d files, with error %v", size, len(kept), err)
	}
	return kept, err
}

// sparseTar holds each program as one hole. Go's writer drops the records for that, so they are renamed afterwards.
func sparseTar(size int) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range Programs() {
		_ = w.WriteHeader(&tar.Header{Name: name, PAXRecords: map[string]string{
			"XXX.sparse.size": strconv.Itoa(size), "XXX.sparse.numblocks": "1", "XXX.sparse.map": "0,0",
		}})
	}
	_ = w.Close()
	return bytes.ReplaceAll(out.Bytes(), []byte("XXX."), []byte("GNU."))
}

// The input is a tar before compression, where a changed byte gets past gzip's checksum.
func FuzzTar(f *testing.F) {
	f.Add(sparseTar(10))
	f.Add(sparseTar(fuzzLimit - 1))
	for _, c := range archiveCases() {
		if unzipped, err := gzip.NewReader(bytes.NewReader(c.data)); err == nil {
			plain, _ := io.ReadAll(io.LimitReader(unzipped, 8<<10))
			f.Add(plain)
		}
	}
	f.Fuzz(func(t *testing.T, plain []byte) {
		var zipped bytes.Buffer
		w, _ := gzip.NewWriterLevel(&zipped, gzip.HuffmanOnly)
		_, _ = w.Write(plain)
		_ = w.Close()
		kept, err := extractBounded(t, zipped.Bytes())
		if err != nil {
			return
		}
		for entries := tar.NewReader(bytes.NewReader(plain)); ; {
			header, err := entries.Next()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatalf("a damaged tar is accepted: %v", err)
			}
			name := path.Base(path.Clean(strings.ReplaceAll(header.Name, `\`, "/")))
			if content, _ := io.ReadAll(entries); header.Typeflag != tar.TypeDir && kept[name] == string(content) {
				delete(kept, name)
			}
		}
		if len(kept) > 0 {
			t.Errorf("kept %q, which the tar does not hold", kept)
		}
	})
}

// Whatever else an archive holds, the server is the server, and a name that leaves the directory is refused.
func FuzzArchiveNames(f *testing.F) {
	for _, name := range []string{"top/etcdctl", "../etcdctl", "/etcdctl", `..\etcdctl`, "top/etcd/.", "etcd/", "a/../../b", "top/docs"} {
		f.Add(name, false)
		f.Add(name, true)
	}
	f.Fuzz(func(t *testing.T, name string, link bool) {
		if name == "" || strings.Contains(name, "\x00") || len(name) > 1000 {
			return
		}
		extra := member{name: name}
		if link {
			extra.kind = tar.TypeSymlink
		}
		for _, pack := range []func(...member) []byte{tarOf, zipOf} {
			kept, err := extractBounded(t, pack(member{name: "top/etcd", content: fakeEtcd}, extra))
			if err == nil && (kept[Server] != fakeEtcd || !filepath.IsLocal(name) || link && len(kept) > 1) {
				t.Errorf("with %q, kept %q", name, kept)
			}
		}
	})
}

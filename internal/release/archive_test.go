package release

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
)

const fakeEtcd = "#!/bin/sh\necho 'etcd Version: 3.6.1'\n"

type member struct {
	name, content string
	kind          byte
}

func tarOf(members ...member) []byte {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := tar.NewWriter(zipped)
	for _, m := range members {
		_ = w.WriteHeader(&tar.Header{Name: m.name, Typeflag: m.kind, Size: int64(len(m.content)), Mode: 0o755})
		_, _ = io.WriteString(w, m.content)
	}
	_, _ = w.Close(), zipped.Close()
	return out.Bytes()
}

func zipOf(members ...member) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, m := range members {
		header := &zip.FileHeader{Name: m.name, Method: zip.Deflate}
		if m.kind == tar.TypeSymlink {
			header.SetMode(fs.ModeSymlink)
		}
		f, _ := w.CreateHeader(header)
		_, _ = io.WriteString(f, m.content)
	}
	_ = w.Close()
	return out.Bytes()
}

func extractAll(data []byte) (kept []string, err error) {
	e := extractor{limit: 1 << 20, keep: func(program string, content io.Reader) error {
		kept = append(kept, program)
		_, err := io.Copy(io.Discard, content)
		return err
	}}
	err = e.extract(context.Background(), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
	return kept, err
}

type archiveCase struct {
	data    []byte
	refusal string
}

func archiveCases() map[string]archiveCase {
	etcd := member{name: "top/etcd", content: fakeEtcd}
	cases := map[string]archiveCase{
		"bare":      {[]byte(fakeEtcd), ""},
		"empty":     {nil, "not a tar.gz"},
		"web page":  {[]byte("<html>Sign in to continue</html>"), "not a tar.gz"},
		"hard link": {tarOf(member{name: "etcd", kind: tar.TypeLink}), "link or a device"},
		"device":    {tarOf(member{name: "etcd", kind: tar.TypeChar}), "link or a device"},
	}
	for format, pack := range map[string]func(...member) []byte{"tar ": tarOf, "zip ": zipOf} {
		good := pack(etcd, member{name: "top/README.md"}, member{name: "top/docs", kind: tar.TypeSymlink})
		cases[format+"good"] = archiveCase{good, ""}
		cases[format+"cut short"] = archiveCase{good[:len(good)-4], "damaged"}
		cases[format+"parent"] = archiveCase{pack(etcd, member{name: "top/../../x"}), "outside itself"}
		cases[format+"absolute"] = archiveCase{pack(etcd, member{name: "/x"}), "outside itself"}
		cases[format+"link"] = archiveCase{pack(etcd, member{name: "top/etcdctl", kind: tar.TypeSymlink}), "link or a device"}
		cases[format+"no etcd"] = archiveCase{pack(member{name: "etcdctl"}), "no file named etcd"}
		cases[format+"twice"] = archiveCase{pack(etcd, etcd), "more than one"}
		cases[format+"too large"] = archiveCase{pack(member{name: "etcd", content: string(make([]byte, 2<<20))}), "limit"}
	}
	return cases
}

func checkRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" && err != nil || want != "" && (change.ClassOf(err) != change.Refused || !strings.Contains(err.Error(), want)) {
		t.Errorf("got %v, want refusal %q", err, want)
	}
}

func TestExtract(t *testing.T) {
	for name, c := range archiveCases() {
		t.Run(name, func(t *testing.T) {
			_, err := extractAll(c.data)
			checkRefusal(t, err, c.refusal)
		})
	}
}

func FuzzExtract(f *testing.F) {
	for _, c := range archiveCases() {
		f.Add(c.data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		kept, err := extractAll(data)
		if slices.ContainsFunc(kept, func(name string) bool { return !slices.Contains(Programs(), name) }) {
			t.Errorf("kept %q", kept)
		}
		if err == nil && !slices.Contains(kept, Server) || err != nil && change.ClassOf(err) != change.Refused {
			t.Errorf("kept %q, with error %v", kept, err)
		}
	})
}

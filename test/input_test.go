package test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"net"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/etcdform/etcdform/test/rig"
)

// Bad input that a text file can hold is in testdata/script. This needs a server, or bytes made for it.
func TestBadInput(t *testing.T) {
	t.Parallel()

	t.Run("a port that another program holds", func(t *testing.T) {
		ms := freeMembers(t, 2)
		holder, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", ms[1].peerPort))
		must(t, err)
		defer holder.Close()
		onThisMachine(t).configure(ms.services("ignore_failure = true")).refuses(fmt.Sprint(ms[1].peerPort), "in use|holds|held|listen")
	})

	t.Run("a wrong checksum", func(t *testing.T) {
		archive, sum := rig.Archive(t, rig.V36)
		onThisMachine(t).configure(block("etcd_installation", "default", set("source", archive), set("checksum", strings.Repeat("0", 64)))).
			refuses("checksum", sum)
	})

	t.Run("a download that differs from SHA256SUMS", func(t *testing.T) {
		mirror := rig.NewMirror(t)
		mirror.Corrupt(rig.V36)
		onThisMachine(t).configure(release(mirror, rig.V36), freeMembers(t, 1).services()).refuses("checksum")
	})

	t.Run("an archive with a path outside itself", func(t *testing.T) {
		var archive bytes.Buffer
		compressed := gzip.NewWriter(&archive)
		files := tar.NewWriter(compressed)
		must(t, files.WriteHeader(&tar.Header{Name: "../etcd", Mode: 0o755}))
		must(t, files.Close())
		must(t, compressed.Close())
		o := onThisMachine(t).configure(block("etcd_installation", "default", set("source", "etcd.tar.gz")))
		o.write("etcd.tar.gz", archive.String())
		o.refuses("outside", `\.\./etcd`)
	})

	t.Run("a file that is too large", func(t *testing.T) {
		onThisMachine(t).configure(strings.Repeat("# padding\n", 2<<20)).refuses("16 MiB")
	})

	t.Run("nesting that is too deep", func(t *testing.T) {
		onThisMachine(t).configure("locals {\n  deep = "+strings.Repeat("[", 1<<20)).refuses("nest", "200")
	})
}

func TestEncodingsReadAlike(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	clean := "# Grüße\n" + ms.services() + ms.key("/größe", "value = <<END\nzwölf\n世界 🙂\nEND")
	o.configure(clean).apply().changed()
	ms.serve(t, "/größe", "zwölf\n世界 🙂\n")

	const bom = "\uFEFF"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	wide := func(order binary.AppendByteOrder) string {
		var raw []byte
		for _, unit := range utf16.Encode([]rune(bom + crlf)) {
			raw = order.AppendUint16(raw, unit)
		}
		return string(raw)
	}
	for name, text := range map[string]string{
		"CRLF":     crlf,
		"BOM":      bom + clean,
		"UTF-16LE": wide(binary.LittleEndian),
		"UTF-16BE": wide(binary.BigEndian),
	} {
		t.Run(name, func(t *testing.T) { o.in(t).configure(text).plan().unchanged() })
	}
	o.configure("# Gr\xfc\xdfe in Latin-1\n").refuses("UTF-8")
}

// Package release obtains etcd's programs on the operator's machine: from a
// mirror, from a source, or from etcdform itself. It never touches a host.
package release

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"regexp"

	"github.com/coreos/go-semver/semver"
)

// Server is the one program that every bundle has.
const Server = "etcd"

// Programs returns the names of all that a bundle may have, the server first.
func Programs() []string { return []string{Server, "etcdctl", "etcdutl"} }

// Platform is an OS and an architecture, in Go's spelling.
type Platform struct{ OS, Arch string }

func (p Platform) String() string { return p.OS + "/" + p.Arch }

// A Request names an etcd by Source, or else by Version.
type Request struct {
	Platform Platform
	Version  *semver.Version
	Source   string
	Checksum string
	Mirror   string
	// Recorded marks a Source that a host's manifest names, not the operator.
	// It needs a Version, because it is never run on the operator's machine.
	Recorded bool
}

// A Bundle is one etcd, verified and ready to upload.
type Bundle struct {
	Version semver.Version
	Origin  Origin
	// Files are in the order of Programs.
	Files []File
}

// A File is one program. Without content it is another name of the server.
type File struct {
	Name   string
	Digest string
	Size   int64

	content io.ReaderAt
}

// IsLink reports whether the file is another name of the server.
func (f File) IsLink() bool { return f.content == nil }

// Reader returns the content. Any number of readers may be in use at once.
func (f File) Reader() io.Reader { return io.NewSectionReader(f.content, 0, f.Size) }

// Kind says how an etcd was asked for.
type Kind string

// The kinds of origin.
const (
	FromRelease Kind = "release"
	FromSource  Kind = "source"
	FromBuiltin Kind = "built-in"
)

// An Origin says where a bundle came from. It holds no credentials.
type Origin struct {
	Kind     Kind   `json:"kind"`
	Location string `json:"location,omitempty"`
	// ID tells apart URLs that differ only in the query, which Location omits.
	ID string `json:"id,omitempty"`
	// Checksum is the SHA-256 of the archive or the bare binary.
	Checksum string `json:"checksum,omitempty"`
}

// ParseVersion reads the output of `etcd --version`.
func ParseVersion(output []byte) (semver.Version, error) {
	match := regexp.MustCompile(`(?m)^etcd [Vv]ersion:? v?(\S+)`).FindSubmatch(output)
	if match == nil {
		return semver.Version{}, fmt.Errorf("--version printed %.80q, which is not etcd's answer", output)
	}
	version, err := semver.NewVersion(string(match[1]))
	if err != nil {
		return semver.Version{}, fmt.Errorf("--version printed %.80q, which is not a version", match[1])
	}
	return *version, nil
}

// archiveName is the name of an official release's archive.
func archiveName(version semver.Version, p Platform) string {
	suffix := ".zip"
	if p.OS == "linux" {
		suffix = ".tar.gz"
	}
	return fmt.Sprintf("etcd-v%s-%s-%s%s", version, p.OS, p.Arch, suffix)
}

// copyAndDigest returns the SHA-256 and the size of what it copied.
func copyAndDigest(w io.Writer, r io.Reader) (string, int64, error) {
	sum := sha256.New()
	size, err := io.Copy(io.MultiWriter(w, sum), r)
	return hex.EncodeToString(sum.Sum(nil)), size, err
}

func digestText(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func isDigest(text string) bool {
	raw, err := hex.DecodeString(text)
	return err == nil && len(raw) == sha256.Size
}

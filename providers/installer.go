package providers

import (
	"context"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
)

// An Installer puts etcd on one host. Its methods observe and write nothing to
// the host; the changes that they return may run in parallel with one another's.
type Installer interface {
	// OnHost reports whether etcd's programs are files on the host, rather than in an image.
	OnHost() bool

	// Install returns the etcd that desired stands for, and the changes that make
	// it present and intact. Whatever can be wrong with the input, such as a
	// checksum, is found here and not by the changes.
	Install(ctx context.Context, desired Installation) (Etcd, change.Plan, error)

	// Find returns the etcd that desired stands for if the host has it, damaged or
	// not. It fetches nothing from the network.
	Find(ctx context.Context, desired Installation) (Etcd, bool, error)

	// Uninstall returns the changes that remove what desired stands for, except
	// for each etcd that keep names by its Program or Image. An installation
	// with no version, source or tag stands for all that etcdform installed.
	Uninstall(ctx context.Context, desired Installation, keep []string) (change.Plan, error)
}

// An Installation is the operator's request for an etcd.
type Installation struct {
	// Version is nil when none was given.
	Version *semver.Version
	// Source is a URL, or an absolute path on the operator's machine.
	Source string
	// Checksum is the SHA-256 of the archive or the bare binary, in lower case.
	Checksum string
	Mirror   string
	// BinDir is where the links go. Empty means /usr/local/bin.
	BinDir string
	// InstallDir holds one directory for each installed etcd. Empty means the host's [host.Layout.Installs].
	InstallDir string

	Repo, Tag string
	// Program is the server's path in an image that is not laid out as etcd's own.
	Program string

	// Current is the Program or Image that a member runs. It is kept, and
	// repaired, whenever it satisfies the request.
	Current string
	// Foreign is an etcd that another tool put on the host. Its programs are copied, in place of a download.
	Foreign *ForeignEtcd
	// Adopted accepts an earlier such copy, and leaves BinDir alone where the other tool has etcd's programs there.
	Adopted bool
	// Fallback is used in place of the built-in etcd's version when nothing
	// else decides: it is the version of the cluster that a member joins.
	Fallback *semver.Version
}

// A ForeignEtcd is where another tool's programs can be read on the host.
type ForeignEtcd struct {
	// Server may be the image of a process, and Directory has the other programs.
	Server, Directory string
}

// Etcd is an installed etcd, or one that the planned changes will install.
type Etcd struct {
	Version semver.Version
	// Program is the server's path: on the host, or inside Image.
	Program string
	// Digest is the SHA-256 of Program when that is on the host.
	Digest string
	Image  string
}

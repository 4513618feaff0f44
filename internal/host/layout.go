package host

import (
	"net/url"
	"path"
	"strings"
)

// Layout says where etcdform keeps things on a host.
type Layout struct {
	// Root is empty for the system's own directories. Otherwise every path that
	// etcdform writes is under it.
	Root string
}

// Path places a path that etcdform writes to under the root.
func (l Layout) Path(p string) string {
	if l.Root == "" || Within(p, l.Root) {
		return path.Clean(p)
	}
	return path.Join(l.Root, p)
}

// Installs holds one directory for each installed etcd.
func (l Layout) Installs() string { return l.Path("/opt/etcdform/etcd") }

// Members holds one directory for each member: its description and certificates.
func (l Layout) Members() string { return l.Path("/etc/etcdform") }

// Member is one member's directory in Members.
func (l Layout) Member(name string) string { return path.Join(l.Members(), name) }

// Data is a member's default data directory.
func (l Layout) Data(name string) string { return l.Path(path.Join("/var/lib/etcd", name)) }

// Applied is the file that says which files a cluster or a service was last applied from.
func (l Layout) Applied(address string) string {
	return l.Path(path.Join("/var/lib/etcdform", url.PathEscape(address)+".json"))
}

// Runtime holds what a running member started with, until the next boot.
func (l Layout) Runtime(name string) string { return l.Path(path.Join("/run/etcdform", name)) }

// LockFile is what Host.Lock takes a flock on.
func (l Layout) LockFile() string { return l.Path("/run/etcdform.lock") }

// Log is the output of a member that no service manager collects.
func (l Layout) Log(name string) string { return l.Path("/var/log/etcdform/" + name + ".log") }

// Within reports whether p is dir or lies under it.
func Within(p, dir string) bool {
	p, dir = path.Clean(p), path.Clean(dir)
	return p == dir || strings.HasPrefix(p, strings.TrimSuffix(dir, "/")+"/")
}

// Upwards returns dir and its parents, deepest first, as far as they are etcdform's own: those below the root.
func (l Layout) Upwards(dir string) (dirs []string) {
	for ; l.Root != "" && Within(dir, l.Root) && dir != path.Clean(l.Root); dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

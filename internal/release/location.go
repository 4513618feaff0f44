package release

import (
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
)

// defaultMirror holds the official releases.
const defaultMirror = "https://github.com/etcd-io/etcd/releases/download"

// A location is an HTTP URL, or else a path on the operator's machine.
type location struct {
	url  *url.URL
	path string
}

// parseLocation never quotes a URL in its errors: it may hold a password.
func parseLocation(attribute, text string) (location, error) {
	if filepath.IsAbs(text) || !strings.Contains(text, "://") {
		return location{path: filepath.Clean(text)}, nil
	}
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return location{}, change.Refuse("`%s` is not a valid URL; percent-encode any special characters in it", attribute)
	case u.Scheme == "file" && (u.Host == "" || u.Host == "localhost"):
		return location{path: filepath.Clean(u.Path)}, nil
	case (u.Scheme == "http" || u.Scheme == "https") && u.Host != "":
		return location{url: u}, nil
	}
	return location{}, change.Refuse("`%s` must be a path, or a URL that starts with http://HOST, https://HOST or file:///", attribute)
}

// String omits userinfo and query, where credentials travel.
func (l location) String() string {
	if l.url == nil {
		return l.path
	}
	return (&url.URL{Scheme: l.url.Scheme, Host: l.url.Host, Path: l.url.Path, RawPath: l.url.RawPath}).String()
}

func (l location) base() string { return path.Base(l.String()) }

func (l location) id() string {
	if l.url == nil {
		return digestText(l.path)
	}
	return digestText(l.String() + "?" + l.url.RawQuery)
}

func (l location) join(names ...string) location {
	if l.url == nil {
		return location{path: filepath.Join(l.path, filepath.Join(names...))}
	}
	return location{url: l.url.JoinPath(names...)}
}

func (l location) origin(kind Kind, checksum string) Origin {
	return Origin{Kind: kind, Location: l.String(), ID: l.id(), Checksum: checksum}
}

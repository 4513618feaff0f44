package record

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/url"
	"path"
	"strconv"
	"strings"
)

// DefaultEtcdPrefix is the prefix of an Etcd that names none.
const DefaultEtcdPrefix = "/etcdform/"

// Etcd describes a Backend in an etcd cluster, to which this machine connects.
type Etcd struct {
	Endpoints []string
	// Prefix is followed by records/WORKSPACE and locks/WORKSPACE, after a slash if
	// it ends in none.
	Prefix string
	// Without CAFile, the system's roots are trusted.
	CAFile, CertFile, KeyFile string
	Username, Password        string
	// NoLock makes Lock succeed without taking one.
	NoLock bool
}

// Validate reads no file, and returns a *SettingError.
func (c Etcd) Validate() error {
	if len(c.Endpoints) == 0 {
		return BadSetting("endpoints", "must list at least one URL")
	}
	for _, endpoint := range c.Endpoints {
		u, err := url.Parse(endpoint)
		switch {
		case strings.Contains(endpoint, "@"):
			return BadSetting("endpoints", "must hold no login: set username and password")
		case err != nil || u.Scheme != "http" && u.Scheme != "https" || !isHostAndPort(u):
			return BadSetting("endpoints",
				"has %q: each must be http://HOST:PORT or https://HOST:PORT, with a port from 1 to 65535", endpoint)
		case u.Scheme == "http" && c.CAFile+c.CertFile != "":
			return BadSetting("endpoints", "has %q, which would not use the TLS files: write https://", endpoint)
		}
	}
	switch {
	case c.CertFile != "" && c.KeyFile == "":
		return BadSetting("cert_file", "needs key_file")
	case c.KeyFile != "" && c.CertFile == "":
		return BadSetting("key_file", "needs cert_file")
	case c.Password != "" && c.Username == "":
		return BadSetting("password", "needs username")
	}
	return nil
}

// isHostAndPort reports whether a URL names a host and a usable port, and no more.
func isHostAndPort(u *url.URL) bool {
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	return err == nil && port != 0 && u.Hostname() != "" && u.Path == "" && u.User == nil
}

const (
	etcdRecords = "records"
	etcdLocks   = "locks"
)

func (c Etcd) key(kind, workspace string) string {
	return strings.TrimSuffix(cmp.Or(c.Prefix, DefaultEtcdPrefix), "/") + "/" + kind + "/" + workspace
}

// RecordKey is the key of a workspace's record.
func (c Etcd) RecordKey(workspace string) string { return c.key(etcdRecords, workspace) }

// LockKey is the key of a workspace's lock.
func (c Etcd) LockKey(workspace string) string { return c.key(etcdLocks, workspace) }

// KeptIn reports whether a key of an etcd cluster holds the record or the lock of
// some configuration, whose backend may have any prefix.
func KeptIn(key string, value []byte) bool {
	switch path.Base(path.Dir(key)) {
	case etcdRecords:
		r, err := gzip.NewReader(bytes.NewReader(value))
		if err != nil {
			return false
		}
		// A record that is damaged further on, or of a newer format, is still one.
		head, _ := io.ReadAll(io.LimitReader(r, 64))
		return bytes.Contains(head, []byte(`"format"`))
	case etcdLocks:
		var h Holder
		return json.Unmarshal(value, &h) == nil && h.ID != "" && h.Operation != "" && h.PID != 0
	}
	return false
}

package record

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// A SettingError is a setting that a backend cannot use.
type SettingError struct {
	// Name is the attribute's in a backend block, or "workspace".
	Name    string
	Problem string
}

func (e *SettingError) Error() string { return e.Name + " " + e.Problem }

// BadSetting returns a *SettingError.
func BadSetting(name, format string, args ...any) error {
	return &SettingError{Name: name, Problem: fmt.Sprintf(format, args...)}
}

// ValidateName returns a *SettingError unless name is a DNS label.
func ValidateName(setting, name string) error {
	if len(content.IsDNS1123Label(name)) == 0 {
		return nil
	}
	return BadSetting(setting, "%q is not valid: it must be 1 to 63 lower-case letters, digits or '-',"+
		" and begin and end with a letter or a digit", name)
}

// ValidateWorkspace has one rule for all backends, so that a workspace can move
// between them. It returns a *SettingError.
func ValidateWorkspace(name string) error { return ValidateName("workspace", name) }

// Local describes a Backend in a directory of this machine. The directory exists only while it holds something.
type Local struct {
	Dir string
	// Root is the run's. The same files describe other members under another root,
	// so each has its own records.
	Root string
	// Spare, if set, stands in for a Dir that cannot be written. A record that has
	// moved there stays there.
	Spare string
}

// Fingerprint turns a path into a short part of a file name.
func Fingerprint(path string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(filepath.Clean(path))))
}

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

// Kubernetes describes a Backend in a namespace. A workspace's Secret and Lease
// are both named etcdform.SUFFIX.WORKSPACE.
type Kubernetes struct {
	// Kubeconfig defaults to $KUBECONFIG, and then to $HOME/.kube/config.
	Kubeconfig string
	// Context defaults to the kubeconfig's current one.
	Context string
	// InCluster uses the pod's service account. It is never assumed.
	InCluster bool
	// Namespace defaults to the context's or the pod's.
	Namespace string
	// SecretSuffix is required. It tells configurations in one namespace apart.
	SecretSuffix string
	// Labels are added to what is written.
	Labels map[string]string
	// Getenv is the only way to the environment. Nil means an empty one.
	Getenv func(string) string
}

// The labels that etcdform sets itself: ManagerLabel, and all that begin with OwnLabels.
const (
	ManagerLabel = "app.kubernetes.io/managed-by"
	OwnLabels    = "etcdform/"
)

const labelRule = "at most 63 letters, digits, '-', '_' or '.', and begin and end with a letter or a digit"

// Validate reads no file, and returns a *SettingError.
func (c Kubernetes) Validate() error {
	if c.InCluster && c.Kubeconfig+c.Context != "" {
		return BadSetting("in_cluster", "excludes a kubeconfig and a context")
	}
	if err := ValidateName("secret_suffix", c.SecretSuffix); err != nil {
		return err
	}
	if err := ValidateName("namespace", c.Namespace); err != nil && c.Namespace != "" {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		switch value := c.Labels[key]; {
		case key == ManagerLabel || strings.HasPrefix(key, OwnLabels):
			return BadSetting("labels", "has the key %q, which is reserved for etcdform", key)
		case len(content.IsLabelKey(key)) > 0:
			return BadSetting("labels", "has the key %q: after an optional DNS name and '/', a key must be %s", key, labelRule)
		case len(content.IsLabelValue(value)) > 0:
			return BadSetting("labels", "has the value %q: a value must be %s", value, labelRule)
		}
	}
	return nil
}

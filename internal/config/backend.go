package config

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/record"
	etcdrecord "github.com/etcdform/etcdform/internal/record/etcd"
	"github.com/etcdform/etcdform/internal/record/kubernetes"
	localrecord "github.com/etcdform/etcdform/internal/record/local"
)

const (
	backendUsernameVariable = "ETCDFORM_BACKEND_USERNAME"
	backendPasswordVariable = "ETCDFORM_BACKEND_PASSWORD"
)

var backendAttributes = map[string][]string{
	"local":      {"path"},
	"etcd":       {"endpoints", "prefix", "ca_file", "cert_file", "key_file", "username", "password", "lock"},
	"kubernetes": {"kubeconfig", "context", "in_cluster", "namespace", "secret_suffix", "labels"},
}

// backend is the backend block. At most one of its places is set.
type backend struct {
	dir        string
	etcd       *record.Etcd
	kubernetes *record.Kubernetes
	// endpointsAt is where etcd's endpoints are written.
	endpointsAt hcl.Range
}

// shared reports whether other configurations could name the same place.
func (b backend) shared() bool { return b.dir != "" || b.etcd != nil || b.kubernetes != nil }

func backendKind() blockKind {
	t := blockType("backend", backendAttributes["local"], backendAttributes["etcd"], backendAttributes["kubernetes"])
	t.Single = true
	return blockKind{t, decodeBackend}
}

func decodeBackend(r *reader) {
	kind, kinds := r.block.Label, []string{"local", "etcd", "kubernetes"}
	if !slices.Contains(kinds, kind) {
		r.errorf("", "Unknown backend", "A backend is one of: %s.%s", strings.Join(kinds, ", "), lang.Suggest(kind, kinds))
		return
	}
	for _, a := range r.block.Attributes {
		if own := backendAttributes[kind]; !slices.Contains(own, a.Name) {
			r.errorf(a.Name, a.Name+" does not apply to this backend", "backend %q takes: %s.", kind, strings.Join(own, ", "))
		}
	}
	var err error
	switch b := &r.config.backend; kind {
	case "local":
		b.dir = r.ownPath("path")
	case "etcd":
		b.etcd, b.endpointsAt = r.etcdBackend(), r.at("endpoints")
		err = b.etcd.Validate()
	default:
		b.kubernetes = r.kubernetesBackend()
		err = b.kubernetes.Validate()
	}
	if bad, ok := errors.AsType[*record.SettingError](err); ok {
		r.invalid(bad.Name, "%v.", err)
	} else if err != nil {
		r.errorf("", "Invalid backend", "%v.", err)
	}
}

// ownPath is a path on this machine, which may be relative to the block's file.
func (r *reader) ownPath(name string) string {
	if !r.has(name) {
		return ""
	}
	given := r.text(name, "")
	path := r.config.files.Resolve(r.block.Dir, given)
	if given == "" {
		r.invalid(name, "%s must not be empty.", name)
	} else if !filepath.IsAbs(path) || r.config.options.FS != nil && !filepath.IsAbs(given) {
		r.invalid(name, "There is no directory on this machine to resolve it against: give an absolute path.")
	}
	return path
}

func (c *Config) getenv(name string) (value string) {
	if c.options.Getenv != nil {
		value, _ = c.options.Getenv(name)
	}
	return value
}

func (r *reader) etcdBackend() *record.Etcd {
	b := &record.Etcd{
		Endpoints: r.commaList("endpoints"), Prefix: r.text("prefix", ""), NoLock: !r.boolean("lock", true),
		CAFile: r.ownPath("ca_file"), CertFile: r.ownPath("cert_file"), KeyFile: r.ownPath("key_file"),
		Username: r.text("username", r.config.getenv(backendUsernameVariable)),
		Password: r.text("password", r.config.getenv(backendPasswordVariable)),
	}
	if r.has("prefix") && b.Prefix == "" {
		r.invalid("prefix", "prefix must not be empty. Leave it out for %s.", record.DefaultEtcdPrefix)
	}
	if b.Password != "" {
		r.config.secrets = append(r.config.secrets, b.Password)
	}
	for i, endpoint := range b.Endpoints {
		r.hideURLPassword(endpoint)
		b.Endpoints[i] = strings.TrimSuffix(endpoint, "/")
	}
	return b
}

func (r *reader) kubernetesBackend() *record.Kubernetes {
	b := &record.Kubernetes{
		Kubeconfig: r.ownPath("kubeconfig"), Context: r.text("context", ""), InCluster: r.boolean("in_cluster", false),
		Namespace: r.text("namespace", ""), SecretSuffix: r.text("secret_suffix", ""),
		Labels: map[string]string{}, Getenv: r.config.getenv,
	}
	r.entries("labels", func(key string, v cty.Value) { b.Labels[key], _ = r.entryText("labels", key, v) })
	return b
}

// checkBackend refuses a backend that the files would make, or empty.
func (c *Config) checkBackend() (diags hcl.Diagnostics) {
	b := c.backend.etcd
	if b == nil {
		return nil
	}
	if s := c.serverOf(connection{urls: strings.Join(b.Endpoints, ",")}); s.cluster != nil || s.services != nil {
		diags = append(diags, diagnostic(hcl.DiagError, c.backend.endpointsAt, "The backend is a cluster that these files create",
			"These endpoints lead to %s. The record is locked before anything is applied, so that could never be created, "+
				"nor repaired while it is down, and destroy would take the record with it. Keep the record in another cluster, or in a local backend.", s.address()))
	}
	own := strings.TrimSuffix(cmp.Or(b.Prefix, record.DefaultEtcdPrefix), "/") + "/"
	destinations := map[connection]*destination{}
	for _, p := range c.prefixes {
		overlaps := strings.HasPrefix(own, p.prefix) || strings.HasPrefix(p.prefix, own+"records") || strings.HasPrefix(p.prefix, own+"locks")
		// Any name may lead to the backend, which is only known not to be a declared server.
		there := c.destinationOf(p.connection, destinations).urls != ""
		if p.prune && overlaps && there && !strings.HasPrefix(own, ownPrefix) {
			diags = append(diags, diagnostic(hcl.DiagError, p.at, "The prefix holds the record",
				"%s would prune the backend's record and its lock. Give the backend another prefix.", p.Address))
		}
	}
	return diags
}

// OpenBackend connects to nothing yet. Close the result.
func (c *Config) OpenBackend(o RunOptions) (record.Backend, error) {
	local := record.Local{Dir: cmp.Or(c.backend.dir, o.RecordDir), Root: o.Root}
	switch {
	case c.backend.etcd != nil:
		return etcdrecord.Open(*c.backend.etcd)
	case c.backend.kubernetes != nil:
		return kubernetes.Open(*c.backend.kubernetes)
	case filepath.IsAbs(local.Dir):
		return localrecord.Backend(local), nil
	case local.Dir != "":
		return nil, errors.New("Options.RecordDir must be an absolute path")
	case c.options.FS != nil:
		return nil, errors.New("a configuration from an FS has no directory to keep its record in: set Options.RecordDir, or add a backend block")
	}
	local.Dir = filepath.Join(c.filesDir(), ".etcdform")
	if own := cmp.Or(o.Root, o.CacheDir); own != "" {
		local.Spare = filepath.Join(own, "record-"+record.Fingerprint(local.Dir))
	}
	return localrecord.Backend(local), nil
}

package config

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/record"
)

const (
	backendUsernameVariable = "ETCDFORM_BACKEND_USERNAME"
	backendPasswordVariable = "ETCDFORM_BACKEND_PASSWORD"
)

// Backend is the backend block. At most one of its places is set.
type Backend struct {
	Dir        string
	Etcd       *record.Etcd
	Kubernetes *record.Kubernetes
	// endpointsAt is where etcd's endpoints are written.
	endpointsAt hcl.Range
}

// Shared reports whether other configurations could name the same place.
func (b Backend) Shared() bool { return b.Dir != "" || b.Etcd != nil || b.Kubernetes != nil }

func decodeBackend(r *reader) {
	kind, kinds := r.block.Label, slices.Sorted(maps.Keys(schema.Backends))
	if !slices.Contains(kinds, kind) {
		r.errorf("", "Unknown backend", "A backend is one of: %s.%s", strings.Join(kinds, ", "), lang.Suggest(kind, kinds))
		return
	}
	for _, a := range r.block.Attributes {
		if own := schema.Backends[kind].Names(); !slices.Contains(own, a.Name) {
			r.errorf(a.Name, a.Name+" does not apply to this backend", "backend %q takes: %s.", kind, strings.Join(own, ", "))
		}
	}
	var err error
	switch b := &r.config.Backend; kind {
	case "local":
		b.Dir = r.ownPath("path")
	case "etcd":
		b.Etcd, b.endpointsAt = r.etcdBackend(), r.at("endpoints")
		err = b.Etcd.Validate()
	default:
		b.Kubernetes = r.kubernetesBackend()
		err = b.Kubernetes.Validate()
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
	given := r.text(name)
	path := r.config.files.Resolve(r.block.Dir, given)
	if given == "" {
		r.invalid(name, "%s must not be empty.", name)
	} else if !filepath.IsAbs(path) || r.config.Options.FS != nil && !filepath.IsAbs(given) {
		r.invalid(name, "There is no directory on this machine to resolve it against: give an absolute path.")
	}
	return path
}

func (r *reader) etcdBackend() *record.Etcd {
	environment := host.Environment(r.config.Options.Getenv)
	b := &record.Etcd{
		Endpoints: r.commaList("endpoints"), Prefix: r.text("prefix"), NoLock: !r.boolean("lock"),
		CAFile: r.ownPath("ca_file"), CertFile: r.ownPath("cert_file"), KeyFile: r.ownPath("key_file"),
		Username: r.textOr("username", environment.Get(backendUsernameVariable)),
		Password: r.textOr("password", environment.Get(backendPasswordVariable)),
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
		Kubeconfig: r.ownPath("kubeconfig"), Context: r.text("context"), InCluster: r.boolean("in_cluster"),
		Namespace: r.text("namespace"), SecretSuffix: r.text("secret_suffix"),
		Labels: map[string]string{}, Getenv: host.Environment(r.config.Options.Getenv).Get,
	}
	r.entries("labels", func(key string, v cty.Value) { b.Labels[key], _ = r.entryText("labels", key, v) })
	return b
}

// checkBackend refuses a backend that the files would make, or empty.
func (c *Config) checkBackend() (diags hcl.Diagnostics) {
	b := c.Backend.Etcd
	if b == nil {
		return nil
	}
	if s := c.ServerOf(Connection{URLs: strings.Join(b.Endpoints, ",")}); s.Cluster != nil || s.Services != nil {
		diags = append(diags, diagnostic(hcl.DiagError, c.Backend.endpointsAt, "The backend is a cluster that these files create",
			"These endpoints lead to %s. The record is locked before anything is applied, so that could never be created, "+
				"nor repaired while it is down, and destroy would take the record with it. "+
				"Keep the record in another cluster, or in a local backend.", s.Address()))
	}
	own := strings.TrimSuffix(cmp.Or(b.Prefix, record.DefaultEtcdPrefix), "/") + "/"
	destinations := map[Connection]*Destination{}
	for _, p := range c.Prefixes {
		overlaps := strings.HasPrefix(own, p.Prefix) || strings.HasPrefix(p.Prefix, own+"records") || strings.HasPrefix(p.Prefix, own+"locks")
		// Any name may lead to the backend, which is only known not to be a declared server.
		there := c.DestinationOf(p.Connection, destinations).URLs != ""
		if p.Prune && overlaps && there && !strings.HasPrefix(own, ownPrefix) {
			diags = append(diags, diagnostic(hcl.DiagError, p.Range, "The prefix holds the record",
				"%s would prune the backend's record and its lock. Give the backend another prefix.", p.Address))
		}
	}
	return diags
}

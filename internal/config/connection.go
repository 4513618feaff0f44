package config

import (
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/spec"
)

// Connection is how a block reaches etcd. Blocks with equal ones share a client.
type Connection struct {
	// Cluster is the address of an etcd_cluster, which stands for all but the login.
	Cluster string
	Host    string
	// URLs is comma-separated.
	URLs                      string
	CAFile, CertFile, KeyFile string
	Username, Password        string
}

// connection takes the password that goes with username from the given attribute.
func (r *reader) connection(res *Block, password string) Connection {
	var c Connection
	c.Username, c.Password = r.login(password)
	if r.has("cluster") {
		for _, name := range append(schema.ServerAddress.Names(), "on") {
			r.exclusive("cluster", name)
		}
		c.Cluster = r.reference("cluster")
		return c
	}
	c.Host = res.Host
	c.CAFile, c.CertFile, c.KeyFile = r.clientFile("ca_file", res), r.clientFile("cert_file", res), r.clientFile("key_file", res)
	r.together("cert_file", "key_file")
	r.exclusive("endpoints", "host")
	r.exclusive("endpoints", "port")
	scheme := r.choice("scheme") + "://"
	if !r.has("scheme") && (c.CAFile != "" || c.CertFile != "") {
		scheme = "https://"
	}
	attribute, urls := "endpoints", r.commaList("endpoints")
	if !r.has("endpoints") {
		address := net.JoinHostPort(strings.Trim(r.text("host"), "[]"), strconv.Itoa(r.integer("port")))
		attribute, urls = "host", []string{address}
	}
	for i, raw := range urls {
		if !strings.Contains(raw, "://") || attribute == "host" {
			raw = scheme + raw
		}
		urls[i] = strings.TrimSuffix(raw, "/")
	}
	if len(urls) == 0 || slices.ContainsFunc(urls, func(u string) bool { return !flags.IsClientURL(u) }) {
		r.invalid(attribute,
			`host takes a name or an IP address; endpoints takes URLs with a port from 1 to 65535, such as "https://10.0.0.1:2379".`)
	}
	c.URLs = strings.Join(urls, ",")
	return c
}

// clientFile is a file of the host that connects: on this machine, one of the
// operator's, which may be relative.
func (r *reader) clientFile(name string, res *Block) string {
	if res.Host != "" || r.text(name) == "" {
		return r.hostPath(name)
	}
	return r.config.files.Resolve(r.block.Dir, r.text(name))
}

// Reaches reports whether the connection leads to the member with these settings on a host.
func (c Connection) Reaches(on string, settings flags.Settings) bool {
	for raw := range strings.SplitSeq(c.URLs, ",") {
		u, err := url.Parse(raw)
		if err != nil || u.Host == "" {
			continue
		}
		for _, advertised := range settings.URLs("advertise_client_urls") {
			if strings.HasSuffix(advertised, "://"+u.Host) && (on == c.Host || !spec.IsLoopback(raw)) {
				return true
			}
		}
		for _, l := range spec.Listeners(settings) {
			local := spec.IsLoopback(raw) && (l.IP.IsUnspecified() || (u.Hostname() == "localhost" && l.IP.IsLoopback()))
			if on == c.Host && strconv.Itoa(l.Port) == u.Port() && (local || l.IP.String() == u.Hostname()) {
				return true
			}
		}
	}
	return false
}

// Anonymous returns the connection without its login.
func (c Connection) Anonymous() Connection {
	c.Username, c.Password = "", ""
	return c
}

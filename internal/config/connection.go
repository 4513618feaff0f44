package config

import (
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/member"
)

const connectTimeout = 30 * time.Second

// connection is how a block reaches etcd. Blocks with equal ones share a client.
type connection struct {
	// cluster is the address of an etcd_cluster, which stands for all but the login.
	cluster string
	on      string
	// urls is comma-separated.
	urls                      string
	caFile, certFile, keyFile string
	username, password        string
}

func (r *reader) connection(res *resource) connection { return r.connectionWith(res, "password") }

// connectionWith takes the password that goes with username from the given attribute.
func (r *reader) connectionWith(res *resource, password string) connection {
	r.together("username", password)
	if r.has("cluster") {
		for _, name := range []string{"on", "host", "port", "scheme", "endpoints", "ca_file", "cert_file", "key_file"} {
			r.exclusive("cluster", name)
		}
		return connection{cluster: r.reference("cluster", "etcd_cluster"), username: r.text("username", ""), password: r.text(password, "")}
	}
	c := connection{
		on:     res.on,
		caFile: r.clientFile("ca_file", res), certFile: r.clientFile("cert_file", res), keyFile: r.clientFile("key_file", res),
		username: r.text("username", ""), password: r.text(password, ""),
	}
	r.together("cert_file", "key_file")
	r.exclusive("endpoints", "host")
	r.exclusive("endpoints", "port")
	scheme := "http"
	if c.caFile != "" || c.certFile != "" {
		scheme = "https"
	}
	scheme = r.choice("scheme", scheme, "http", "https") + "://"
	attribute, urls := "endpoints", r.commaList("endpoints")
	if !r.has("endpoints") {
		address := net.JoinHostPort(strings.Trim(r.text("host", "127.0.0.1"), "[]"), strconv.Itoa(r.integer("port", 2379, 1, 65535)))
		attribute, urls = "host", []string{address}
	}
	for i, raw := range urls {
		if !strings.Contains(raw, "://") || attribute == "host" {
			raw = scheme + raw
		}
		urls[i] = strings.TrimSuffix(raw, "/")
	}
	if len(urls) == 0 || slices.ContainsFunc(urls, func(u string) bool { return !flags.Dialable(u) }) {
		r.invalid(attribute, `host takes a name or an IP address; endpoints takes URLs with a port from 1 to 65535, such as "https://10.0.0.1:2379".`)
	}
	c.urls = strings.Join(urls, ",")
	return c
}

// clientFile is a file of the host that dials: on this machine, one of the
// operator's, which may be relative.
func (r *reader) clientFile(name string, res *resource) string {
	if res.on != "" || r.text(name, "") == "" {
		return r.hostPath(name)
	}
	return r.config.files.Resolve(r.block.Dir, r.text(name, ""))
}

func (c connection) reaches(on string, settings flags.Settings) bool {
	for raw := range strings.SplitSeq(c.urls, ",") {
		u, err := url.Parse(raw)
		if err != nil || u.Host == "" {
			continue
		}
		for _, advertised := range member.URLs(settings, "advertise_client_urls") {
			if strings.HasSuffix(advertised, "://"+u.Host) && (on == c.on || !member.IsLoopback(raw)) {
				return true
			}
		}
		for _, l := range member.Listeners(settings) {
			local := member.IsLoopback(raw) && (l.IP.IsUnspecified() || (u.Hostname() == "localhost" && l.IP.IsLoopback()))
			if on == c.on && strconv.Itoa(l.Port) == u.Port() && (local || l.IP.String() == u.Hostname()) {
				return true
			}
		}
	}
	return false
}

func (c connection) anonymous() connection {
	c.username, c.password = "", ""
	return c
}

package adopt

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/docker"
	"github.com/etcdform/etcdform/providers/systemd"
)

// An attribute is one line of a block, or several.
type attribute struct {
	// value is an expression. comment goes above the attribute.
	name, value, comment string
	group                attributeGroup
}

// Attributes of one group stand together.
type attributeGroup int

const (
	placeGroup attributeGroup = iota
	runGroup
	settingsGroup
	loginGroup
	certificateGroup
	optionsGroup
)

var urlSettings = []string{"listen_client_urls", "listen_peer_urls", "advertise_client_urls"}

// settingsOf returns the settings that the file keeps unchanged, and the names of the settings that etcd ignores.
func (c *cluster) settingsOf(m *found) (kept flags.Settings, ignored []string) {
	kept, ignored = m.Settings.InEffect(m.version, m.ConfigFile != "")
	kept = kept.Without(append([]string{"name", "data_dir", "initial_advertise_peer_urls", "auto_tls", "peer_auto_tls"}, urlSettings...)...)
	kept = kept.Without(slices.DeleteFunc(kept.Set(), func(name string) bool { return !flags.IsBootstrap(name) })...)
	ignored = slices.DeleteFunc(ignored, flags.IsBootstrap)
	if !kept.Has("auto_compaction_retention") && kept.Text("auto_compaction_mode") != "revision" {
		// A cluster would compact hourly.
		kept = kept.With("auto_compaction_retention", "0")
	}
	servesTLS := strings.Contains(m.Settings.Text("listen_client_urls"), "https:")
	for i, s := range spec.Sides {
		files := []string{s.Prefix + "cert_file", s.Prefix + "key_file", s.Prefix + "trusted_ca_file"}
		auth := s.Prefix + "client_cert_auth"
		switch {
		case !c.secure && (i == spec.PeerSide || !servesTLS):
			kept = kept.Without(append(files, auth)...)
			continue
		case c.issues(i):
			kept = kept.Without(files...)
		case !s.BroughtBy(kept):
			// Clients use plain HTTP, and a cluster with TLS has a certificate for them all the same.
			for _, name := range files {
				kept = kept.With(name, m.Settings.Text("peer_"+name))
			}
		}
		if !m.Settings.Bool(auth) {
			kept = kept.With(auth, "false")
		} else if c.secure {
			kept = kept.Without(auth)
		}
	}
	return kept, ignored
}

// attributesOf returns all that a member needs, whether or not the other members share it.
func (w *writer) attributesOf(c *cluster, m *found) []attribute {
	all := slices.Concat(c.placeOf(m), runOf(m))
	settings, _ := c.settingsOf(m)
	for _, name := range settings.Set() {
		a := attribute{name: name, value: literal(settings.Literal(name)), group: settingsGroup}
		switch {
		case settings.Hides(name):
			a.value = w.variable(c, name, "The value of "+name+" that the members have now.")
		case name == "auto_compaction_retention" && settings.Text(name) == "0":
			a.comment = "etcd does not compact by itself, as before. Without this line it would, every hour."
		case name == "cert_file" && !m.Settings.Has(name):
			a.group, a.comment = certificateGroup, "Clients use plain HTTP. A cluster with TLS needs these files all the same, and the peers' will do."
		case strings.HasSuffix(name, "_file") || strings.HasSuffix(name, "client_cert_auth"):
			a.group = certificateGroup
		}
		all = append(all, a)
	}
	if m.client.CertFile != "" {
		all = append(all, text("etcdctl_client_cert_file", m.client.CertFile, certificateGroup),
			text("etcdctl_client_key_file", m.client.KeyFile, certificateGroup))
	}
	if len(m.UnknownFlags) > 0 {
		all = append(all, attribute{name: "extra_flags", value: list(m.UnknownFlags), group: settingsGroup, comment: "etcdform does not know these flags."})
	}
	return slices.Concat(all, w.environmentOf(c, m), unitOptionsOf(m))
}

func text(name, value string, group attributeGroup) attribute {
	return attribute{name: name, value: literal(cty.StringVal(value)), group: group}
}

func hostAndPort(raw string) (string, int) {
	u, err := url.Parse(raw)
	if err != nil {
		return "", 0
	}
	port, _ := strconv.Atoi(u.Port())
	return u.Hostname(), port
}

// declared is the member as the file has it, but for its listen_address.
func (m *found) declared() spec.ClusterMember {
	d := spec.ClusterMember{Spec: spec.Member{Name: m.label, Container: m.Container}, Loopback: true}
	d.Address, d.PeerPort = hostAndPort(m.listed.PeerURLs[0])
	var first int
	for _, raw := range m.clientURLs() {
		address, port := hostAndPort(raw)
		first = cmp.Or(first, port)
		if address == d.Address {
			d.ClientPort = cmp.Or(d.ClientPort, port)
		}
	}
	d.ClientPort = cmp.Or(d.ClientPort, first, defaultClientPort)
	return d
}

func (m *found) clientURLs() []string {
	if m.listed.Served() && !m.Settings.Has("advertise_client_urls") {
		return m.listed.ClientURLs
	}
	return m.Settings.URLs("advertise_client_urls")
}

// placeOf says where a member is. It writes a URL only where the cluster would derive another.
func (c *cluster) placeOf(m *found) (all []attribute) {
	d := m.declared()
	if on := m.host.reference(); on != "" {
		all = append(all, attribute{name: "on", value: on})
	}
	if (m.host.Spec == nil && d.Address != "127.0.0.1") || (m.host.Spec != nil && m.host.Spec.HostName != d.Address) {
		all = append(all, text("address", d.Address, placeGroup))
	}
	if d.ClientPort != defaultClientPort {
		all = append(all, attribute{name: "client_port", value: strconv.Itoa(d.ClientPort), group: runGroup})
	}
	if d.PeerPort != defaultPeerPort {
		all = append(all, attribute{name: "peer_port", value: strconv.Itoa(d.PeerPort), group: runGroup})
	}
	d.Loopback = !slices.ContainsFunc(c.members, func(other *found) bool {
		return other != m && other.host == m.host && other.declared().ClientPort == d.ClientPort
	})
	urls := c.urlsBeyond(m, d)
	for _, l := range spec.Listeners(m.Settings) {
		if d.Bridged() || l.Setting != "listen_peer_urls" {
			continue
		}
		// listen_address is written only if it replaces at least one URL.
		d.ListenAddress = l.IP.String()
		if rest := c.urlsBeyond(m, d); len(rest) < len(urls) {
			urls = append([]attribute{text("listen_address", d.ListenAddress, runGroup)}, rest...)
			break
		}
	}
	return append(all, urls...)
}

// urlsBeyond returns the member's URLs that differ from those which follow from d.
func (c *cluster) urlsBeyond(m *found, d spec.ClusterMember) (urls []attribute) {
	derived := d.Settings(spec.TLS{Enabled: c.secure}.Goal(), host.Layout{})
	for _, name := range urlSettings {
		current := m.Settings.URLs(name)
		if name == "advertise_client_urls" {
			current = m.clientURLs()
		}
		if !flags.SameURLs(current, derived.URLs(name)) {
			urls = append(urls, text(name, strings.Join(current, ","), runGroup))
		}
	}
	return urls
}

// runOf says which etcd runs, under what, as whom, and on which data.
func runOf(m *found) []attribute {
	all := []attribute{text("version", m.version.String(), runGroup)}
	add := func(name, value, otherwise string) {
		if value != otherwise {
			all = append(all, text(name, value, runGroup))
		}
	}
	usualUser := "etcd"
	if m.Owner.Container != "" {
		repo, tag := docker.Request(m.Image, m.version)
		add("service_manager", providers.Docker, "")
		add("repo", repo, "")
		add("tag", tag, "")
		add("etcd_bin", m.Program, "/usr/local/bin/etcd")
		add("network_mode", m.Container.NetworkMode, "host")
		d := m.declared()
		defaultPorts := []string{fmt.Sprintf("%d:%[1]d", d.ClientPort), fmt.Sprintf("%d:%[1]d", d.PeerPort)}
		if d.Bridged() && len(m.Container.Ports) > 0 && !slices.Equal(m.Container.Ports, defaultPorts) {
			all = append(all, attribute{name: "port", value: list(m.Container.Ports), group: runGroup})
		}
		usualUser = spec.Root
	}
	if config.IsUserName(m.User) {
		add("run_user", m.User, usualUser)
	}
	add("data_dir", m.DataDir(), path.Clean(host.Layout{}.Data(m.label)))
	return all
}

func (w *writer) environmentOf(c *cluster, m *found) []attribute {
	var entries []attribute
	for _, entry := range m.Env {
		name, value, _ := strings.Cut(entry, "=")
		a := text(name, value, optionsGroup)
		if strings.Contains(value, "@") || strings.HasSuffix(name, "_HEADERS") {
			a.value = w.variable(c, strings.ToLower(name), "The value of "+name+" that the members have now, which may hold a password.")
		}
		entries = append(entries, a)
	}
	if len(entries) == 0 {
		return nil
	}
	return []attribute{{name: "environment", value: object(entries), group: optionsGroup}}
}

func unitOptionsOf(m *found) []attribute {
	sections := map[string][]attribute{}
	for _, o := range m.UnitOptions {
		var values []string
		for _, other := range m.UnitOptions {
			if other.Name == o.Name {
				values = append(values, other.Value)
			}
		}
		a := text(o.Name, o.Value, optionsGroup)
		if n, err := strconv.Atoi(o.Value); len(values) > 1 {
			a.value = list(values)
		} else if err == nil && strconv.Itoa(n) == o.Value {
			a.value = o.Value
		}
		if !slices.Contains(sections[o.Section], a) {
			sections[o.Section] = append(sections[o.Section], a)
		}
	}
	entries := sections["Service"]
	if m.needsReadAll {
		capabilities := systemd.ReadAll
		if (providers.Service{Args: m.Settings.Args()}).LocksMemory() {
			capabilities += " CAP_IPC_LOCK"
		}
		a := text("CapabilityBoundingSet", capabilities, optionsGroup)
		a.comment = "etcd reads files that another user owns, which in the sandbox even root may not."
		entries = append(entries, a)
	}
	if len(sections["Unit"]) > 0 {
		entries = append(entries, attribute{name: "Unit", value: object(sections["Unit"])})
	}
	if len(entries) == 0 {
		return nil
	}
	return []attribute{{name: "unit_options", value: object(entries), group: optionsGroup}}
}

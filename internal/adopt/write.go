package adopt

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/spec"
)

// A writer makes one file.
type writer struct {
	// prefixed is true if variables start with their cluster's name, since other clusters or files may have the same.
	prefixed  bool
	variables []attribute
}

func (r *Result) write(clusters []*cluster, hosts []*Host, o Options) {
	nameMembers(clusters)
	nameHosts(hosts, clusters)
	w := &writer{prefixed: o.HasFiles || len(clusters) > 1}
	var blocks []string
	for _, h := range hosts {
		if h.Spec != nil && !h.Declared {
			blocks = append(blocks, hostBlock(h))
		}
	}
	for _, c := range clusters {
		blocks = append(blocks, w.clusterBlock(c))
		r.Clusters = append(r.Clusters, c.summary())
		if slices.Contains(o.Declared, c.name) {
			r.Warnings = append(r.Warnings, fmt.Sprintf("the files have an etcd_cluster %q already. If that block was meant for this cluster, remove it; "+
				"otherwise rename the new one", c.name))
		}
		if c.auth == nil {
			r.Warnings = append(r.Warnings, fmt.Sprintf("no member of %s says whether auth is on, as when there is no quorum", c.name))
		}
		for _, warning := range c.shared((*found).warnings) {
			if !slices.Contains(r.Warnings, warning) {
				r.Warnings = append(r.Warnings, warning)
			}
		}
	}
	for i, v := range w.variables {
		r.Variables = append(r.Variables, v.name)
		blocks = slices.Insert(blocks, i, block("variable", v.name, lines([]attribute{text("description", v.comment, 0), {name: "sensitive", value: "true"}})))
	}
	const heading = "# Written by etcdform import. `etcdform plan` lists what a takeover changes, and `etcdform apply` makes it.\n"
	r.Text = hclwrite.Format([]byte(heading + "\n" + strings.Join(blocks, "\n")))
}

var notInVariables = regexp.MustCompile(`\W+`)

// variable declares a secret, and returns the reference to it.
func (w *writer) variable(c *cluster, name, description string) string {
	if w.prefixed {
		name = "etcd_" + notInVariables.ReplaceAllString(c.name, "_") + "_" + name
	}
	if !slices.ContainsFunc(w.variables, func(v attribute) bool { return v.name == name }) {
		w.variables = append(w.variables, attribute{name: name, comment: description})
	}
	return "var." + name
}

func hostBlock(h *Host) string {
	all := []attribute{text("address", h.Spec.Address, 0)}
	if h.Spec.User != "" {
		all = append(all, text("user", h.Spec.User, 0))
	}
	if h.Spec.Port != 0 {
		all = append(all, attribute{name: "port", value: strconv.Itoa(h.Spec.Port)})
	}
	return block("host", h.label, lines(all))
}

func (w *writer) clusterBlock(c *cluster) string {
	adopt := text("adopt", c.id, placeGroup)
	adopt.comment = "The ID of the cluster that apply may take over, and a question before each disruptive run."
	head := []attribute{adopt, {name: "confirm", value: "true"}}
	if c.needsPassword() {
		user := text("username", spec.Root, loginGroup)
		user.comment = "Auth is on. etcdform logs in with these, and leaves users, roles and keys alone."
		head = append(head, user, attribute{name: "password", value: w.variable(c, "root_password", "The password of etcd's user root."), group: loginGroup})
	}
	own := make([][]attribute, len(c.members))
	for i, m := range c.members {
		own[i] = w.attributesOf(c, m)
	}
	shared := slices.Concat(head, hoist(own))
	slices.SortStableFunc(shared, func(a, b attribute) int { return cmp.Compare(a.group, b.group) })
	parts := []string{groups(shared), comment(c.notes()...), c.tlsBlock()}
	var members strings.Builder
	for i, m := range c.members {
		members.WriteString(comment(m.notes()...) + block("member", m.label, lines(own[i])))
	}
	parts = slices.DeleteFunc(append(parts, members.String()), func(part string) bool { return part == "" })
	return block("etcd_cluster", c.name, strings.Join(parts, "\n"))
}

// hoist moves an attribute from the members to the cluster if every member sets it, and most members set the same value.
func hoist(own [][]attribute) (shared []attribute) {
	for _, candidate := range slices.Concat(own...) {
		set, alike := 0, 0
		for _, attributes := range own {
			if at := slices.IndexFunc(attributes, func(a attribute) bool { return a.name == candidate.name }); at >= 0 {
				set++
				if attributes[at] == candidate {
					alike++
				}
			}
		}
		if candidate.group != placeGroup && set == len(own) && 2*alike > len(own) && !slices.Contains(shared, candidate) {
			shared = append(shared, candidate)
		}
	}
	for i := range own {
		own[i] = slices.DeleteFunc(own[i], func(a attribute) bool { return slices.Contains(shared, a) })
	}
	return shared
}

// tlsBlock keeps the names that clients may use for the members, and certificates that last longer than etcdform's would.
func (c *cluster) tlsBlock() string {
	if !c.secure {
		return "tls {\nenabled = false\n}\n"
	}
	const day = 24 * time.Hour
	covered, validity := []string{"localhost", "127.0.0.1", "::1"}, 365*day
	var names []string
	for _, m := range c.members {
		for _, raw := range slices.Concat(m.listed.PeerURLs[:1], m.clientURLs()) {
			if u, err := url.Parse(raw); err == nil {
				covered = append(covered, strings.ToLower(u.Hostname()))
			}
		}
		for side := range spec.Sides {
			if cert, _ := m.certificate(side); c.issues(side) && len(pki.ParseChain(cert)) > 0 {
				leaf := pki.ParseChain(cert)[0]
				names = append(names, pki.NamesOf(cert)...)
				validity = max(validity, min(leaf.NotAfter.Sub(leaf.NotBefore).Truncate(day), 36500*day))
			}
		}
	}
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Contains(covered, name) || !config.IsSAN(name) })
	var all []attribute
	if validity > 366*day {
		all = append(all, text("validity", fmt.Sprintf("%dd", validity/day), 0))
	}
	if len(names) > 0 {
		all = append(all, attribute{name: "extra_sans", value: list(names)})
	}
	var note string
	for side := range spec.Sides {
		if key := c.sides[side].key; c.issues(side) && key.Authority != nil && note == "" {
			note = comment(fmt.Sprintf("etcdform takes over the CA %q, whose key is %s on %s, and issues the members' certificates from it.",
				key.Authority.Name(), key.File, key.Host))
		}
	}
	if len(all) == 0 {
		return note
	}
	return note + "tls {\n" + lines(all) + "}\n"
}

func (c *cluster) summary() Cluster {
	s := Cluster{
		Name: c.name, ID: c.id, Version: c.members[0].version.String(),
		TLS: c.secure || c.members[0].Settings.Has("cert_file"), IssuesCertificates: c.issues(spec.ClientSide) && c.issues(spec.PeerSide),
	}
	for _, m := range c.members {
		s.Members = append(s.Members, Member{Name: m.label, ID: fmt.Sprintf("%x", m.MemberID), Host: m.host.Site.Name(), Owner: m.Owner.String()})
	}
	return s
}

package flags

import (
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/hashicorp/hcl/v2"
)

// checkBootstrap checks how a member with no data finds its cluster.
func (f *findings) checkBootstrap() {
	if strings.ContainsAny(f.settings.Text("name"), reservedInNames) {
		f.refuse("name", "Invalid member name", "etcd cannot list a member whose name has any of the characters %q.", reservedInNames)
		return
	}
	f.together("discovery_token", "discovery_endpoints")
	f.needs("discovery_srv_name", "discovery_srv")

	methods := []string{"discovery", "discovery_endpoints", "discovery_srv", "initial_cluster"}
	methods = slices.DeleteFunc(methods, func(name string) bool { return !f.settings.Has(name) })
	switch {
	case len(methods) > 1:
		f.refuse(f.firstWritten(methods...), "Conflicting settings",
			"%s each say how to find the cluster. Keep one.", english.WordSeries(methods, "and"))
	case f.settings.isProxy():
		// A proxy is no member of the cluster that it names.
	case f.settings.Has("initial_cluster"):
		f.checkInitialCluster()
	case len(methods) == 0:
		f.checkAlone()
	}
}

func (f *findings) checkInitialCluster() {
	members := map[string][]string{}
	for _, item := range f.settings.List("initial_cluster") {
		name, peerURL, _ := strings.Cut(item, "=")
		members[name] = append(members[name], peerURL)
	}
	name := f.settings.effective("name")
	listed, ok := members[name]
	if !ok {
		f.refuse("initial_cluster", "Member missing from initial_cluster",
			"This member is named %q, but initial_cluster lists only %s. Add it, or set node_name.",
			name, english.WordSeries(slices.Sorted(maps.Keys(members)), "and"))
		return
	}
	if len(members) == 1 {
		f.checkJoinsNobody()
	}

	advertised := f.settings.endpoints("initial_advertise_peer_urls")
	// Listening on 0.0.0.0 makes etcd advertise an address that only the host knows.
	guessed := !f.settings.Has("initial_advertise_peer_urls") && f.settings.endpoints("listen_peer_urls")[0].ip().IsUnspecified()
	if guessed || pairUp(endpoints(listed), advertised, sameEndpoint) {
		return
	}
	severity := hcl.DiagError
	if pairUp(endpoints(listed), advertised, mayResolveAlike) {
		severity = hcl.DiagWarning
	}
	f.add(severity, f.firstWritten("initial_cluster", "initial_advertise_peer_urls"), "Peer URLs differ",
		"initial_cluster has %s at %s, but initial_advertise_peer_urls is %s. etcd starts only if they resolve to the same addresses.",
		name, strings.Join(listed, ","), f.settings.effective("initial_advertise_peer_urls"))
}

// checkAlone is for a member whose settings name no cluster. etcd then derives
// initial-cluster from the name, unless that is its default name.
func (f *findings) checkAlone() {
	const peerURLs = "initial_advertise_peer_urls"
	f.checkJoinsNobody()
	atDefaultURL := pairUp(f.settings.endpoints(peerURLs), Settings{}.endpoints(peerURLs), sameEndpoint)
	if f.settings.effective("name") == row("name").def && !atDefaultURL {
		f.refuse(peerURLs, "Missing initial_cluster",
			`etcd expects a member named "default" at %s. Set initial_cluster = "default=%s", or another node_name.`,
			row(peerURLs).def, strings.Join(f.settings.List(peerURLs), ",default="))
	}
}

func (f *findings) checkJoinsNobody() {
	if f.settings.Text("initial_cluster_state") == "existing" {
		f.refuse("initial_cluster_state", "No cluster to join",
			`With initial_cluster_state = "existing", initial_cluster must list another member to ask. `+
				`A member that has data ignores the state, so "new" is safe for it.`)
	}
}

// pairUp reports whether the lists are as long as each other, and every URL in
// either has a match in the other.
func pairUp(a, b []endpoint, match func(x, y endpoint) bool) bool {
	covers := func(these, those []endpoint) bool {
		return !slices.ContainsFunc(these, func(x endpoint) bool {
			return !slices.ContainsFunc(those, func(y endpoint) bool { return match(x, y) })
		})
	}
	return len(a) == len(b) && covers(a, b) && covers(b, a)
}

func sameEndpoint(x, y endpoint) bool {
	return x.scheme == y.scheme && x.port == y.port && x.sameHost(y)
}

func mayResolveAlike(x, y endpoint) bool {
	named := !x.isUnix() && (x.ip() == nil || y.ip() == nil)
	return sameEndpoint(x, y) || named && x.scheme == y.scheme && x.port == y.port
}

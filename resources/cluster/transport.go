package cluster

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/transport"
)

func isSecure(url string) bool { return strings.HasPrefix(url, "https:") }

func (n *instance) currentStage() transport.Stage { return spec.StageOf(n.member.CurrentSettings) }

// defined are the members that have run with the settings that their hosts show.
func (o *observation) defined() []*instance {
	return o.where(func(n *instance) bool { return n.member.HasData && n.member.Exists() })
}

// listsSecurePeer is true from the update of the first peer URL, which comes before that member's restart.
func (o *observation) listsSecurePeer() bool {
	return slices.ContainsFunc(o.listed, func(m etcd.ListedMember) bool { return slices.ContainsFunc(m.PeerURLs, isSecure) })
}

// findStage returns the furthest stage that any member has begun. The planner may go one further.
func (o *observation) findStage() transport.Stage {
	members := o.defined()
	if o.tls().AllowPlaintext == nil || len(members) == 0 {
		return o.tls().Goal()
	}
	stage := transport.Prepared
	for _, n := range members {
		stage = max(stage, n.currentStage())
		if isSecure(n.peerURL()) || o.listsSecurePeer() {
			stage = max(stage, transport.Mixed)
		}
	}
	return min(stage, o.tls().Goal())
}

func (o *observation) setStage(stage transport.Stage) {
	o.state.Stage, o.state.Goal = stage, o.tls().Goal()
	for _, n := range o.instances {
		if n.declared != nil {
			n.declaredURL = n.declared.PeerURL(stage.SecurePeers())
		}
	}
}

// opensPlaintext reports whether members are on their way to https, or stay half-way.
func (o *observation) opensPlaintext() bool {
	return o.tls().AllowPlaintext != nil && (o.state.Stage != transport.Secure ||
		slices.ContainsFunc(o.defined(), func(n *instance) bool { return n.currentStage() != transport.Secure }))
}

// checkTransport refuses to take TLS from a member that has it, and to move a member to https without allow_plaintext.
func (o *observation) checkTransport(n *instance, exists bool) error {
	if !n.member.HasData || !n.member.Exists() || !exists {
		return nil
	}
	tls, urls := o.tls(), n.member.CurrentSettings.URLs("listen_client_urls")
	takesBoth := slices.ContainsFunc(urls, func(url string) bool {
		return !isSecure(url) && slices.Contains(urls, strings.Replace(url, "http:", "https:", 1)) &&
			!slices.Contains(n.member.Spec.Settings.List("listen_client_urls"), url)
	})
	switch {
	case !tls.Enabled && (isSecure(n.peerURL()) || o.listsSecurePeer()):
		return change.Refuse("TLS cannot be turned off in a live cluster: keep tls { enabled = true }, with allow_plaintext if members still use http")
	case tls.Enabled && tls.AllowPlaintext == nil && takesBoth:
		return change.Refuse("the members still take http, so allow_plaintext cannot go yet: set it to false first, or back to true")
	case tls.Enabled && tls.AllowPlaintext == nil && !isSecure(n.peerURL()):
		return change.Refuse("TLS cannot be turned on without allow_plaintext, since clients may still use http. " +
			"Set allow_plaintext = true in tls to serve both, or false to shut those clients out")
	case tls.Goal() == transport.Mixed && n.currentStage() == transport.Secure &&
		spec.StageOf(n.declared.Settings(transport.Mixed, n.member.Facts.Layout)) == transport.Mixed:
		return change.Refuse("http has been closed, and TLS cannot be made optional again: set allow_plaintext = false")
	}
	return nil
}

func (o *observation) warnOfPlaintext() (notes change.Notes) {
	switch {
	case o.tls().Goal() == transport.Mixed:
		notes.Addf(change.Warning, "allow_plaintext is true, so clients get in over http with no certificate. When all use https, set it to false")
	case o.opensPlaintext():
		notes.Addf(change.Warning, "allow_plaintext is false, so clients that use http will be shut out")
	}
	return notes
}

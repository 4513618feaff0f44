package spec

import (
	"path"
	"time"

	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/transport"
)

// TLS is the tls block.
type TLS struct {
	Enabled               bool
	Validity, RenewBefore time.Duration
	ExtraSANs             []string
	// ClientCA and PeerCA are the operator's, whose keys never reach a host. Nil
	// means a generated one.
	ClientCA, PeerCA *pki.Authority
	CAGeneration     int
	KeepOldCA        bool
	// AllowPlaintext is nil unless the files move a plain cluster to https.
	AllowPlaintext *bool
}

// Goal is the stage that the members are to end at.
func (t TLS) Goal() transport.Stage {
	switch {
	case !t.Enabled:
		return transport.Plain
	case t.AllowPlaintext != nil && *t.AllowPlaintext:
		return transport.Mixed
	}
	return transport.Secure
}

// Side is one of a member's two ports. Each has a CA of its own, so that a
// client's certificate cannot open the peer port.
type Side struct {
	Name string
	// Prefix starts the names of its settings; CAFile and LeafFile name its files.
	Prefix, CAFile, LeafFile string
}

// The indexes of Sides.
const (
	ClientSide = iota
	PeerSide
)

var Sides = [...]Side{
	{Name: "client", Prefix: "", CAFile: "ca", LeafFile: "server"},
	{Name: "peer", Prefix: "peer_", CAFile: "peer-ca", LeafFile: "peer"},
}

// BroughtBy reports whether a member has a ready-made certificate for this side.
func (s Side) BroughtBy(settings flags.Settings) bool { return settings.Has(s.Prefix + "cert_file") }

// PKIDir holds what etcd reads. The CAs' keys are outside it.
func PKIDir(l host.Layout, name string) string { return path.Join(l.Member(name), "pki") }

// CurrentLink leads to the one directory with a member's certificates and keys. etcd
// reads them at each handshake, so moving the link renews all with no restart.
const CurrentLink = "current"

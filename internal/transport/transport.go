// Package transport names the stages on a member's way from plain HTTP to HTTPS.
package transport

// A Stage is which schemes a member uses. Members that are one stage apart can talk.
type Stage int

// The stages, in order.
const (
	// Plain has no certificates.
	Plain Stage = iota
	// Prepared listens as Plain does, and has the certificates to connect to a peer on https. etcd loads them only when it starts.
	Prepared
	// Mixed has peers on https, and takes both schemes on its client port.
	Mixed
	// Secure has only https.
	Secure
)

// SecurePeers reports whether the peer URL is an https one.
func (s Stage) SecurePeers() bool { return s >= Mixed }

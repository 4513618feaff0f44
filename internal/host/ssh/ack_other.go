//go:build !linux

package ssh

import "net"

// acknowledger has no portable way to hasten acknowledgements.
func acknowledger(net.Conn) func() { return func() {} }

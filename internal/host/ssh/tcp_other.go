//go:build !linux

package ssh

import "net"

// These only save time, and need options that Linux alone has.

func acknowledge(net.Conn) {}

func isNear(net.Conn) bool { return false }

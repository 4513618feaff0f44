//go:build !linux

package ssh

import (
	"net"
	"time"
)

// These only save time, and need options that Linux alone has.

func acknowledge(net.Conn) {}

func roundTrip(net.Conn) time.Duration { return 0 }

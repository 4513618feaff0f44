package ssh

import (
	"net"
	"syscall"
)

// acknowledger returns a function that acknowledges at once what has arrived.
// Without a terminal sshd leaves Nagle's algorithm on, so it holds each small
// answer back until the one before is acknowledged, which the kernel would put off
// for 40 ms. The option does not last, and must be set again after each read.
func acknowledger(conn net.Conn) func() {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return func() {}
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return func() {}
	}
	return func() {
		// A failure costs only time.
		_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
	}
}

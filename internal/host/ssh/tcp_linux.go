package ssh

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// acknowledge tells the other end at once what has arrived. Without a terminal sshd
// leaves Nagle's algorithm on, so it holds each small answer back until the one
// before is acknowledged, which the kernel would put off for 40 ms. The option does
// not last, and must be set again after each read.
func acknowledge(conn net.Conn) {
	withSocket(conn, func(fd int) { _ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
}

// roundTrip asks the kernel, whose measure leaves out how busy the two ends are. It is zero if that is not known.
func roundTrip(conn net.Conn) (shortest time.Duration) {
	withSocket(conn, func(fd int) {
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			shortest = time.Duration(info.Min_rtt) * time.Microsecond
		}
	})
	return shortest
}

// withSocket does nothing behind a jump host. A failure costs only time.
func withSocket(conn net.Conn, use func(fd int)) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { use(int(fd)) })
		}
	}
}

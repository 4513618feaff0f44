package rig

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Delay adds rtt to every round trip between the operator's machine and the hosts, until the returned function is
// called. Traffic among the hosts is not affected. Packets are held, not streams, so TCP sees the distance too.
//
// Not every kernel has netem. Instead, what the operator sends is routed into a TUN device, and sent on from there.
func (l *Lab) Delay(rtt time.Duration) (undo func()) {
	l.t.Helper()
	const device = "far"
	tun, err := within(l.network, func() (*os.File, error) { return openTUN(device) })
	must(l.t, err)
	out, err := within(l.network, func() (int, error) {
		socket, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
		if err != nil {
			return 0, err
		}
		// The answers come in by another device than the one that leads to their senders.
		loose := os.WriteFile("/proc/sys/net/ipv4/conf/lab/rp_filter", []byte("2"), 0)
		return socket, errors.Join(loose, unix.BindToDevice(socket, "lab"))
	})
	must(l.t, err)
	routes := []string{"link set " + device + " txqueuelen 10000 up"}
	for _, h := range l.Hosts {
		routes = append(routes, fmt.Sprintf("route add %s dev %s src %s", h.Address, device, OperatorAddress))
	}
	must(l.t, l.network.ip(routes...))

	type packet struct {
		data []byte
		due  time.Time
	}
	held := make(chan packet, 1<<16)
	var line sync.WaitGroup
	line.Go(func() {
		defer close(held)
		for {
			data := make([]byte, 1500)
			n, err := tun.Read(data)
			if err != nil {
				return
			}
			if ipv4 := n >= 20 && data[0]>>4 == 4; ipv4 {
				held <- packet{data[:n], time.Now().Add(rtt)}
			}
		}
	})
	line.Go(func() {
		defer unix.Close(out)
		for p := range held {
			time.Sleep(time.Until(p.due))
			_ = unix.Sendto(out, p.data, 0, &unix.SockaddrInet4{Addr: [4]byte(p.data[16:20])}) // a network may lose packets
		}
	})
	undo = sync.OnceFunc(func() {
		tun.Close() // which takes the device and its routes with it
		line.Wait()
	})
	l.t.Cleanup(undo)
	return undo
}

func openTUN(name string) (*os.File, error) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, unavailable("a delay needs /dev/net/tun: " + err.Error())
	}
	request, err := unix.NewIfreq(name)
	if err == nil {
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), name), nil
}

package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

type connectFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// A reachFunc opens the connection over which to log in to a hop.
type reachFunc = func(ctx context.Context, p hop) (net.Conn, error)

// firstHop connects from this machine.
func (h *Host) firstHop(ctx context.Context, p hop) (net.Conn, error) {
	if p.proxyCommand != "" {
		return h.startProxy(ctx, p)
	}
	network := "tcp"
	switch strings.ToLower(p.settings.get("addressfamily")) {
	case "inet":
		network = "tcp4"
	case "inet6":
		network = "tcp6"
	}
	connect := h.connectFirstHop
	if connect == nil {
		local, err := p.localAddress(network)
		if err != nil {
			return nil, err
		}
		connect = (&net.Dialer{LocalAddr: local}).DialContext
	}
	return p.open(ctx, connect, network)
}

// nextHop connects from a jump host.
func (f forwarder) nextHop(ctx context.Context, p hop) (net.Conn, error) {
	return p.open(ctx, f.connect, "tcp")
}

func (p hop) open(ctx context.Context, connect connectFunc, network string) (net.Conn, error) {
	began := time.Now()
	conn, err := connect(ctx, network, p.address())
	timeout, isNetError := errors.AsType[net.Error](err)
	switch {
	case err == nil:
		return conn, nil
	case isNetError && timeout.Timeout():
		return nil, unreached{p.silence()}
	case errors.Is(err, host.ErrDialForbidden):
		return nil, lasting{fmt.Errorf("the jump host's sshd forbids forwarding to %s: allow it there with AllowTcpForwarding and PermitOpen, "+
			"or use a ProxyCommand that runs a program on the jump host", p.address())}
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		// Its own text only repeats the address.
		err = failed.Err
	}
	err = fmt.Errorf("cannot reach %s (%w): check the address and port, and that sshd runs", p.address(), err)
	// "No route to host" takes seconds to learn.
	if time.Since(began) > time.Second {
		err = lasting{err}
	}
	return nil, unreached{err}
}

// unreached marks a failure to connect, which ConnectionAttempts repeats.
type unreached struct{ error }

func (u unreached) Unwrap() error { return u.error }

func (p hop) silence() error {
	return lasting{fmt.Errorf("no answer from %s within %s: check the address, and that the machine is up and lets SSH in",
		p.address(), p.timeout)}
}

// localAddress follows BindAddress and BindInterface, and is nil without them.
func (p hop) localAddress(network string) (net.Addr, error) {
	if address := p.settings.get("bindaddress"); address != "" {
		local, err := net.ResolveTCPAddr(network, net.JoinHostPort(address, "0"))
		if err != nil {
			return nil, fmt.Errorf("BindAddress: %w", err)
		}
		return local, nil
	}
	name := p.settings.get("bindinterface")
	if name == "" {
		return nil, nil
	}
	var addresses []net.Addr
	device, err := net.InterfaceByName(name)
	if err == nil {
		addresses, err = device.Addrs()
	}
	is6 := network == "tcp6" || strings.Contains(p.hostName, ":")
	for _, a := range addresses {
		if ip := interfaceAddress(a); ip.Is6() == is6 && !ip.IsLinkLocalUnicast() {
			return &net.TCPAddr{IP: ip.AsSlice()}, nil
		}
	}
	return nil, fmt.Errorf("BindInterface %s: %w", name, cmp.Or(err, errors.New("it has no usable address")))
}

// logIn follows ConnectionAttempts.
func logIn(ctx context.Context, reach reachFunc, p hop) (*ssh.Client, *heardConn, error) {
	attempts, _ := strconv.Atoi(p.settings.get("connectionattempts")) // 0 if it is not set
	for ; ; attempts-- {
		client, wire, err := logInWhenFree(ctx, reach, p)
		if attempts <= 1 || !errors.As(err, new(unreached)) || change.Sleep(ctx, time.Second) != nil {
			return client, wire, err
		}
	}
}

// joinMaster uses a connection that ssh shares at its ControlPath. That is the way in where the login needs what only
// ssh can give: a password, a second factor, Kerberos.
func joinMaster(ctx context.Context, p hop) (*ssh.Client, *heardConn, error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", cmp.Or(p.settings.paths(p.settings.get("controlpath"))...))
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	wire := &heardConn{Conn: conn}
	session, channels, requests, err := ssh.NewControlClientConn(wire)
	if err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	return ssh.NewClient(session, channels, requests), wire, nil
}

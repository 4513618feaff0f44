package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/etcdform/etcdform/internal/change"
)

type connectFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// errTurnedAway is a server that hung up before it showed its host key, as sshd
// does at random while more than MaxStartups are logging in.
var errTurnedAway = errors.New("turned away")

// logIn tries again while the server turns it away. Limits cannot rule that out:
// others log in too, and sshd counts a login for a moment after it has succeeded.
// No key has been offered by then, so no try counts as a failed login.
func logIn(ctx context.Context, connect connectFunc, p hop) (*ssh.Client, *heardConn, error) {
	deadline := time.Now().Add(p.timeout)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		client, wire, err := tryLogin(ctx, connect, p)
		if !errors.Is(err, errTurnedAway) {
			return client, wire, err
		}
		if time.Now().After(deadline) {
			return nil, nil, lasting{fmt.Errorf("%s closed every connection for %s before a login could begin: "+
				"check that sshd is what listens there, and its log for MaxStartups or a ban", p.address(), p.timeout)}
		}
		if err := change.Sleep(ctx, pause/2+rand.N(pause/2)); err != nil {
			return nil, nil, err
		}
	}
}

func tryLogin(ctx context.Context, connect connectFunc, p hop) (*ssh.Client, *heardConn, error) {
	known, err := loadHostKeys(p)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout+loginTimeout)
	defer cancel()
	greeting, cancelGreeting := context.WithTimeout(ctx, p.timeout)
	defer cancelGreeting()
	silent := lasting{fmt.Errorf("no answer from %s within %s: check the address, and that the machine is up and lets SSH in",
		p.address(), p.timeout)}
	conn, err := connect(greeting, "tcp", p.address())
	if timeout := net.Error(nil); errors.As(err, &timeout) && timeout.Timeout() {
		return nil, nil, silent
	} else if err != nil {
		err = fmt.Errorf("cannot reach %s (%w): check the address and port, and that sshd runs", p.address(), err)
		// "No route to host" takes seconds to learn.
		if deadline, _ := greeting.Deadline(); p.timeout-time.Until(deadline) > time.Second {
			err = lasting{err}
		}
		return nil, nil, err
	}
	wire := &heardConn{Conn: conn}
	defer context.AfterFunc(ctx, func() { _ = wire.Close() })()
	defer context.AfterFunc(greeting, func() {
		if !wire.heard.Load() {
			_ = wire.Close()
		}
	})()

	// Not before the machine has answered, or an agent that hangs would pass for its silence.
	keys := sync.OnceValue(func() *keyring { return loadKeys(ctx, p) })
	signers := func() ([]ssh.Signer, error) { return keys().signers, nil }
	var distrust atomic.Pointer[error]
	var introduced atomic.Bool
	session, channels, requests, err := ssh.NewClientConn(wire, p.address(), &ssh.ClientConfig{
		Config: ssh.Config{Ciphers: []string{
			ssh.CipherAES128GCM, ssh.CipherAES256GCM, ssh.CipherChaCha20Poly1305, ssh.CipherAES128CTR, ssh.CipherAES256CTR,
		}},
		User: p.user, Auth: []ssh.AuthMethod{ssh.PublicKeysCallback(signers)},
		HostKeyAlgorithms: known.algorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			introduced.Store(true)
			err := known.verify(key)
			if err != nil {
				distrust.Store(&err)
			}
			return err
		},
	})
	switch {
	case err == nil:
		return ssh.NewClient(session, channels, requests), wire, nil
	case distrust.Load() != nil:
		err = lasting{*distrust.Load()}
	case greeting.Err() != nil && !wire.heard.Load():
		err = silent
	case ctx.Err() != nil:
		err = lasting{fmt.Errorf("the login to %s did not finish within %s: check the machine, and the SSH agent",
			p.address(), p.timeout+loginTimeout)}
	case strings.Contains(err.Error(), "unable to authenticate"), strings.Contains(err.Error(), "authentication failures"):
		err = lasting{keys().refusal(p)}
	case !introduced.Load() && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)):
		err = errTurnedAway
	default:
		err = fmt.Errorf("cannot log in to %s: %w", p.address(), err)
	}
	return nil, nil, err
}

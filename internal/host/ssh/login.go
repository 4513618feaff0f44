package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/sh"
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

// keyring is the keys to offer to one machine, best first.
type keyring struct {
	signers []ssh.Signer
	// offered and problems explain a refusal.
	offered, problems []string
}

// loadKeys returns keys that can sign until ctx ends.
func loadKeys(ctx context.Context, p hop) *keyring {
	k := &keyring{}
	held := k.agentKeys(ctx, p.agentSocket)
	// Named files go first, since sshd hangs up after six keys.
	if !p.namedIdentity && !p.identitiesOnly {
		k.addAll(held)
	}
	for _, file := range p.identityFiles {
		signer, err := readKey(file, held)
		if err != nil {
			if p.namedIdentity || !errors.Is(err, fs.ErrNotExist) {
				k.problems = append(k.problems, err.Error())
			}
			continue
		}
		for _, certificateFile := range append([]string{file + "-cert.pub"}, p.certificateFiles...) {
			if certificate, ok := readPublicKey(certificateFile).(*ssh.Certificate); ok {
				if certified, err := ssh.NewCertSigner(certificate, signer); err == nil {
					k.add(certified, certificateFile)
				}
			}
		}
		k.add(signer, file)
	}
	if !p.identitiesOnly {
		k.addAll(held)
	}
	return k
}

func (k *keyring) add(signer ssh.Signer, source string) {
	if find(k.signers, signer.PublicKey()) == nil {
		k.signers, k.offered = append(k.signers, signer), append(k.offered, source)
	}
}

func (k *keyring) addAll(held []ssh.Signer) {
	for _, signer := range held {
		k.add(signer, "the agent's "+ssh.FingerprintSHA256(signer.PublicKey()))
	}
}

func (k *keyring) agentKeys(ctx context.Context, socket string) []ssh.Signer {
	if socket == "" {
		return nil
	}
	var signers []ssh.Signer
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		signers, err = agent.NewClient(conn).Signers()
	}
	if err != nil {
		k.problems = append(k.problems, "the SSH agent does not answer: "+err.Error())
	}
	return signers
}

// refusal explains why the machine let nobody in.
func (k *keyring) refusal(p hop) error {
	what := "there is no key to offer"
	if len(k.offered) > 0 {
		what = "it refused " + strings.Join(k.offered, ", ")
	}
	return fmt.Errorf("cannot log in to %s as %s: %s; check user and identity_file, or add an authorized key to the agent with ssh-add",
		p.address(), p.user, strings.Join(append([]string{what}, k.problems...), "; "))
}

// readKey turns to the agent for a file that is encrypted, or is a public key.
func readKey(file string, held []ssh.Signer) (ssh.Signer, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(text)
	if err == nil {
		return signer, nil
	}
	public := []ssh.PublicKey{readPublicKey(file), readPublicKey(file + ".pub")}
	if encrypted := (*ssh.PassphraseMissingError)(nil); errors.As(err, &encrypted) {
		public = append(public, encrypted.PublicKey)
		err = fmt.Errorf("%s is encrypted, and etcdform asks for no passphrase: run `ssh-add %s`", file, sh.Quote(file))
	} else {
		err = fmt.Errorf("%s is not a usable private key (%w)", file, err)
	}
	for _, key := range public {
		if signer := find(held, key); signer != nil {
			return signer, nil
		}
	}
	return nil, err
}

// readPublicKey returns nil where there is none.
func readPublicKey(file string) ssh.PublicKey {
	text, _ := os.ReadFile(file)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text)
	return key
}

func find(signers []ssh.Signer, key ssh.PublicKey) ssh.Signer {
	i := slices.IndexFunc(signers, func(s ssh.Signer) bool {
		return key != nil && bytes.Equal(s.PublicKey().Marshal(), key.Marshal())
	})
	if i < 0 {
		return nil
	}
	return signers[i]
}

package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/etcdform/etcdform/internal/sh"
)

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

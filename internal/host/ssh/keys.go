package ssh

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/etcdform/etcdform/internal/sh"
)

// keyring is the keys to offer to one machine, best first.
type keyring struct {
	algorithms []string
	signers    []ssh.Signer
	// offered and problems explain a refusal.
	offered, problems []string
}

// loadKeys returns keys that can sign until ctx ends.
func loadKeys(ctx context.Context, p hop) *keyring {
	k := &keyring{algorithms: p.algorithms.userKeys}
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
		k.addCertificates(signer, append([]string{strings.TrimSuffix(file, ".pub") + "-cert.pub"}, p.certificateFiles...))
		k.add(signer, file)
	}
	for _, signer := range held {
		k.addCertificates(signer, p.certificateFiles)
	}
	if !p.identitiesOnly {
		k.addAll(held)
	}
	return k
}

// addCertificates adds those of the files that certify the signer's key.
func (k *keyring) addCertificates(signer ssh.Signer, files []string) {
	for _, file := range files {
		if certificate, ok := readPublicKey(file).(*ssh.Certificate); ok {
			if certified, err := ssh.NewCertSigner(certificate, signer); err == nil {
				k.add(certified, file)
			}
		}
	}
}

func (k *keyring) add(signer ssh.Signer, source string) {
	if find(k.signers, signer.PublicKey()) != nil {
		return
	}
	key := signer.PublicKey()
	all := signaturesOf(key.Type())
	allowed := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !slices.Contains(k.algorithms, name) })
	if len(allowed) == 0 {
		k.problems = append(k.problems, "PubkeyAcceptedAlgorithms rules out "+source)
		return
	}
	if choosing, ok := signer.(ssh.AlgorithmSigner); ok && len(allowed) < len(all) {
		for i, name := range allowed {
			allowed[i] = strings.TrimSuffix(name, certificateSuffix)
		}
		if limited, err := ssh.NewSignerWithAlgorithms(choosing, allowed); err == nil {
			signer = limited
		}
	}
	if c, ok := key.(*ssh.Certificate); ok && c.ValidBefore < uint64(time.Now().Unix()) {
		source += " (expired at " + time.Unix(int64(c.ValidBefore), 0).UTC().Format(time.RFC3339) + ")"
	}
	k.signers, k.offered = append(k.signers, signer), append(k.offered, source)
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

// readKey turns to the agent for a file that is encrypted, or is a public key.
func readKey(file string, held []ssh.Signer) (ssh.Signer, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		// The private key may be in the agent alone.
		if signer := find(held, readPublicKey(file+".pub")); signer != nil {
			return signer, nil
		}
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(text)
	if err == nil {
		return signer, nil
	}
	public := []ssh.PublicKey{readPublicKey(file), readPublicKey(file + ".pub")}
	if encrypted, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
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
		return key != nil && sameKey(s.PublicKey(), key)
	})
	if i < 0 {
		return nil
	}
	return signers[i]
}

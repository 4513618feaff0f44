package ssh

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

const systemKnownHosts = "/etc/ssh/ssh_known_hosts"

// hostKeys is what the known-hosts files say about one machine.
type hostKeys struct {
	hop      hop
	callback ssh.HostKeyCallback
	known    []knownhosts.KnownKey
	// certified is true where an authority may vouch for the machine.
	certified bool
}

func loadHostKeys(p hop) (*hostKeys, error) {
	callback, err := knownhosts.New(slices.DeleteFunc(slices.Clone(p.knownHostsFiles), func(file string) bool {
		_, err := os.Stat(file)
		return errors.Is(err, fs.ErrNotExist)
	})...)
	if err != nil {
		return nil, fmt.Errorf("read the known host keys: %w", err)
	}
	k := &hostKeys{hop: p, callback: callback}
	// The library tells what it knows only by rejecting a key.
	nobody, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if err != nil {
		return nil, err
	}
	if mismatch := (*knownhosts.KeyError)(nil); errors.As(k.lookUp(nobody), &mismatch) {
		k.known = slices.DeleteFunc(slices.Clone(mismatch.Want), isAuthority)
		k.certified = len(k.known) < len(mismatch.Want)
	}
	return k, nil
}

func (k *hostKeys) lookUp(key ssh.PublicKey) error {
	return k.callback(k.hop.knownAs, &net.TCPAddr{}, key)
}

func isAuthority(key knownhosts.KnownKey) bool {
	text, _ := os.ReadFile(key.Filename)
	lines := strings.Split(string(text), "\n")
	return key.Line <= len(lines) && strings.HasPrefix(strings.TrimSpace(lines[key.Line-1]), "@cert-authority")
}

// algorithms puts the known types first, or the machine would show a key of
// another type, which looks like a changed one.
func (k *hostKeys) algorithms() []string {
	var known, certificates, others []string
	for _, algorithm := range []string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256} {
		keyType := algorithm
		if strings.HasPrefix(algorithm, "rsa-") {
			keyType = ssh.KeyAlgoRSA
		}
		if slices.ContainsFunc(k.known, func(key knownhosts.KnownKey) bool { return key.Key.Type() == keyType }) {
			known = append(known, algorithm)
		} else {
			others = append(others, algorithm)
		}
		if k.certified {
			certificates = append(certificates, algorithm+"-cert-v01@openssh.com")
		}
	}
	return slices.Concat(known, certificates, others)
}

func (k *hostKeys) verify(key ssh.PublicKey) error {
	err := k.lookUp(key)
	if err == nil {
		return nil
	}
	name, shown := knownhosts.Normalize(k.hop.knownAs), key.Type()+" "+ssh.FingerprintSHA256(key)
	if !errors.As(err, new(*knownhosts.KeyError)) {
		return fmt.Errorf("the host key of %s (%s) is refused: %w", name, shown, err)
	}
	if len(k.known) > 0 {
		old := k.known[0]
		return fmt.Errorf("the host key of %s has changed: it is now %s, which is not the one at %s:%d. Someone may be intercepting the connection. If the machine was rebuilt, forget the old key with: ssh-keygen -R %s -f %s",
			name, shown, old.Filename, old.Line, quote(name), quote(old.Filename))
	}
	file := k.hop.knownHostsFiles[0]
	accept := fmt.Sprintf("echo %s >> %s", quote(knownhosts.Line([]string{k.hop.knownAs}, key)), quote(file))
	if _, err := os.Stat(filepath.Dir(file)); err != nil {
		accept = "mkdir -p " + quote(filepath.Dir(file)) + " && " + accept
	}
	if file == os.DevNull {
		return fmt.Errorf("the host key of %s is not known (%s), and etcdform always checks it: set known_hosts_file to a file other than %s", name, shown, file)
	}
	return fmt.Errorf("the host key of %s is not known (%s). If that is the machine's fingerprint, accept it with: %s", name, shown, accept)
}

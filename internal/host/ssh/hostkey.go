package ssh

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	hostdb "github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/etcdform/etcdform/internal/sh"
)

const systemKnownHosts = "/etc/ssh/ssh_known_hosts"

// hostKeys is what the known-hosts files say about one machine.
type hostKeys struct {
	hop      hop
	callback ssh.HostKeyCallback
	// listed are the machine's keys, and those of the authorities that may vouch for the machine.
	listed []hostdb.PublicKey
}

func loadHostKeys(p hop) (*hostKeys, error) {
	files := slices.DeleteFunc(slices.Clone(p.knownHostsFiles), func(file string) bool {
		_, err := os.Stat(file)
		return errors.Is(err, fs.ErrNotExist)
	})
	// The database's own callback is not used: if any line has a wildcard, it trusts the key of port 22 on every port.
	db, dbErr := hostdb.NewDB(files...)
	callback, err := knownhosts.New(files...)
	if err := cmp.Or(err, dbErr); err != nil {
		return nil, fmt.Errorf("read the known host keys: %w", err)
	}
	return &hostKeys{hop: p, callback: callback, listed: db.HostKeys(p.knownAs)}, nil
}

// algorithms puts the known types first, or the machine would show a key of another type, which looks like a changed
// one. The database's own list allows SHA-1, and only certificates for keys of the same type as the authority's.
func (k *hostKeys) algorithms() []string {
	var known, certificates, others []string
	for _, algorithm := range []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256,
	} {
		keyType := algorithm
		if strings.HasPrefix(algorithm, "rsa-") {
			keyType = ssh.KeyAlgoRSA
		}
		if slices.ContainsFunc(k.listed, func(key hostdb.PublicKey) bool { return !key.Cert && key.Type() == keyType }) {
			known = append(known, algorithm)
		} else {
			others = append(others, algorithm)
		}
		if slices.ContainsFunc(k.listed, func(key hostdb.PublicKey) bool { return key.Cert }) {
			certificates = append(certificates, algorithm+"-cert-v01@openssh.com")
		}
	}
	return slices.Concat(known, certificates, others)
}

func (k *hostKeys) verify(key ssh.PublicKey) error {
	err := k.callback(k.hop.knownAs, &net.TCPAddr{}, key)
	if err == nil {
		return nil
	}
	name, shown := knownhosts.Normalize(k.hop.knownAs), key.Type()+" "+ssh.FingerprintSHA256(key)
	mismatch, ok := errors.AsType[*knownhosts.KeyError](err)
	if !ok {
		return fmt.Errorf("the host key of %s (%s) is refused: %w", name, shown, err)
	}
	for _, old := range mismatch.Want {
		if slices.ContainsFunc(k.listed, func(l hostdb.PublicKey) bool { return !l.Cert && bytes.Equal(l.Marshal(), old.Key.Marshal()) }) {
			return fmt.Errorf("the host key of %s has changed: it is now %s, which is not the one at %s:%d. "+
				"Someone may be intercepting the connection. If the machine was rebuilt, forget the old key with: ssh-keygen -R %s -f %s",
				name, shown, old.Filename, old.Line, sh.Quote(name), sh.Quote(old.Filename))
		}
	}
	file := k.hop.knownHostsFiles[0]
	accept := fmt.Sprintf("echo %s >> %s", sh.Quote(knownhosts.Line([]string{k.hop.knownAs}, key)), sh.Quote(file))
	if _, err := os.Stat(filepath.Dir(file)); err != nil {
		accept = "mkdir -p " + sh.Quote(filepath.Dir(file)) + " && " + accept
	}
	if file == os.DevNull {
		return fmt.Errorf("the host key of %s is not known (%s), and etcdform always checks it: "+
			"set known_hosts_file to a file other than %s", name, shown, file)
	}
	return fmt.Errorf("the host key of %s is not known (%s). If that is the machine's fingerprint, accept it with: %s", name, shown, accept)
}

package ssh

import (
	"cmp"
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/etcdform/etcdform/internal/sh"
)

// hostKeys is what the known-hosts files say about one machine.
type hostKeys struct {
	hop hop
	// names are those to search for, in order. A later one counts only if no key is listed for an earlier one.
	names []string
	// listed are the keys for any of the names, the authorities that may vouch for them, and all revoked keys.
	listed []knownKey
	// first is the key that the machine showed at the login.
	first ssh.PublicKey
}

func loadHostKeys(ctx context.Context, p hop) (*hostKeys, error) {
	k := &hostKeys{hop: p, names: p.knownNames()}
	own, ownErr := readKnownKeys(p.knownHostsFiles, k.names)
	global, globalErr := readKnownKeys(p.globalHostsFiles, k.names)
	asked, askErr := askKnownKeys(ctx, p.settings, k.names, nil)
	if p.pinned {
		globalErr = nil // the system's file is not needed, and may be for root alone
	}
	k.listed = own
	k.add(slices.Concat(global, asked))
	return k, cmp.Or(ownErr, globalErr, askErr)
}

// add takes keys from elsewhere than the user's files.
func (k *hostKeys) add(keys []knownKey) {
	for _, key := range keys {
		if !k.hop.pinned || key.marker == markRevoked {
			k.listed = append(k.listed, key)
		}
	}
}

// knownNames ends with the name that the user's own file gives, in case the key was accepted under that.
func (p hop) knownNames() []string {
	if alias := p.settings.get("hostkeyalias"); alias != "" {
		return []string{strings.ToLower(alias)}
	}
	var names []string
	for _, name := range []string{strings.ToLower(p.hostName), strings.ToLower(p.settings.ownName)} {
		names = append(names, knownhosts.Normalize(net.JoinHostPort(name, p.port)), name)
	}
	return slices.Compact(names)
}

func (k *hostKeys) find(marker, name string) (keys []knownKey) {
	for _, key := range k.listed {
		if key.marker == marker && key.isFor(name) {
			keys = append(keys, key)
		}
	}
	return keys
}

// plain returns the machine's own keys, and the name under which they are listed.
func (k *hostKeys) plain() (name string, keys []knownKey) {
	for _, name := range k.names {
		if keys := k.find("", name); len(keys) > 0 {
			return name, keys
		}
	}
	return "", nil
}

// algorithms puts the known types first, or the machine would show a key of another type, which passes for a changed key.
// A certificate comes before its key, as in ssh, so that one that was revoked is noticed.
func (k *hostKeys) algorithms() []string {
	_, keys := k.plain()
	hasAuthority := slices.ContainsFunc(k.listed, func(key knownKey) bool { return key.marker == markAuthority })
	mayBeRevoked := k.hop.settings.optional("revokedhostkeys") != "" ||
		slices.ContainsFunc(k.listed, func(key knownKey) bool { return key.marker == markRevoked })
	var knownCertificates, known, certificates, others []string
	for _, algorithm := range k.hop.algorithms.hostKeys {
		plain, isCertificate := strings.CutSuffix(algorithm, certificateSuffix)
		isKnown := slices.ContainsFunc(keys, func(key knownKey) bool { return slices.Contains(signaturesOf(key.key.Type()), plain) })
		switch {
		case isCertificate && isKnown && (hasAuthority || mayBeRevoked):
			knownCertificates = append(knownCertificates, algorithm)
		case !isCertificate && isKnown:
			known = append(known, algorithm)
		case isCertificate && hasAuthority:
			certificates = append(certificates, algorithm)
		case !isCertificate:
			others = append(others, algorithm)
		}
	}
	all := slices.Concat(knownCertificates, known, certificates, others)
	if len(all) == 0 {
		// The library would take an empty list for its own defaults.
		return k.hop.algorithms.hostKeys
	}
	return all
}

// verify takes the address that the connection went to, which is unknown behind a proxy.
func (k *hostKeys) verify(ctx context.Context, key ssh.PublicKey, remote net.Addr) error {
	asked, err := askKnownKeys(ctx, k.hop.settings, k.names, key)
	if err != nil {
		return err
	}
	k.add(asked)
	plain := plainKey(key)
	k.first = plain
	shown := plain.Type() + " " + ssh.FingerprintSHA256(plain)
	if err := cmp.Or(k.checkRevoked(key), k.checkSize(plain), k.checkAddress(plain, remote)); err != nil {
		return fmt.Errorf("the host key of %s (%s) is refused: %w", k.names[0], shown, err)
	}
	// A key that is listed itself needs no valid certificate.
	certified, certificateErr := k.checkCertificate(key)
	name, listed := k.plain()
	switch {
	case certified || slices.ContainsFunc(listed, func(l knownKey) bool { return sameKey(l.key, plain) }):
		return nil
	case certificateErr != nil:
		return fmt.Errorf("the host certificate of %s (%s) is refused: %w", k.names[0], shown, certificateErr)
	case name != k.names[0]:
		// Another port may well have another key.
		return k.unknown(plain, shown)
	case listed[0].file == knownHostsCommand:
		return fmt.Errorf("the host key of %s (%s) is not one that the KnownHostsCommand lists", name, shown)
	}
	return fmt.Errorf("the host key of %s has changed: it is now %s, which is not the one at %s:%d. "+
		"Someone may be intercepting the connection. If the machine was rebuilt, forget the old key with `ssh-keygen -R %s -f %s`",
		name, shown, listed[0].file, listed[0].line, sh.Quote(name), sh.Quote(listed[0].file))
}

// unchanged is verify for a later exchange of keys.
func (k *hostKeys) unchanged(key ssh.PublicKey) error {
	if !sameKey(plainKey(key), k.first) {
		return errors.New("the host key changed during the connection")
	}
	return nil
}

func (k *hostKeys) checkRevoked(key ssh.PublicKey) error {
	for _, l := range k.listed {
		if l.marker == markRevoked && isBehind(l.key, key) {
			return fmt.Errorf("it is revoked at %s:%d", l.file, l.line)
		}
	}
	s := k.hop.settings
	for _, file := range s.paths(s.get("revokedhostkeys")) {
		if revoked, err := isRevoked(file, key); err != nil {
			return fmt.Errorf("RevokedHostKeys cannot be read, so any key may be revoked: %s", err.Error())
		} else if revoked {
			return fmt.Errorf("it is revoked in %s (RevokedHostKeys)", file)
		}
	}
	return nil
}

func (k *hostKeys) checkSize(key ssh.PublicKey) error {
	if parsed, ok := key.(ssh.CryptoPublicKey); ok {
		if r, ok := parsed.CryptoPublicKey().(*rsa.PublicKey); ok && r.N.BitLen() < k.hop.algorithms.minRSABits {
			return fmt.Errorf("it has %d bits, and RequiredRSASize is %d", r.N.BitLen(), k.hop.algorithms.minRSABits)
		}
	}
	return nil
}

// checkAddress follows CheckHostIP: the machine's IP address must not be known with another key.
func (k *hostKeys) checkAddress(key ssh.PublicKey, remote net.Addr) error {
	tcp, direct := remote.(*net.TCPAddr)
	s := k.hop.settings
	if !s.isOn("checkhostip") || !direct || tcp.Port == 0 || isAddress(k.hop.hostName) || s.get("hostkeyalias") != "" {
		return nil
	}
	name := knownhosts.Normalize(tcp.String())
	keys, err := readKnownKeys(k.hop.knownHostsFiles, []string{name})
	keys = slices.DeleteFunc(keys, func(l knownKey) bool { return l.marker != "" || l.key.Type() != key.Type() })
	if len(keys) > 0 && !slices.ContainsFunc(keys, func(l knownKey) bool { return sameKey(l.key, key) }) {
		return fmt.Errorf("CheckHostIP is on, and %s:%d has another key for its address %s", keys[0].file, keys[0].line, name)
	}
	return err
}

// checkCertificate returns neither true nor an error for a key that no listed authority has signed.
func (k *hostKeys) checkCertificate(key ssh.PublicKey) (bool, error) {
	certificate, ok := key.(*ssh.Certificate)
	if !ok || !slices.ContainsFunc(k.listed, func(l knownKey) bool {
		return l.marker == markAuthority && sameKey(l.key, certificate.SignatureKey)
	}) {
		return false, nil
	}
	if certificate.CertType != ssh.HostCert {
		return false, errors.New("it is a certificate for a user")
	} else if !slices.Contains(k.hop.algorithms.authorities, certificate.Signature.Format) {
		return false, fmt.Errorf("CASignatureAlgorithms does not allow its signature, %s", certificate.Signature.Format)
	}
	principal := strings.ToLower(cmp.Or(k.hop.settings.get("hostkeyalias"), k.hop.hostName))
	if i := slices.IndexFunc(certificate.ValidPrincipals, func(p string) bool { return matches([]string{p}, principal) }); i >= 0 {
		principal = certificate.ValidPrincipals[i] // it may have wildcards
	}
	err := new(ssh.CertChecker).CheckCert(principal, certificate)
	return err == nil, err
}

// unknown accepts the key if the SSH configuration says so, and else tells the user how to.
func (k *hostKeys) unknown(key ssh.PublicKey, shown string) error {
	name, file := k.names[0], cmp.Or(cmp.Or(k.hop.knownHostsFiles...), os.DevNull)
	if file == os.DevNull {
		return fmt.Errorf("the host key of %s is not known (%s), and etcdform always checks it: "+
			"set known_hosts_file to a file other than %s", name, shown, file)
	}
	line := name + " " + strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	if !k.hop.pinned && strings.EqualFold(k.hop.settings.get("stricthostkeychecking"), "accept-new") {
		return appendLine(file, line)
	}
	accept := fmt.Sprintf("echo %s >> %s", sh.Quote(line), sh.Quote(file))
	if _, err := os.Stat(filepath.Dir(file)); err != nil {
		accept = "mkdir -p " + sh.Quote(filepath.Dir(file)) + " && " + accept
	}
	return fmt.Errorf("the host key of %s is not known (%s). If that is the machine's fingerprint, accept it with `%s`", name, shown, accept)
}

func appendLine(file, line string) error {
	if old, _ := os.ReadFile(file); len(old) > 0 && old[len(old)-1] != '\n' {
		line = "\n" + line
	}
	_ = os.MkdirAll(filepath.Dir(file), 0o700) // a failure shows in the next step
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("record the new host key: %w", err)
	}
	_, err = f.WriteString(line + "\n")
	return errors.Join(err, f.Close())
}

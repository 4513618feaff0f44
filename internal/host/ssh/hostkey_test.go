package ssh

import (
	"crypto/ed25519"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

func TestHostKeyVerdicts(t *testing.T) {
	newKey := func() ssh.PublicKey {
		public, _, _ := ed25519.GenerateKey(nil)
		key, err := ssh.NewPublicKey(public)
		must(t, err)
		return key
	}
	listed, authority, stranger := newKey(), newKey(), newKey()
	file := filepath.Join(t.TempDir(), "known_hosts")
	lines := "@cert-authority *.test " + string(ssh.MarshalAuthorizedKey(authority)) + knownhosts.Line([]string{"a.test"}, listed)
	must(t, os.WriteFile(file, []byte(lines), 0o600))
	load := func(address string) *hostKeys {
		k, err := loadHostKeys(hop{knownAs: address, knownHostsFiles: []string{file, file + ".absent"}})
		must(t, err)
		return k
	}
	must(t, load("a.test:22").verify(listed))
	wantError(t, load("a.test:22").verify(stranger), "has changed", "known_hosts:2")
	wantError(t, load("a.test:2222").verify(listed), "is not known")
	wantError(t, load("b.test:22").verify(stranger), "is not known")

	offered := load("a.test:22").algorithms()
	if offered[0] != ssh.KeyAlgoED25519 || !slices.Contains(offered, ssh.CertAlgoECDSA256v01) || slices.Contains(offered, ssh.KeyAlgoRSA) {
		t.Errorf("offered %v", offered)
	}
}

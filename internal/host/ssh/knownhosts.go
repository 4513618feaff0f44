package ssh

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

const (
	markAuthority = "cert-authority"
	markRevoked   = "revoked"
)

// A knownKey is a line of a known-hosts file. The knownhosts package does not serve: it reads only files, and its wildcards
// match only port 22.
type knownKey struct {
	// marker is markAuthority, markRevoked or empty.
	marker string
	hosts  []string
	key    ssh.PublicKey
	file   string
	line   int
}

// parseKnownKeys returns the lines that are for one of the names, and all that revoke a key. Like ssh, it passes over a
// line that it cannot read.
func parseKnownKeys(file string, text []byte, names []string) (keys []knownKey) {
	for n, line := range strings.Split(string(text), "\n") {
		k, fields := knownKey{file: file, line: n + 1}, strings.Fields(line)
		if len(fields) > 0 && fields[0][0] == '@' {
			k.marker, fields = fields[0][1:], fields[1:]
		}
		if len(fields) < 3 || fields[0][0] == '#' {
			continue
		}
		k.hosts = strings.Split(fields[0], ",")
		if k.marker != markRevoked && !slices.ContainsFunc(names, k.isFor) {
			continue
		}
		var err error
		if k.key, _, _, _, err = ssh.ParseAuthorizedKey([]byte(fields[1] + " " + fields[2])); err == nil {
			keys = append(keys, k)
		}
	}
	return keys
}

// isFor takes a name in lower case, as "host" or "[host]:port".
func (k knownKey) isFor(name string) bool {
	if parts := strings.Split(k.hosts[0], "|"); len(parts) == 4 && parts[1] == "1" {
		salt, _ := base64.StdEncoding.DecodeString(parts[2]) // a damaged salt matches nothing
		sum := hmac.New(sha1.New, salt)
		sum.Write([]byte(name))
		return base64.StdEncoding.EncodeToString(sum.Sum(nil)) == parts[3]
	}
	patterns := make([]string, len(k.hosts))
	for i, pattern := range k.hosts {
		patterns[i] = strings.ToLower(pattern)
		// Some tools spell out the default port, or leave out the brackets.
		if address, port, ok := strings.Cut(patterns[i], ":"); ok && !strings.ContainsAny(address+port, ":[!") {
			patterns[i] = "[" + address + "]:" + port
		}
		if address, ok := strings.CutSuffix(patterns[i], "]:22"); ok {
			patterns[i] = strings.Replace(address, "[", "", 1)
		}
	}
	return matches(patterns, name)
}

func readKnownKeys(files, names []string) (keys []knownKey, err error) {
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read the known host keys: %w", err)
		}
		keys = append(keys, parseKnownKeys(file, text, names)...)
	}
	return keys, nil
}

// askKnownKeys runs the KnownHostsCommand, if there is one. The key is nil before the machine has shown one.
func askKnownKeys(ctx context.Context, s *settings, names []string, key ssh.PublicKey) ([]knownKey, error) {
	argv := splitArguments(s.optional("knownhostscommand"))
	if len(argv) == 0 {
		return nil, nil
	}
	own := map[string]string{"%H": names[0], "%I": "ORDER", "%f": "NONE", "%K": "NONE", "%t": "NONE"}
	if key != nil {
		own["%I"], own["%f"], own["%t"] = "HOSTNAME", ssh.FingerprintSHA256(key), key.Type()
		own["%K"] = base64.StdEncoding.EncodeToString(key.Marshal())
	}
	for i, arg := range argv {
		argv[i] = tokenPattern.ReplaceAllStringFunc(underHome(s.home, arg), func(token string) string {
			if value, ok := own[token]; ok {
				return value
			}
			return s.token(token)
		})
	}
	cmd, said := localCommand(ctx, s.getenv, argv...), &transcript{}
	cmd.Stderr = said
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("the KnownHostsCommand failed (%w)%s", err, quoting("it", said.String()))
	}
	return parseKnownKeys(knownHostsCommand, out, names), nil
}

// knownHostsCommand stands for the file of the keys that this command prints.
const knownHostsCommand = "KnownHostsCommand"

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

// plainKey returns the key that a certificate is for, or else the key itself.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

// isBehind reports whether a key is the one shown, or is the subject or the signer of the certificate shown.
func isBehind(key, shown ssh.PublicKey) bool {
	certificate, ok := shown.(*ssh.Certificate)
	return sameKey(plainKey(key), plainKey(shown)) || ok && sameKey(plainKey(key), certificate.SignatureKey)
}

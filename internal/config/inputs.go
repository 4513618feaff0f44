package config

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/review"
	"github.com/etcdform/etcdform/internal/spec"
)

// Inputs yields what the files ask for, whatever their layout and whichever checkout they are in. It leaves out how
// this operator logs in to the hosts and to the backend, which may differ between plan and apply.
func (c *Config) Inputs() iter.Seq[review.Input] {
	hide, dir := c.WithoutSecrets(), c.Dir()+"/"
	return func(yield func(review.Input) bool) {
		more := true
		in := inputs{add: func(in review.Input) {
			if hide(in.Name) == "" {
				in.Name, in.Value, in.Secret = "a key with a sensitive name", in.Name+"="+in.Value, true
			}
			in.Secret = in.Secret || hide(in.Value) != in.Value || hide(in.Absolute) != in.Absolute
			more = more && yield(in)
		}}
		if dir != "//" && dir != "./" {
			in.checkout = dir
		}
		for address, h := range c.Hosts {
			in.text(address, "address", h.Address)
			in.text(address, "port", strconv.Itoa(h.Port))
		}
		for _, b := range c.Blocks {
			if b.evaluated != nil {
				in.block(b.Address, "", b.evaluated)
			}
		}
		for _, cluster := range c.Clusters {
			in.authority(cluster.Address, "the client CA", cluster.Spec.TLS.ClientCA)
			in.authority(cluster.Address, "the peer CA", cluster.Spec.TLS.PeerCA)
		}
		for _, k := range c.Keys {
			in.server(k.Address, k.Connection)
			in.text(k.Address, "action", k.Spec.Action)
			in.text(k.Address, "ttl", k.Spec.TTL.String())
			in.key(k.Address, k.Spec)
		}
		for _, p := range c.Prefixes {
			in.server(p.Address, p.Connection)
			in.text(p.Address, "prefix", p.Prefix)
			in.text(p.Address, "prune", strconv.FormatBool(p.Prune))
			for _, k := range p.Keys {
				in.key(p.Address, k)
			}
		}
	}
}

// Digest is the same for files that ask the same of the hosts and the clusters. It leaves out the stores, which may differ
// from one operator's machine to another.
// It is slow to compute, as the hash of a password is, since it covers secrets.
func (c *Config) Digest() string {
	var all [sha256.Size]byte
	for in := range c.Inputs() {
		if !strings.HasPrefix(in.Address, storeType+".") && !strings.HasPrefix(in.Address, storeType+"[") {
			one := sha256.Sum256([]byte(in.Address + "\x00" + in.Name + "\x00" + in.Value))
			subtle.XORBytes(all[:], all[:], one[:])
		}
	}
	const rounds, length = 30_000, 16
	digest, _ := pbkdf2.Key(sha256.New, string(all[:]), []byte("etcdform applied files"), rounds, length) // the sizes are valid
	return hex.EncodeToString(digest)
}

// Modified returns when the files were last changed.
func (c *Config) Modified() time.Time { return c.files.Modified() }

// hasManyValues reports whether a type of block may hold so much that only its decoded form is kept.
func hasManyValues(blockType string) bool {
	return blockType == "etcd_key" || blockType == "etcd_prefix"
}

type inputs struct {
	add func(review.Input)
	// checkout is the start of a path among the files, or empty if that would match any path.
	checkout string
}

func (in inputs) text(address, name, value string) {
	in.add(review.Input{Address: address, Name: name, Value: value})
}

func (in inputs) server(address string, via Connection) {
	in.text(address, "the server", strings.TrimSpace(via.Cluster+via.Host+" "+via.URLs))
}

func (in inputs) key(address string, k spec.Key) {
	in.add(review.Input{Address: address, Name: "the key " + strconv.Quote(k.Key), Value: string(k.Value), Secret: k.Sensitive})
}

func (in inputs) authority(address, name string, ca *pki.Authority) {
	if ca != nil {
		in.text(address, name, ca.ID())
	}
}

// mayHoldSecrets are attributes whose values no plan shows, marked as sensitive or not.
var mayHoldSecrets = []string{
	"password", "root_password", "login_password", "environment", "unit_options", "http_proxy", "https_proxy", "discovery_password",
	"secret_key",
}

func (in inputs) block(address, within string, b *lang.Block) {
	in.text(address, within+"block", "present")
	for _, a := range b.Attributes {
		if target, refers := lang.Reference(a.Value); refers {
			in.text(address, within+a.Name, target)
			continue
		}
		value := string(hclwrite.TokensForValue(a.Value).Bytes())
		absolute := ""
		if in.checkout != "" && strings.Contains(value, `"`+in.checkout) {
			absolute, value = value, strings.ReplaceAll(value, `"`+in.checkout, `"`)
		}
		secret := a.Sensitive || slices.Contains(mayHoldSecrets, a.Name) || (strings.Contains(value, "://") && strings.ContainsAny(value, "@?"))
		in.add(review.Input{Address: address, Name: within + a.Name, Value: value, Absolute: absolute, Secret: secret})
	}
	for i, nested := range b.Blocks {
		name := nested.Type + " "
		switch {
		case nested.Name != "":
			name += nested.Name + " "
		case !slices.Contains([]string{"tls", "keep", "maintenance"}, nested.Type):
			name += strconv.Itoa(i+1) + " "
		}
		in.block(address, within+name, nested)
	}
}

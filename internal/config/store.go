package config

import (
	"cmp"
	"crypto/x509"
	"io"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/textfile"
)

const storeType = "etcd_backup_store"

// Store is an etcd_backup_store block.
type Store struct {
	*Block
	Name, Cluster string
	Spec          spec.Store
}

var (
	urlScheme = regexp.MustCompile(`^\s*[A-Za-z][A-Za-z0-9+.-]*:`)
	ageSecret = regexp.MustCompile(`(?i)AGE-SECRET-KEY-[A-Z0-9-]+`)
)

func decodeStore(r *reader) {
	s := &Store{Block: r.resource(), Name: r.block.Name, Cluster: r.reference("cluster")}
	if !r.has("cluster") {
		r.errorf("", "Missing cluster", "Name the cluster whose backups go there, as in cluster = etcd_cluster.NAME.")
	}
	if r.has("on") {
		r.errorf("on", "on does not apply to a store", "etcdform reaches a store from your machine, and no host gets its credentials.")
	}
	s.Spec = spec.Store{Recipients: r.recipients(), Interval: r.duration("interval"), Keep: r.keep()}
	s.Spec.Continuous = r.boolean("continuous")
	if s.Spec.Continuous {
		// A restore replays all changes since the last snapshot.
		s.Spec.Interval = cmp.Or(s.Spec.Interval, time.Hour)
	}
	s.Spec.URL, s.Spec.S3 = r.storeURL()
	if s.Spec.S3 != nil {
		r.s3(s.Spec.S3)
	} else if s.Spec.URL != "" {
		for _, name := range slices.DeleteFunc(schema.S3.Names(), func(name string) bool { return !r.has(name) }) {
			r.errorf(name, name+" does not apply to a directory", "It is for a url that starts with s3://, and this url is a directory.")
		}
	}
	if at := slices.IndexFunc(r.config.Stores, s.SharesPlace); at >= 0 && s.Spec.URL != "" {
		r.errorf("url", "Duplicate store", "%s has this url and this cluster too, so each would prune the other's backups.", r.config.Stores[at].Address)
	}
	r.config.Stores = append(r.config.Stores, s)
}

// SharesPlace reports whether two blocks keep one cluster's backups in one place.
func (s *Store) SharesPlace(other *Store) bool {
	return other.Cluster == s.Cluster && other.Spec.URL == s.Spec.URL && (s.Spec.S3 == nil || other.Spec.S3.Endpoint == s.Spec.S3.Endpoint)
}

// storeURL returns "" after a mistake.
func (r *reader) storeURL() (string, *spec.S3) {
	const forms = "url is s3://BUCKET/PREFIX, or a directory on this machine. An S3 server's address goes in endpoint."
	given := r.text("url")
	r.hideURLPassword(given)
	switch rest, isS3 := strings.CutPrefix(given, "s3://"); {
	case !r.has("url"):
		r.errorf("", "Missing url", forms)
	case isS3:
		bucket, prefix, _ := strings.Cut(strings.TrimRight(rest, "/"), "/")
		if err := s3utils.CheckValidBucketName(bucket); err != nil || strings.Contains(bucket, ":") {
			r.invalid("url", "What follows s3:// is not the name of a bucket. "+forms)
		} else if prefix != "" && (!filepath.IsLocal(prefix) || filepath.Clean(prefix) != prefix || strings.TrimSpace(prefix) != prefix) {
			r.invalid("url", "The prefix after the bucket must not have an empty part, . or .., nor a space at either end.")
		} else {
			return "s3://" + strings.TrimRight(rest, "/"), &spec.S3{Bucket: bucket, Prefix: prefix}
		}
	case strings.HasPrefix(given, "file:///"):
		return filepath.Clean(strings.TrimPrefix(given, "file://")), nil
	case urlScheme.MatchString(given):
		r.invalid("url", forms)
	default:
		return r.ownPath("url"), nil
	}
	return "", nil
}

func (r *reader) s3(s *spec.S3) {
	s.Getenv = host.Environment(r.config.Options.Getenv).Get
	s.Region = r.textOr("region", cmp.Or(s.Getenv("AWS_REGION"), s.Getenv("AWS_DEFAULT_REGION")))
	s.Endpoint = r.s3Endpoint(cmp.Or(s.Getenv("AWS_ENDPOINT_URL_S3"), s.Getenv("AWS_ENDPOINT_URL")))
	s.AccessKey, s.SecretKey, s.InstanceRole = r.text("access_key"), r.text("secret_key"), r.boolean("instance_role")
	r.together("access_key", "secret_key")
	if s.InstanceRole {
		r.exclusive("access_key", "instance_role")
	}
	for _, name := range []string{"access_key", "secret_key"} {
		if text := r.text(name); r.known(name) != nil && (text == "" || strings.TrimSpace(text) != text) {
			r.invalid(name, "%s must not be empty, nor have a space or a line break at either end. trimspace() removes those.", name)
		}
	}
	for _, name := range []string{"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"} {
		if secret := s.Getenv(name); secret != "" {
			r.config.secrets = append(r.config.secrets, secret)
		}
	}
	if r.has("ca_file") {
		s.CAs = x509.NewCertPool()
		if bundle := r.pemFile("ca_file"); bundle != nil && !s.CAs.AppendCertsFromPEM(bundle) {
			r.invalid("ca_file", "This file has no certificate in PEM form.")
		}
	} else {
		s.CABundle = s.Getenv("AWS_CA_BUNDLE")
	}
}

func (r *reader) s3Endpoint(fromEnvironment string) string {
	given := r.textOr("endpoint", fromEnvironment)
	r.hideURLPassword(given)
	if given == "" && !r.has("endpoint") {
		return ""
	}
	if !strings.Contains(given, "://") {
		given = "https://" + given
	}
	u, err := url.Parse(strings.TrimSuffix(given, "/"))
	if err != nil || u.Hostname() == "" || u.String() != u.Scheme+"://"+u.Host || (u.Scheme != "https" && u.Scheme != "http") {
		r.invalid("endpoint", "endpoint, or else AWS_ENDPOINT_URL, is a server's address with no login and no path, such as https://s3.example.com:9000.")
		return ""
	}
	if u.Scheme == "http" && r.has("ca_file") {
		r.errorf("ca_file", "ca_file does not apply to http", "The endpoint starts with http://, so it has no certificate.")
	}
	return u.String()
}

// recipients takes each string as the lines of one of age's recipients files.
func (r *reader) recipients() (keys []string) {
	for _, text := range r.list("recipients") {
		text = string(textfile.Decode([]byte(text)))
		secrets := ageSecret.FindAllString(text, -1)
		r.config.secrets = append(r.config.secrets, secrets...)
		if _, err := age.ParseRecipients(strings.NewReader(text)); secrets != nil {
			r.invalid("recipients", "This is a private key, which belongs in no configuration. `age-keygen -y FILE` prints its public key.")
			return nil
		} else if err != nil {
			r.invalid("recipients", "recipients takes public keys of age, which start with age1, and this is not one or has a typing error.")
			return nil
		}
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
				keys = append(keys, line)
			}
		}
	}
	if parsed, err := age.ParseRecipients(strings.NewReader(strings.Join(keys, "\n"))); err == nil {
		// age refuses post-quantum keys beside others.
		_, err = age.Encrypt(io.Discard, parsed...)
		r.invalidIf("recipients", err)
	}
	return keys
}

func (r *reader) keep() spec.Keep {
	keep := r.single(schema.Keep)
	return spec.Keep{Hourly: keep.integer("hourly"), Daily: keep.integer("daily"), Weekly: keep.integer("weekly")}
}

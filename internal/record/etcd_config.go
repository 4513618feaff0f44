package record

import (
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"os"
	"strconv"
	"strings"
)

// DefaultEtcdPrefix is the prefix of an Etcd that names none.
const DefaultEtcdPrefix = "/etcdform/"

// Etcd describes a Backend in an etcd cluster, which this machine dials.
type Etcd struct {
	Endpoints []string
	// Prefix is followed by records/WORKSPACE and locks/WORKSPACE, after a slash if
	// it ends in none.
	Prefix string
	// Without CAFile, the system's roots are trusted.
	CAFile, CertFile, KeyFile string
	Username, Password        string
	// NoLock makes Lock succeed without taking one.
	NoLock bool
}

// Validate reads no file, and returns a *SettingError.
func (c Etcd) Validate() error {
	if len(c.Endpoints) == 0 {
		return badSetting("endpoints", "must list at least one URL")
	}
	for _, endpoint := range c.Endpoints {
		u, err := url.Parse(endpoint)
		switch {
		case strings.Contains(endpoint, "@"):
			return badSetting("endpoints", "must hold no login: set username and password")
		case err != nil || u.Scheme != "http" && u.Scheme != "https" || !isHostAndPort(u):
			return badSetting("endpoints", "has %q: each must be http://HOST:PORT or https://HOST:PORT, with a port from 1 to 65535", endpoint)
		case u.Scheme == "http" && c.CAFile+c.CertFile != "":
			return badSetting("endpoints", "has %q, which would not use the TLS files: write https://", endpoint)
		}
	}
	switch {
	case c.CertFile != "" && c.KeyFile == "":
		return badSetting("cert_file", "needs key_file")
	case c.KeyFile != "" && c.CertFile == "":
		return badSetting("key_file", "needs cert_file")
	case c.Password != "" && c.Username == "":
		return badSetting("password", "needs username")
	}
	return nil
}

// isHostAndPort reports whether a URL names a host and a usable port, and no more.
func isHostAndPort(u *url.URL) bool {
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	return err == nil && port != 0 && u.Hostname() != "" && u.Path == "" && u.User == nil
}

func (c Etcd) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		roots, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, badSetting("ca_file", "cannot be read: %v", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, badSetting("ca_file", "%s holds no certificate in PEM", c.CAFile)
		}
	}
	if c.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, badSetting("cert_file", "and key_file cannot be used: %v", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

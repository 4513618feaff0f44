package connect

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/textfile"
)

// Address is a Route to servers given by URL, connected to from Host. The files are
// paths on Host, read through it.
type Address struct {
	Host                      host.Host
	URLs                      []string
	CAFile, CertFile, KeyFile string
	Username, Password        string
}

// Endpoints reads the files afresh, since the run may have written them.
func (a Address) Endpoints(ctx context.Context) ([]etcd.Endpoint, error) {
	config, err := a.tlsConfig(ctx)
	if err != nil {
		return nil, err
	}
	endpoints := make([]etcd.Endpoint, len(a.URLs))
	for i, url := range a.URLs {
		endpoints[i] = etcd.Endpoint{URL: url, Dial: a.Host.Dial, TLS: config, Username: a.Username, Password: a.Password}
	}
	return endpoints, nil
}

func (a Address) tlsConfig(ctx context.Context) (*tls.Config, error) {
	switch {
	case a.CAFile == "" && a.CertFile == "" && a.KeyFile == "":
		return nil, nil
	case (a.CertFile == "") != (a.KeyFile == ""):
		return nil, change.Refuse("cert_file and key_file go together: set both, or neither")
	case !slices.ContainsFunc(a.URLs, endpointUsesTLS):
		return nil, change.Refuse("ca_file, cert_file and key_file have no effect on %s: use https", strings.Join(a.URLs, ", "))
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if a.CAFile != "" {
		ca, err := a.read(ctx, "ca_file", a.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, fmt.Errorf("ca_file %s on %s holds no PEM certificate", a.CAFile, a.Host.Name())
		}
	}
	if a.CertFile != "" {
		pair, err := a.keyPair(ctx)
		if err != nil {
			return nil, err
		}
		// Go would withhold a certificate from a CA that the server does not
		// list, and the server would then call it missing rather than untrusted.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config, nil
}

func (a Address) keyPair(ctx context.Context) (tls.Certificate, error) {
	cert, err := a.read(ctx, "cert_file", a.CertFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := a.read(ctx, "key_file", a.KeyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return pair, fmt.Errorf("cert_file %s and key_file %s on %s are not a certificate and its key: %w", a.CertFile, a.KeyFile, a.Host.Name(), err)
	}
	return pair, nil
}

func (a Address) read(ctx context.Context, attribute, path string) ([]byte, error) {
	content, err := a.Host.ReadFile(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("read %s on %s: %w", attribute, a.Host.Name(), err)
	}
	return textfile.Decode(content), nil
}

func endpointUsesTLS(url string) bool {
	return strings.HasPrefix(url, "https:") || strings.HasPrefix(url, "unixs:")
}

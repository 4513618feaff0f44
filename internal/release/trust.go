package release

import (
	"crypto/x509"
	"os"

	"github.com/etcdform/etcdform/internal/textfile"
)

// trustedCAs returns the system's CAs and those in SSL_CERT_FILE, or nil for the system's alone. Go reads the variable
// by itself on Linux, but not on macOS.
func trustedCAs() *x509.CertPool {
	bundle, err := textfile.Read(os.Getenv("SSL_CERT_FILE"))
	if err != nil {
		return nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(bundle)
	return pool
}

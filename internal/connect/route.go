package connect

import (
	"context"
	"crypto/tls"
	"slices"

	"github.com/etcdform/etcdform/internal/etcd"
)

// A Route leads to the members of one cluster.
type Route interface {
	// Endpoints may read certificates from a host.
	Endpoints(ctx context.Context) ([]etcd.Endpoint, error)
}

// As is a route on which the client logs in as the given user, if any.
func As(route Route, username, password string) Route {
	if username == "" {
		return route
	}
	return login{route, username, password}
}

type login struct {
	Route
	username, password string
}

func (l login) Endpoints(ctx context.Context) ([]etcd.Endpoint, error) {
	endpoints, err := l.Route.Endpoints(ctx)
	for i := range endpoints {
		endpoints[i].Username, endpoints[i].Password, endpoints[i].Fallbacks = l.username, l.password, nil
	}
	return endpoints, err
}

// WithLogins is a Route on which the client uses the first of Logins that etcd accepts.
type WithLogins struct {
	Route
	Logins []etcd.Login
	// Users are those for whom a client certificate is login enough.
	Users []string
}

// Endpoints implements Route.
func (a WithLogins) Endpoints(ctx context.Context) ([]etcd.Endpoint, error) {
	endpoints, err := a.Route.Endpoints(ctx)
	for i := range endpoints {
		if e := &endpoints[i]; len(a.Logins) > 0 && !slices.Contains(a.Users, commonName(e.TLS)) {
			e.Username, e.Password, e.Fallbacks = a.Logins[0].Username, a.Logins[0].Password, a.Logins[1:]
		}
	}
	return endpoints, err
}

// commonName is that of the certificate that an Address presents, or "".
func commonName(config *tls.Config) string {
	if config == nil || config.GetClientCertificate == nil {
		return ""
	}
	pair, err := config.GetClientCertificate(&tls.CertificateRequestInfo{})
	if err != nil || pair.Leaf == nil {
		return ""
	}
	return pair.Leaf.Subject.CommonName
}

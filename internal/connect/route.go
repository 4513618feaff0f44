package connect

import (
	"context"
	"crypto/tls"
	"slices"
	"strconv"
	"time"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/keyspace"
)

// A Route leads to the members of one cluster.
type Route interface {
	// Endpoints may read certificates from a host.
	Endpoints(ctx context.Context) ([]etcd.Endpoint, error)
}

// A Giver is a Route that may have a connection open already, which saves three round trips.
type Giver interface {
	// TakeClient returns nil, or a client of a member that answered in this run. The caller closes it.
	TakeClient() *etcd.Client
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

// A Server is a group of members that the same files declare. Blocks that hold
// data use it to plan for a server that does not exist yet.
type Server interface {
	// Availability is as of the server's last observation in this run.
	Availability() Availability
	// Limits are those that the files set; a zero field is etcd's default.
	Limits() Limits
	// Epoch differs once the run has changed the certificates or the schemes with which clients get in.
	Epoch() int32
}

// Availability is what a run expects of a server.
type Availability int

const (
	// Available servers are there, or should be: a client waits for them.
	Available Availability = iota
	// Starting servers do not serve yet, and the plan starts them.
	Starting
	// Failed servers failed in this run, and may or may not have a quorum.
	Failed
	// Stopped servers are stopped, absent or being removed, as the files or the
	// command ask.
	Stopped
)

// Limits are the settings of a server that its clients must respect.
type Limits struct {
	Txn             keyspace.Limits
	ElectionTimeout time.Duration
}

// LimitsOf reads the limits from a member's settings.
func LimitsOf(s flags.Settings) Limits {
	number := func(name string) int {
		n, _ := strconv.Atoi(s.Text(name)) // unset is zero
		return n
	}
	return Limits{
		Txn:             keyspace.Limits{RequestBytes: number("max_request_bytes"), TxnOps: number("max_txn_ops")},
		ElectionTimeout: time.Duration(number("election_timeout")) * time.Millisecond,
	}
}

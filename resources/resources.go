// Package resources gives each block type its meaning and its changes. It is
// not a stable API.
package resources

import (
	"context"
	"strconv"
	"time"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
)

// A Server is a group of members that the same files declare. Blocks that hold
// data use it to plan for a server that does not exist yet.
type Server interface {
	// Outlook is as of the server's last observation in this run.
	Outlook() Outlook
	// Limits are those that the files set; a zero field is etcd's default.
	Limits() Limits
}

// Outlook is what a run expects of a server.
type Outlook int

const (
	// Present servers are there, or should be: a client waits for them.
	Present Outlook = iota
	// Coming servers do not serve yet, and the plan starts them.
	Coming
	// Broken servers failed in this run, and may or may not have a quorum.
	Broken
	// Gone servers are stopped, absent or being removed, as the files or the
	// command ask.
	Gone
)

// Limits are the settings of a server that its clients must respect.
type Limits struct {
	RequestBytes    int
	TxnOps          int
	ElectionTimeout time.Duration
}

// A Route leads to the members of one cluster.
type Route interface {
	// Endpoints may read certificates from a host.
	Endpoints(ctx context.Context) ([]etcd.Endpoint, error)
}

// LimitsOf reads the limits from a member's settings.
func LimitsOf(s flags.Settings) Limits {
	number := func(name string) int {
		n, _ := strconv.Atoi(s.Text(name)) // unset is zero
		return n
	}
	return Limits{
		RequestBytes:    number("max_request_bytes"),
		TxnOps:          number("max_txn_ops"),
		ElectionTimeout: time.Duration(number("election_timeout")) * time.Millisecond,
	}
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

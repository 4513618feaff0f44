package connect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/status"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/keyspace"
)

// UnreachableError says that no member serves, for a reason that may pass.
type UnreachableError struct{ Reason, advice string }

func (e *UnreachableError) Error() string { return e.Reason + "; " + e.advice }

// diagnoseConnection says what to do about an error of etcd.Connect, and whether
// it is lasting: every endpoint turned the client away, so waiting cannot help.
func diagnoseConnection(ctx context.Context, endpoints []etcd.Endpoint, err error) (advice string, lasting bool) {
	advice = "check the address, and that etcd runs there and has a quorum; if it is slow to start, raise timeout"
	var each interface{ Unwrap() []error }
	if !errors.As(err, &each) {
		return advice, false
	}
	turnedAway := 0
	for _, failure := range each.Unwrap() {
		if specific := adviseOnHandshake(ctx, endpoints, failure); specific != "" {
			advice = specific
			turnedAway++
		}
	}
	return advice, turnedAway == len(endpoints)
}

func adviseOnHandshake(ctx context.Context, endpoints []etcd.Endpoint, failure error) string {
	text := failure.Error()
	switch {
	case strings.Contains(text, "x509: "):
		return "set ca_file to the CA that signed the server's certificate, which must be current and name this address"
	case etcd.Rejected(failure):
		return "set cert_file and key_file to a current client certificate from a CA that the server trusts"
	case strings.Contains(text, "connection refused"), etcd.Reason(failure) == etcd.Reason(context.DeadlineExceeded):
		return ""
	}
	for _, e := range endpoints {
		if !strings.HasPrefix(text, e.URL+": ") || !answersOtherScheme(ctx, e) {
			continue
		}
		if endpointUsesTLS(e.URL) {
			return "the server speaks plain text, not TLS: use http, without ca_file, cert_file and key_file"
		}
		return "the server speaks TLS, not plain text: use https, with ca_file and, if it asks for them, cert_file and key_file"
	}
	// This is how an answer in HTTP/1 reads to a gRPC client.
	if strings.Contains(text, "frame too large") {
		return "what answers there is not etcd's client API: this may be the peer port (2380 by default) in place of the client port (2379)"
	}
	return ""
}

// answersOtherScheme tries TLS in place of plain text, or the reverse, without
// credentials. On such a mismatch etcd just hangs up, as it does when it stops.
func answersOtherScheme(ctx context.Context, e etcd.Endpoint) bool {
	scheme, rest, _ := strings.Cut(e.URL, ":")
	if endpointUsesTLS(e.URL) {
		scheme = strings.TrimSuffix(scheme, "s")
	} else {
		scheme += "s"
	}
	client, err := etcd.Open(etcd.Endpoint{URL: scheme + ":" + rest, Dial: e.Dial, TLS: &tls.Config{MinVersion: tls.VersionTLS12}})
	if err != nil {
		return false
	}
	defer client.Close()
	err = client.Serves(ctx)
	return err == nil || etcd.Rejected(err)
}

// URLs names the endpoints that were last connected to.
func (c *Connection) URLs() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.urls, ", ")
}

// Explain adds the endpoints and a remedy to what a server answered when asked to
// do something. Other errors, and nil, are returned as they are.
func (c *Connection) Explain(doing string, err error) error {
	var advice string
	switch {
	case err == nil:
		return nil
	case etcd.Is(err, rpctypes.ErrAuthFailed):
		advice = "check username and password"
	case etcd.Is(err, rpctypes.ErrPermissionDenied):
		advice = "grant the user a role that covers the key, or set username and password to a user who has one"
	case etcd.Denied(err):
		advice = "authentication is on: set username and password"
	case etcd.Is(err, rpctypes.ErrNoSpace) && c.Server != nil:
		advice = "the NOSPACE alarm is raised: run `" + hint.Defrag + "`, then apply again"
	case etcd.Is(err, rpctypes.ErrNoSpace):
		advice = "the NOSPACE alarm is raised: run `" + hint.Defrag + "` on the files that declare this server. " +
			"If there are none, delete keys, then run `etcdctl compact REVISION`, `etcdctl defrag --cluster` and `etcdctl alarm disarm`"
	case keyspace.TooLarge(err):
		advice = "store less, or raise max_request_bytes on the server"
	case etcd.Transient(err):
		advice = "check the cluster's health, or raise timeout"
	case errors.As(err, new(rpctypes.EtcdError)), errors.As(err, new(interface{ GRPCStatus() *status.Status })):
		advice = "see the server's log"
	default:
		return err
	}
	return fmt.Errorf("cannot %s at %s: %s; %s", doing, c.URLs(), etcd.Reason(err), advice)
}

func (c *Connection) ExplainRead(err error) error {
	var down *UnreachableError
	switch availability := c.Availability(); {
	case errors.As(err, &down) && availability == Failed:
		return change.Errorf(change.Skipped, "its server is not ready: %s", down.Reason)
	case down != nil && availability == Stopped:
		return &UnreachableError{down.Reason, "the files stop or delete that server: start it, or remove this block"}
	}
	return c.Explain("read keys", err)
}

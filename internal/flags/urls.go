package flags

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// reservedInNames are the characters that a member's name cannot have, because
// etcd parses initial-cluster as a URL's query.
const reservedInNames = ",=&;+%"

// An endpoint is a URL that etcd accepts.
type endpoint struct {
	scheme string
	host   string // for a Unix socket, its whole address
	port   int
}

func (e endpoint) isUnix() bool { return e.scheme == "unix" || e.scheme == "unixs" }

func (e endpoint) isTLS() bool { return e.scheme == "https" || e.scheme == "unixs" }

// ip is nil for a name that only the host can resolve.
func (e endpoint) ip() net.IP {
	if e.host == "localhost" {
		return net.IPv4(127, 0, 0, 1)
	}
	return net.ParseIP(e.host)
}

func (e endpoint) sameHost(other endpoint) bool {
	return e.host == other.host || e.ip() != nil && e.ip().Equal(other.ip())
}

// collides reports whether a process cannot listen on both.
func (e endpoint) collides(other endpoint) bool {
	if e.isUnix() || other.isUnix() {
		return e.isUnix() && other.isUnix() && e.host == other.host
	}
	return e.port == other.port && e.port != 0 &&
		(e.sameHost(other) || e.ip().IsUnspecified() || other.ip().IsUnspecified())
}

// parseEndpoint's errors continue a sentence that starts with "a URL that".
func parseEndpoint(text string) (endpoint, error) {
	u, err := url.Parse(text)
	if err != nil {
		return endpoint{}, errors.New("is not of the form http://HOST:PORT")
	}
	e := endpoint{scheme: u.Scheme, host: u.Hostname()}
	switch {
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return e, errors.New("has a user, a query or a fragment")
	case !slices.Contains([]string{"http", "https", "unix", "unixs"}, u.Scheme) || !strings.HasPrefix(text, u.Scheme+":/"):
		// The parser lowers a scheme's case, which those who compare URLs do not.
		return e, errors.New("does not start with http://, https://, unix:// or unixs://")
	case e.isUnix():
		if e.host = u.Host + u.Path; e.host == "" {
			return e, errors.New("names no socket")
		}
		return e, nil
	case u.Path != "":
		return e, errors.New("has a path; etcd refuses even a trailing slash")
	}
	_, port, err := net.SplitHostPort(u.Host)
	if err != nil || port == "" {
		return e, errors.New("does not end in HOST:PORT")
	}
	if e.port, err = strconv.Atoi(port); err != nil || e.port > 65535 {
		return e, errors.New("has a port above 65535")
	}
	return e, nil
}

// IsClientURL reports whether text is one URL at which a client can reach etcd.
func IsClientURL(text string) bool {
	e, err := parseEndpoint(text)
	return err == nil && e.host != "" && (e.isUnix() || e.port != 0) && !strings.Contains(text, ",")
}

// endpoints leaves out the URLs that do not parse; parse reports those.
func endpoints(urls []string) []endpoint {
	var all []endpoint
	for _, text := range urls {
		if e, err := parseEndpoint(text); err == nil {
			all = append(all, e)
		}
	}
	return all
}

// endpoints returns the URLs that etcd runs with.
func (s Settings) endpoints(name string) []endpoint { return endpoints(s.URLs(name)) }

func checkURLs(urls []string, listen bool) error {
	for i, text := range urls {
		e, err := parseEndpoint(text)
		if err == nil && listen && !e.isUnix() && e.ip() == nil {
			err = errors.New("has no IP address; etcd listens only on an IP address, such as 0.0.0.0, or on localhost")
		}
		if err != nil && len(urls) > 1 {
			return fmt.Errorf("has, as item %d, a URL that %w", i+1, err)
		}
		if err != nil {
			return fmt.Errorf("has a URL that %w", err)
		}
	}
	return nil
}

func checkCluster(text string) error {
	var urls []string
	seen := map[endpoint]bool{}
	for i, item := range split(text) {
		name, peerURL, ok := strings.Cut(item, "=")
		peer, err := parseEndpoint(peerURL)
		switch {
		case !ok || name == "":
			return fmt.Errorf("must have items of the form NAME=URL, and item %d is not", i+1)
		case strings.ContainsAny(name, reservedInNames):
			return fmt.Errorf("has, in item %d, a name with one of the characters %q", i+1, reservedInNames)
		case err == nil && seen[peer]:
			return fmt.Errorf("has a duplicate URL in item %d; each member needs peer URLs of its own", i+1)
		}
		seen[peer] = true
		urls = append(urls, peerURL)
	}
	return checkURLs(urls, false)
}

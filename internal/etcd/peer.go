package etcd

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/coreos/go-semver/semver"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// peerTimeout bounds one question to a peer port.
const peerTimeout = 2 * time.Second

// ListedMember is an entry of a cluster's member list.
type ListedMember struct {
	ID         uint64   `json:"id"`
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerURLs"`
	ClientURLs []string `json:"clientURLs"`
	Learner    bool     `json:"isLearner"`
}

// Listed converts the member list of the client API.
func Listed(members []*pb.Member) (list []ListedMember) {
	for _, m := range members {
		list = append(list, ListedMember{ID: m.ID, Name: m.Name, PeerURLs: m.PeerURLs, ClientURLs: m.ClientURLs, Learner: m.IsLearner})
	}
	return list
}

// Served reports whether the member has ever joined: that is when it publishes
// its client URLs.
func (m ListedMember) Served() bool { return len(m.ClientURLs) > 0 }

// Label names the member in messages.
func (m ListedMember) Label() string {
	if m.Name != "" {
		return m.Name
	}
	return fmt.Sprintf("%x", m.ID)
}

// Fullest returns the first of the lists that has seen the most members join, which
// is the latest where there is no quorum to ask. It is nil if all are empty.
func Fullest(lists [][]ListedMember) (best []ListedMember) {
	most := -1
	for _, list := range lists {
		served := 0
		for _, m := range list {
			if m.Served() {
				served++
			}
		}
		if len(list) > 0 && served > most {
			best, most = list, served
		}
	}
	return best
}

// Versions are what a member says of itself and of its cluster.
type Versions struct {
	Server semver.Version
	// Cluster is nil until the members have agreed on one.
	Cluster *semver.Version
}

// PeerVersions asks a peer port, which answers without a quorum and without a
// login, and so tells a member that waits from one that is dead.
func (e Endpoint) PeerVersions(ctx context.Context) (Versions, error) {
	if e.ClientPort == nil {
		return e.versions(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var peer Versions
	var peerErr error
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		if peer, peerErr = e.versions(ctx); peerErr == nil {
			cancel()
		}
	}()
	// A member that hangs must not cost two whole timeouts.
	select {
	case <-answered:
	case <-time.After(peerTimeout / 2):
	}
	if ctx.Err() == nil {
		if v, err := e.ClientPort.versions(ctx); err == nil {
			return v, nil
		}
	}
	<-answered
	return peer, peerErr
}

func (e Endpoint) versions(ctx context.Context) (Versions, error) {
	var answer struct {
		Server  string `json:"etcdserver"`
		Cluster string `json:"etcdcluster"`
	}
	if _, err := e.get(ctx, "/version", &answer); err != nil {
		return Versions{}, err
	}
	server, err := semver.NewVersion(answer.Server)
	if err != nil {
		return Versions{}, fmt.Errorf("%s is not etcd: %w", e.URL, err)
	}
	v := Versions{Server: *server}
	// 3.0.0 stands in until every initial member has been seen.
	if cluster, err := semver.NewVersion(answer.Cluster); err == nil && answer.Cluster != "3.0.0" {
		v.Cluster = cluster
	}
	return v, nil
}

// PeerMembers returns the member list and the cluster's ID as the member behind
// a peer port knows them. Without a quorum the list may be old.
func (e Endpoint) PeerMembers(ctx context.Context) (members []ListedMember, clusterID string, err error) {
	header, err := e.get(ctx, "/members", &members)
	return members, header.Get("X-Etcd-Cluster-ID"), err
}

// PeerDowngrading reports whether a downgrade is enabled. It needs a quorum, and is the only way to ask etcd 3.5.
func (e Endpoint) PeerDowngrading(ctx context.Context) (enabled bool, err error) {
	_, err = e.get(ctx, "/downgrade/enabled", &enabled)
	return enabled, err
}

func (e Endpoint) get(ctx context.Context, path string, into any) (http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	body, header, err := e.fetch(ctx, path, 1<<20)
	if err != nil {
		return nil, err
	}
	return header, json.Unmarshal(body, into)
}

// Metrics returns a member's, in Prometheus's text format.
func (e Endpoint) Metrics(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*ProbeTimeout)
	defer cancel()
	body, _, err := e.fetch(ctx, "/metrics", 16<<20)
	return body, err
}

func (e Endpoint) fetch(ctx context.Context, path string, limit int64) ([]byte, http.Header, error) {
	network, address, config, err := e.Target()
	if err != nil {
		return nil, nil, err
	}
	scheme := "http"
	if config != nil {
		scheme = "https"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://etcd"+path, nil)
	if err != nil {
		return nil, nil, err
	}
	transport := &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return e.Dial(ctx, network, address) },
		TLSClientConfig:   config,
		DisableKeepAlives: true,
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, nil, fmt.Errorf("%s%s answered %s", e.URL, path, resp.Status)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, limit))
	return body, resp.Header, err
}

package test

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

const (
	walkPrefix = "/walk/"
	// A stall is judged after shortStall, by how many voters run. None may reach longStall, which allows for elections
	// on a very busy machine.
	shortStall, longStall = 3 * time.Second, 45 * time.Second
)

func walkKey(n int) string { return fmt.Sprintf("%s%08d", walkPrefix, n) }

// A walkWriter writes for as long as a walk lasts, and watches for outages and for a second cluster.
type walkWriter struct {
	walk      *walk
	client    *clientv3.Client
	clusterID uint64

	mu      sync.Mutex
	written int
	members []*etcdserverpb.Member
	// excused is true from a fault that the cluster cannot bear until the end of the round.
	excused bool
	breach  error
}

func (w *walk) startWriter() *walkWriter {
	var endpoints []string
	for _, m := range w.files.members {
		endpoints = append(endpoints, w.files.url(m))
	}
	ww := &walkWriter{walk: w, client: w.connect(endpoints...)}
	list := call(w.t, func(ctx context.Context) (*clientv3.MemberListResponse, error) { return ww.client.MemberList(ctx) })
	ww.clusterID, ww.members = list.Header.ClusterId, list.Members
	var writing sync.WaitGroup
	writing.Go(func() { ww.write(w.t.Context()) })
	w.t.Cleanup(writing.Wait)
	return ww
}

func (w *walkWriter) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *walkWriter) write(ctx context.Context) {
	pace := time.NewTicker(250 * time.Millisecond)
	defer pace.Stop()
	for last := time.Now(); ctx.Err() == nil; <-pace.C {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		answer, err := w.client.Put(attempt, walkKey(w.acknowledged()), "")
		list, listErr := w.client.MemberList(attempt)
		cancel()
		breach := w.judge(ctx, time.Since(last))
		w.locked(func() {
			if listErr == nil {
				w.members = list.Members
			}
			switch {
			case err == nil && answer.Header.ClusterId != w.clusterID:
				w.breach = fmt.Errorf("a second cluster, %x, took a write", answer.Header.ClusterId)
			case err == nil:
				w.written++
				last = time.Now()
			case w.excused || len(voters(w.members)) <= 2:
				// A cluster of one or two pauses for a restart, and a kill draws that out.
				last = time.Now()
			case w.breach == nil:
				w.breach = breach
			}
		})
	}
}

// judge tells a lost quorum from a slow election.
func (w *walkWriter) judge(ctx context.Context, stall time.Duration) error {
	if stall < shortStall {
		return nil
	}
	all := voters(w.listed())
	var running []string
	for _, m := range all {
		u, _ := url.Parse(m.PeerURLs[0]) // etcd has checked it
		if conn, err := w.walk.hostOf(m.PeerURLs[0]).Dial(ctx, "tcp", u.Host); err == nil {
			conn.Close()
			running = append(running, m.Name)
		}
	}
	return unless(stall < longStall && 2*len(running) > len(all), "at %s no write had gone through for %s, and of %d voters these ran: %v",
		time.Now().Format(time.TimeOnly), stall.Round(time.Second), len(all), running)
}

func voters(members []*etcdserverpb.Member) []*etcdserverpb.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m *etcdserverpb.Member) bool { return m.IsLearner })
}

func (w *walkWriter) acknowledged() (n int) {
	w.locked(func() { n = w.written })
	return n
}

// listed is the member list as of the last time that the cluster answered.
func (w *walkWriter) listed() (members []*etcdserverpb.Member) {
	w.locked(func() { members = w.members })
	return members
}

func (w *walkWriter) learn(endpoint string) {
	if known := w.client.Endpoints(); !slices.Contains(known, endpoint) {
		w.client.SetEndpoints(append(known, endpoint)...)
	}
}

func (w *walkWriter) excuse() { w.locked(func() { w.excused = true }) }

// demandService ends a round: writes go through again, to the present members alone, and no outage is excused.
func (w *walkWriter) demandService() {
	var endpoints []string
	for _, m := range w.walk.files.members {
		endpoints = append(endpoints, w.walk.files.url(m))
	}
	w.client.SetEndpoints(endpoints...)
	before := w.acknowledged()
	rig.Eventually(w.walk.t, patience, "a write", func() error { return unless(w.acknowledged() > before+1, "none goes through") })
	w.locked(func() { w.excused = false })
}

func (w *walkWriter) check() {
	w.walk.t.Helper()
	var breach error
	w.locked(func() { breach = w.breach })
	must(w.walk.t, breach)
}

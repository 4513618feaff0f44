package test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/etcdform/etcdform/test/rig"
)

const (
	walkPrefix = "/walk/"
	// A stall is judged after shortStall, by how many voters run. None may reach longStall, which allows for elections
	// on a very busy machine.
	shortStall, longStall = 3 * time.Second, 45 * time.Second
)

func walkKey(n int) string { return fmt.Sprintf("%s%08d", walkPrefix, n) }

// A walkWriter writes for as long as a walk lasts, and watches for outages and for a second cluster. It writes through
// each endpoint on its own. One connection to all of them would report outages that are none: after a power cut it can
// go on sending every write to the host that is gone.
type walkWriter struct {
	walk *walk
	// clients are by scheme.
	clients   map[string]*clientv3.Client
	clusterID uint64
	running   sync.WaitGroup
	// stops ends the writing through an endpoint.
	stops map[string]context.CancelFunc

	mu      sync.Mutex
	written int
	members []*etcdserverpb.Member
	// stallStart is when the last write went through, or when a stall was last excused.
	stallStart time.Time
	// excused is true from a fault that the cluster cannot bear until the end of the round.
	excused bool
	breach  error
}

func (w *walk) startWriter() *walkWriter {
	first := w.connect(w.files.endpoints()...)
	ww := &walkWriter{walk: w, clients: map[string]*clientv3.Client{schemeOf(first.Endpoints()[0]): first}, stops: map[string]context.CancelFunc{}}
	list := call(w.t, func(ctx context.Context) (*clientv3.MemberListResponse, error) { return first.MemberList(ctx) })
	ww.clusterID, ww.members, ww.stallStart = list.Header.ClusterId, list.Members, time.Now()
	w.t.Cleanup(ww.running.Wait)
	ww.learn(w.files.endpoints())
	ww.running.Go(func() { repeat(w.t.Context(), ww.watch) })
	return ww
}

// repeat goes at a pace that leaves the processor to the members.
func repeat(ctx context.Context, f func(context.Context)) {
	pace := time.NewTicker(250 * time.Millisecond)
	defer pace.Stop()
	for ; ctx.Err() == nil; <-pace.C {
		f(ctx)
	}
}

func (w *walkWriter) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// learn starts to write through those of the endpoints that are new.
func (w *walkWriter) learn(endpoints []string) {
	for _, endpoint := range endpoints {
		if w.stops[endpoint] != nil {
			continue
		}
		if w.clients[schemeOf(endpoint)] == nil {
			w.clients[schemeOf(endpoint)] = w.walk.connect(endpoint)
		}
		conn, err := w.clients[schemeOf(endpoint)].Dial(endpoint)
		must(w.walk.t, err)
		ctx, stop := context.WithCancel(w.walk.t.Context())
		w.stops[endpoint] = stop
		w.running.Go(func() {
			defer conn.Close()
			repeat(ctx, func(ctx context.Context) { w.write(ctx, conn) })
		})
	}
	// A client itself only logs in again.
	for scheme, c := range w.clients {
		if own := slices.DeleteFunc(slices.Collect(maps.Keys(w.stops)), func(url string) bool { return schemeOf(url) != scheme }); len(own) > 0 {
			c.SetEndpoints(own...)
		}
	}
}

func (w *walkWriter) write(ctx context.Context, conn *grpc.ClientConn) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	n := w.acknowledged()
	answer, err := etcdserverpb.NewKVClient(conn).Put(ctx, &etcdserverpb.PutRequest{Key: []byte(walkKey(n))})
	if err != nil {
		return
	}
	if id := answer.Header.ClusterId; id != w.clusterID {
		w.report(fmt.Errorf("a second cluster, %x, took a write", id))
		return
	}
	w.locked(func() { w.written, w.stallStart = max(w.written, n+1), time.Now() })
	if list, err := etcdserverpb.NewClusterClient(conn).MemberList(ctx, &etcdserverpb.MemberListRequest{Linearizable: true}); err == nil {
		w.locked(func() { w.members = list.Members })
	}
}

// report keeps the first breach.
func (w *walkWriter) report(breach error) { w.locked(func() { w.breach = cmp.Or(w.breach, breach) }) }

// stall is how long no write has gone through, with no excuse.
func (w *walkWriter) stall() (d time.Duration) {
	w.locked(func() {
		// A cluster of one or two pauses for a restart, and a kill draws that out.
		if w.excused || len(voters(w.members)) <= 2 {
			w.stallStart = time.Now()
		}
		d = time.Since(w.stallStart)
	})
	return d
}

// watch tells a lost quorum from a slow election.
func (w *walkWriter) watch(ctx context.Context) {
	if w.stall() < shortStall {
		return
	}
	all := voters(w.listed())
	var running []string
	for _, m := range all {
		if w.runs(ctx, m) {
			running = append(running, m.Name)
		}
	}
	if stall := w.stall(); stall >= longStall || (stall >= shortStall && 2*len(running) <= len(all)) {
		w.report(fmt.Errorf("at %s no write had gone through for %s, and of %d voters these ran: %v",
			time.Now().Format(time.TimeOnly), stall.Round(time.Second), len(all), running))
	}
}

// runs tries each peer port that the member may have, since the list changes before the process does.
func (w *walkWriter) runs(ctx context.Context, m *etcdserverpb.Member) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	h, listed := w.walk.hostOf(m.PeerURLs[0]), portOf(m.PeerURLs[0])
	for choice := range portChoices {
		port := listed - (listed-firstPeer)%portChoices + choice
		if conn, err := h.Dial(ctx, "tcp", fmt.Sprint(h.Address, ":", port)); err == nil {
			conn.Close()
			return true
		}
	}
	return false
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

func (w *walkWriter) excuse() { w.locked(func() { w.excused = true }) }

// demandService ends a round: writes go through again, to the present members alone, and no outage is excused.
func (w *walkWriter) demandService() {
	present := w.walk.files.endpoints()
	for endpoint, stop := range w.stops {
		if !slices.Contains(present, endpoint) {
			stop()
			delete(w.stops, endpoint)
		}
	}
	w.learn(present)
	before := w.acknowledged()
	rig.Eventually(w.walk.t, patience, "a write", func() error { return unless(w.acknowledged() > before+1, "none goes through") })
	w.locked(func() { w.excused = false })
}

func (w *walkWriter) firstBreach() (breach error) {
	w.locked(func() { breach = w.breach })
	return breach
}

func TestTheWalksWriter(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	w := &walk{operator: overSSH(t, lab, "root"), lab: lab, files: walkFiles{version: rig.V36, mirror: lab.Mirror().URL, txnOps: 128, auth: true}}
	for i, h := range lab.Hosts {
		w.files.members = append(w.files.members, newWalkMember(i, h))
	}
	w.save().apply().changed(mainCluster)
	w.writer = w.startWriter()
	w.writer.demandService()

	step(t, "a silent connection is no outage", func(t *testing.T) {
		firewall(lab.Hosts[2], fmt.Sprintf("tcp dport %d drop", w.files.members[2].clientPort), "")
		lab.Hosts[1].Sh("systemctl stop etcd-m1")
		before := w.writer.acknowledged()
		rig.Eventually(t, patience, "writes", func() error { return unless(w.writer.acknowledged() > before+16, "too few go through") })
		must(t, w.writer.firstBreach())
	})
	step(t, "a lost quorum is one", func(t *testing.T) {
		lab.Hosts[2].Sh("systemctl kill -s KILL etcd-m2; systemctl stop etcd-m2")
		rig.Eventually(t, patience, "the outage to be reported", func() error {
			breach := fmt.Sprint(w.writer.firstBreach())
			return unless(strings.Contains(breach, "of 3 voters these ran: [m0]"), "the report is %s", breach)
		})
	})
}

package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/status"
)

type facts struct {
	Cluster
	Options
	now time.Time
	// members are the members that have data on a reachable host.
	members []*memberFacts
	// hashes has a hash for each member of hashed. unhashed is why there are no hashes.
	hashed   []*memberFacts
	hashes   []etcd.Hash
	unhashed error
	// unrecorded are the continuous stores whose change log no watch writes.
	unrecorded []*config.Store
}

type memberFacts struct {
	name, host string
	// id is in hexadecimal. It and client are set for a member that serves, or is a learner.
	id      string
	learner bool
	client  *etcd.Client
	version *semver.Version
	// settings are the member's current settings, and declared are its settings in the files.
	settings, declared flags.Settings
	database           status.Database

	// before and after are nil if the metrics could not be read, and unmeasured says why.
	before, after *sample
	unmeasured    error
	// roundTrips are the recent round trips, by the peer's ID.
	roundTrips map[string]histogram

	disks []disk
	skew  time.Duration
	// machine is the same for members that share one.
	machine string
	// unread is why the disks or the clock are not known.
	unread error
}

type disk struct {
	dir  string
	free int64
	// holdsData is false for a directory with only the log.
	holdsData bool
}

func gather(ctx context.Context, c Cluster, o Options) facts {
	f := facts{Cluster: c, Options: o}
	placed := slices.DeleteFunc(slices.Clone(c.Placements), func(p site.Placement) bool { return p.Member == nil || !p.Member.HasData })
	f.members = parallel.Map(placed, func(p site.Placement) *memberFacts { return connect(ctx, p) })
	var others sync.WaitGroup
	for i, m := range f.members {
		others.Go(func() { m.unread = m.readHost(ctx, placed[i]) })
		if m.client != nil {
			defer m.client.Close()
		}
	}
	serving := slices.DeleteFunc(slices.Clone(f.members), func(m *memberFacts) bool { return m.client == nil || m.learner })
	if len(serving) > 0 {
		measuring, stop := context.WithCancel(ctx)
		others.Go(func() { keepLogBusy(measuring, serving[0].client) })
		parallel.Each(f.members, func(i int, m *memberFacts) {
			if m.client != nil {
				m.measure(ctx, placed[i].Member.MetricsAt(placed[i].Client), o)
			}
		})
		stop()
		// A watch reports on its own change log.
		f.unrecorded = slices.DeleteFunc(slices.Clone(c.Stores), func(s *config.Store) bool {
			if !s.Spec.Continuous || o.Watching || !c.Status.Healthy {
				return true
			}
			taken, err := probe.NewClaim(probe.Recording, &s.Spec).Taken(ctx, serving[0].client)
			return taken || err != nil
		})
	}
	others.Wait()
	// The hashes come last, since they would show in the metrics.
	f.hashed = serving
	if !o.SkipKeys && len(serving) > 1 {
		f.hashes, f.unhashed = hash(ctx, serving)
	}
	f.now = time.Now()
	return f
}

func connect(ctx context.Context, p site.Placement) *memberFacts {
	m := &memberFacts{
		name: p.Member.Spec.NodeName(), host: p.Site.Name(), version: p.Member.Version(), settings: p.Member.CurrentSettings, declared: p.Member.Spec.Settings,
	}
	if !p.Runs() {
		return m
	}
	c, err := etcd.Open(p.Client)
	if err != nil {
		return m
	}
	// The health check reports a member that does not serve.
	s, err := probe.Status(ctx, c)
	if err != nil || s.Leader == 0 {
		c.Close()
		return m
	}
	m.client, m.id, m.learner = c, fmt.Sprintf("%x", s.Header.MemberId), s.IsLearner
	m.database = status.Database{Member: m.name, Size: s.DbSize, InUse: s.DbSizeInUse}
	return m
}

func (m *memberFacts) readHost(ctx context.Context, p site.Placement) (err error) {
	// Two host blocks may name one machine, and cloned machines differ only in their boot ID.
	if boot, err := p.Site.ReadFile(ctx, "/proc/sys/kernel/random/boot_id"); err == nil {
		m.machine = strings.TrimSpace(string(boot))
	}
	if m.machine == "" {
		m.machine = m.host
	}
	for _, d := range []disk{{dir: p.Member.Current.DataDir, holdsData: true}, {dir: p.Member.Current.WALDir}} {
		if d.dir == "" {
			continue
		}
		if d.free, err = host.FreeSpace(ctx, p.Site, d.dir); err != nil {
			return err
		}
		m.disks = append(m.disks, d)
	}
	if !p.Member.Facts.Local {
		m.skew, err = host.ClockSkew(ctx, p.Site)
	}
	return err
}

// keepLogBusy gives an idle cluster something to sync, or its disks could not be judged. A listing of the alarms goes
// through the log, and changes no key and no revision.
func keepLogBusy(ctx context.Context, c *etcd.Client) {
	for change.Sleep(ctx, 400*time.Millisecond) == nil {
		_, _ = c.AlarmList(ctx) // the metrics show a cluster that does not answer
	}
}

func (m *memberFacts) measure(ctx context.Context, at etcd.Endpoint, o Options) {
	before, err := readSample(ctx, at)
	if err == nil {
		err = change.Sleep(ctx, o.Duration)
	}
	var after *sample
	if err == nil {
		after, err = readSample(ctx, at)
	}
	switch {
	case err != nil:
		m.unmeasured = errors.New(etcd.Reason(err))
	case after.started != before.started:
		m.unmeasured = errors.New("it restarted meanwhile")
	default:
		m.before, m.after, m.database.Quota = before, after, after.quota
		m.findRoundTrips(ctx, at, o)
	}
}

// findRoundTrips goes by the last round of watch. Otherwise it waits for etcd's next note on a peer that has been slow
// before: the counts since the member's start do not say whether that still is so.
func (m *memberFacts) findRoundTrips(ctx context.Context, at etcd.Endpoint, o Options) {
	earlier, latest := m.before.roundTrips, m.after
	if o.Earlier[m.id] != nil {
		earlier = o.Earlier[m.id]
	}
	for deadline := time.Now().Add(roundTripPeriod); ; {
		var doubtful bool
		m.roundTrips = map[string]histogram{}
		for peer, all := range latest.roundTrips {
			m.roundTrips[peer] = all.since(earlier[peer])
			_, wasSlow := all.exceeds(roundTripLimit)
			doubtful = doubtful || (wasSlow && m.roundTrips[peer].count == 0)
		}
		if !doubtful || o.Watching || time.Now().After(deadline) || change.Sleep(ctx, 2*time.Second) != nil {
			return
		}
		var err error
		if latest, err = readSample(ctx, at); err != nil {
			return
		}
	}
}

func hash(ctx context.Context, voters []*memberFacts) ([]etcd.Hash, error) {
	var clients []*etcd.Client
	for _, m := range voters {
		if first := voters[0]; m.version != nil && first.version != nil && m.version.Minor != first.version.Minor {
			return nil, fmt.Errorf("%s runs etcd %s and %s runs %s, whose hashes may differ for the same keys", first.name, first.version, m.name, m.version)
		}
		clients = append(clients, m.client)
	}
	return probe.Hashes(ctx, clients)
}

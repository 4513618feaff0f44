package run

import (
	"context"
	"slices"
	"sync"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/status"
	"github.com/etcdform/etcdform/resources/backup"
)

// Push uploads a proven snapshot to each of a cluster's stores, and fills in push. Like Save, it takes no lock.
func Push(push *backup.Push) Operation {
	return Operation{Name: "snapshot push", factsOnly: true, command: func(b *builder) error {
		catalog, err := b.run.catalog()
		if err != nil {
			return err
		} else if len(catalog.Stores) == 0 {
			return change.Refuse("cluster %s has no store: add an etcd_backup_store block with its cluster and a url", catalog.Name)
		}
		push.Name, push.Cluster = catalog.Name, catalog.Cluster
		b.run.onClose(push.Close)
		blocks := b.run.files.ByAddress()
		for _, s := range catalog.Stores {
			block := b.block(blocks[s.Address])
			block.Host, block.Needs = "", nil
			b.add(push.To(s), nil, block)
		}
		return nil
	}}
}

// Fetch brings the snapshot that fetch chooses to this machine. A file needs no cluster.
func Fetch(fetch *backup.Fetch) Operation {
	name := "snapshot fetch"
	if fetch.Verifies {
		name = "snapshot verify"
	}
	return Operation{Name: name, factsOnly: true, command: func(b *builder) (err error) {
		fetch.Address = "snapshot"
		if fetch.Choice.File == "" {
			if fetch.Catalog, err = b.run.catalog(); err != nil {
				return err
			}
			fetch.Address = b.run.files.ClusterNamed(fetch.Catalog.Name).Address
		}
		b.add(fetch, nil, engine.Block{Address: fetch.Address})
		return nil
	}}
}

// List returns a cluster's snapshots.
func List(ctx context.Context, files *config.Config, o Options) (l backup.Listing, err error) {
	err = observe(ctx, files, o, func(r *run, _ error) error {
		catalog, err := r.catalog()
		if err != nil {
			return err
		} else if len(catalog.Stores)+len(catalog.Timers) == 0 {
			return backup.ErrNoPlaces(catalog.Name)
		}
		l = catalog.List(ctx)
		return interrupted(ctx)
	})
	return l, err
}

// catalog returns the stores and the timers of the chosen cluster: those among the targets, or else all.
func (r *run) catalog() (*backup.Catalog, error) {
	s, err := r.chooseServer()
	if err != nil {
		return nil, err
	} else if s.cluster == nil {
		return nil, change.Refuse("stores, timers and survivors are those of an etcd_cluster, and %s is a service", s.declared.Address())
	}
	c := &backup.Catalog{Name: s.declared.Name(), Cluster: s.cluster}
	add := func(chosen func(*config.Block) bool) {
		for _, block := range r.files.Stores {
			if block.Cluster == s.cluster.Address && chosen(block.Block) {
				c.Stores = append(c.Stores, r.store(block))
			}
		}
		for _, block := range r.files.Backups {
			if block.Cluster == s.cluster.Address && chosen(block.Block) {
				c.Timers = append(c.Timers, r.timers(block))
			}
		}
	}
	add(r.covers)
	if len(r.options.Targets) > 0 && len(c.Stores)+len(c.Timers) > 0 {
		return c, nil
	} else if len(r.files.StoresLeftOut) > 0 {
		// Going on without a store would report success for a backup that is not there.
		return nil, r.files.Incomplete
	} else if len(r.options.Targets) > 0 {
		add(func(*config.Block) bool { return true })
	}
	return c, nil
}

func (r *run) store(block *config.Store) *backup.Store {
	s := &backup.Store{Address: block.Address, Name: block.Name, Cluster: r.files.Cluster(block.Cluster).Spec.Name, Spec: &block.Spec}
	r.onClose(s.Close)
	return s
}

// observeStores starts to list a cluster's stores, targeted or not. Call the result once the members have been observed.
func (r *run) observeStores(ctx context.Context, s server) (wait func() []status.Store) {
	var stores []*backup.Store
	for _, block := range slices.DeleteFunc(slices.Clone(r.files.Stores), func(b *config.Store) bool { return b.Cluster != s.declared.Address() }) {
		stores = append(stores, r.store(block))
	}
	observed, rows := make(chan struct{}), make(chan []status.Store, 1)
	identify := sync.OnceValue(func() site.Identity {
		<-observed
		return s.cluster.Identify(ctx)
	})
	go func() {
		rows <- parallel.Map(stores, func(s *backup.Store) status.Store { return s.Status(ctx, identify) })
	}()
	return func() []status.Store {
		close(observed)
		return <-rows
	}
}

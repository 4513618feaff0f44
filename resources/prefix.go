package resources

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/keyspace"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/spec"
)

// Prefix is one etcd_prefix block. However many keys it has, a plan has at most
// two changes: one that deletes, and one that sets.
type Prefix struct {
	Address, Prefix string
	Connection      *connect.Connection
	// Keys are under Prefix, distinct, sorted, and all to be set.
	Keys    []spec.Key
	Timeout time.Duration
	// Prunes reports whether a key under Prefix that is not among Keys is to be
	// deleted. It is nil if none is.
	Prunes func(key string) bool

	checked bool
	// unreportedDelete and unreportedSet are changes that met another client's
	// write half-way. The next plan finishes them under the same description, or it would
	// leave out what this run has already written.
	unreportedDelete, unreportedSet change.Change
}

func (p *Prefix) Plan(ctx context.Context) change.Plan {
	first, availability := !p.checked, p.Connection.Availability()
	p.checked = true
	var plan change.Plan
	switch err := p.fitsDeclaredLimit(); {
	case err != nil:
		return plan.Fail(p.Address, err)
	case availability == connect.Starting:
		return p.planUnobserved()
	}
	return p.observe(ctx, p.Connection.LinkFor(availability, first, p.Timeout).Store())
}

// Destroy deletes the keys that the block sets, and only with deleteData. It does
// not prune.
func (p *Prefix) Destroy(ctx context.Context, deleteData bool) change.Plan {
	var plan change.Plan
	if !deleteData || len(p.Keys) == 0 || p.Connection.Abandoned(ctx) {
		return plan
	}
	var deletes []keyStep
	store := p.Connection.LinkFor(p.Connection.Availability(), false, p.Timeout).Store()
	err := store.Scan(ctx, p.span(), func(key string, found keyspace.Entry) {
		if p.declares(key) {
			deletes = append(deletes, deletion(key, found))
		}
	})
	if err != nil {
		return plan.Fail(p.Address, p.Connection.ExplainRead(err))
	}
	p.schedule(&plan, deletes, &p.unreportedDelete)
	return plan
}

func (p *Prefix) key(i int) *Key { return (*Key)(&p.Keys[i]) }

func (p *Prefix) fitsDeclaredLimit() error {
	if p.Connection.Server == nil {
		return nil
	}
	limit := p.Connection.Limits().Txn.OrDefaults().RequestBytes
	for i := range p.Keys {
		if p.key(i).size() > limit {
			return p.key(i).tooLarge(limit)
		}
	}
	return nil
}

// planUnobserved plans for a server that does not serve yet. That may come up with
// data, so the change reads before it writes.
func (p *Prefix) planUnobserved() change.Plan {
	var plan change.Plan
	switch pending := p.Connection.AwaitsLogin(); {
	case pending && p.Prunes != nil:
		plan.NoteUnobserved(p.Address, "the keys cannot be read until their user or their certificate is ready, so what there is to set or prune is not yet known")
	case pending:
		plan.NoteUnobserved(p.Address, "the keys cannot be read until their user or their certificate is ready, and may turn out to need no change")
	case p.Prunes != nil:
		plan.NoteUnobserved(p.Address, "what there is to prune is only known once the server runs")
	}
	sets := make([]keyStep, len(p.Keys))
	for i := range p.Keys {
		sets[i].Key = p.key(i)
		if i < prefixDiffKeys {
			sets[i].diff = prefixKeyDiff(p.key(i), keyspace.Entry{})
		}
	}
	step := p.describe(sets)
	step.Do = func(ctx context.Context) error {
		seen := p.observe(ctx, p.Connection.Await(p.Timeout))
		if len(seen.Problems) > 0 {
			return seen.Problems[0].Err
		}
		return change.Run(ctx, seen.Changes)
	}
	plan.Add(p.Address, "", step)
	return plan
}

func (p *Prefix) observe(ctx context.Context, store *keyspace.Store) change.Plan {
	var plan change.Plan
	deletes, sets, err := p.compare(ctx, store)
	if err == nil && p.Connection.Server == nil {
		err = refuseLargeSteps(ctx, store, sets)
	}
	if err != nil {
		return plan.Fail(p.Address, p.Connection.ExplainRead(err))
	}
	// Deletes go first, since a full database takes nothing else.
	p.schedule(&plan, deletes, &p.unreportedDelete)
	p.schedule(&plan, sets, &p.unreportedSet)
	return plan
}

// compare merges the server's keys with the block's, which are in the same order,
// so that it holds no more than a page of the server's values.
func (p *Prefix) compare(ctx context.Context, store *keyspace.Store) (deletes, sets []keyStep, err error) {
	if len(p.Keys) == 0 && p.Prunes == nil {
		return nil, nil, nil
	}
	next, adjoins := 0, false
	advance := func(found keyspace.Entry) {
		key := p.key(next)
		next++
		if key.satisfiedBy(found, 0) {
			return
		}
		step := keyStep{Key: key, revision: found.Revision, adjoins: adjoins}
		adjoins = true
		if len(sets) < prefixDiffKeys {
			step.diff = prefixKeyDiff(key, found)
		}
		sets = append(sets, step)
	}
	span := keyspace.Under(p.Prefix)
	if p.Prunes == nil {
		span = p.span()
	}
	err = store.Scan(ctx, span, func(key string, found keyspace.Entry) {
		for next < len(p.Keys) && p.Keys[next].Key < key {
			advance(keyspace.Entry{})
		}
		if next < len(p.Keys) && p.Keys[next].Key == key {
			advance(found)
		} else if p.Prunes != nil && p.Prunes(key) && !record.KeptIn(key, found.Value) {
			deletes = append(deletes, deletion(key, found))
		}
		adjoins = false
	})
	if err != nil {
		return nil, nil, err
	}
	for next < len(p.Keys) {
		advance(keyspace.Entry{})
	}
	return deletes, sets, nil
}

// span is the least range that holds the block's keys, of which there must be one.
func (p *Prefix) span() keyspace.Range {
	return keyspace.Between(p.Keys[0].Key, p.Keys[len(p.Keys)-1].Key)
}

func (p *Prefix) declares(key string) bool {
	_, found := slices.BinarySearchFunc(p.Keys, key, func(k spec.Key, key string) int { return strings.Compare(k.Key, key) })
	return found
}

func deletion(key string, found keyspace.Entry) keyStep {
	return keyStep{Key: &Key{Key: key, Action: spec.KeyDelete}, revision: found.Revision}
}

// refuseLargeSteps is refuseLargeKeys for the keys of one change.
func refuseLargeSteps(ctx context.Context, store *keyspace.Store, sets []keyStep) error {
	if len(sets) == 0 {
		return nil
	}
	largest := slices.MaxFunc(sets, func(a, b keyStep) int { return a.size() - b.size() })
	finding := []keyFinding{{differs: true}}
	if err := refuseLargeKeys(ctx, store, []*Key{largest.Key}, finding); err != nil {
		return err
	}
	return finding[0].err
}

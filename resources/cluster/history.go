package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/site"
)

const historyFormat = 1

// history lists the CAs, versions and certificates that a cluster has given up, and that older files must not bring back.
// Every member has a copy, and the copies are merged, so that any one host is enough.
type history struct {
	Format int `json:"format"`
	// CAGeneration is that of the last rotation that has ended.
	CAGeneration int `json:"ca_generation,omitempty"`
	// DowngradedFrom is the version that a downgrade leaves, until the cluster has that minor again.
	DowngradedFrom string `json:"downgraded_from,omitempty"`
	// Generations has, by the address of an etcd_certificate, the generation below which all of that block's certificates are revoked.
	Generations map[string]int `json:"generations,omitempty"`
	// Certificates are by serial number. A renewal overwrites a client's file, and a CRL needs that number.
	Certificates map[string]issued `json:"certificates,omitempty"`
}

// issued is a certificate of an etcd_certificate.
type issued struct {
	Block      string    `json:"block,omitempty"`
	Generation int       `json:"generation,omitempty"`
	Expiry     time.Time `json:"expiry,omitzero"`
	Revoked    bool      `json:"revoked,omitempty"`
}

func (h history) caGeneration() int { return max(1, h.CAGeneration) }

func (h history) empty() bool {
	return h.caGeneration() == 1 && h.DowngradedFrom == "" && len(h.Generations)+len(h.Certificates) == 0
}

// binds reports whether a release that reads no history would undo a rotation, a downgrade or a revocation.
func (h history) binds() bool {
	return h.caGeneration() > 1 || h.DowngradedFrom != "" || len(h.revoked()) > 0
}

func (h history) revoked() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(h.Certificates)), func(serial string) bool { return !h.Certificates[serial].Revoked })
}

// with returns a history that has all of both.
func (h history) with(other history) history {
	merged := history{
		CAGeneration: max(h.CAGeneration, other.CAGeneration), DowngradedFrom: max(h.DowngradedFrom, other.DowngradedFrom),
		Generations: map[string]int{}, Certificates: map[string]issued{},
	}
	for _, one := range []history{h, other} {
		for block, generation := range one.Generations {
			merged.Generations[block] = max(merged.Generations[block], generation)
		}
		for serial, c := range one.Certificates {
			known := merged.Certificates[serial]
			c.Revoked, c.Block = c.Revoked || known.Revoked, cmp.Or(c.Block, known.Block)
			merged.Certificates[serial] = c
		}
	}
	return merged
}

// withIssued adds a block's certificate, if the text has one.
func (h history) withIssued(block string, cert []byte) history {
	chain := pki.ParseChain(cert)
	if len(chain) == 0 {
		return h
	}
	return h.with(history{Certificates: map[string]issued{
		pki.SerialOf(cert): {Block: block, Generation: pki.GenerationOf(cert), Expiry: chain[0].NotAfter.UTC()},
	}})
}

func (h history) knows(block string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(h.Certificates)), func(c issued) bool { return c.Block == block })
}

// validBelow returns the serial numbers of a block's certificates that still log in, and are older than a generation.
func (h history) validBelow(block string, generation int) (serials []string) {
	for serial, c := range h.Certificates {
		if c.Block == block && c.Generation < generation && !c.Revoked && time.Now().Before(c.Expiry) {
			serials = append(serials, serial)
		}
	}
	return serials
}

func (n *instance) historyPath() string { return path.Join(n.dir(), "history.json") }

func (n *instance) readHistory(ctx context.Context) error {
	return readStored(ctx, n, n.historyPath(), historyFormat, &n.history, &n.history.Format)
}

// readStored decodes a file that the other members have too. format points into the value.
func readStored[T history | storedRotation](ctx context.Context, n *instance, file string, newest int, value *T, format *int) error {
	text, err := n.site.ReadFile(ctx, file)
	if err != nil {
		return host.UnlessAbsent(err)
	}
	switch err := json.Unmarshal(text, value); {
	case *format > newest:
		return newerFormat(file, *format)
	case err != nil || *format == 0:
		return damaged(file)
	}
	return nil
}

func damaged(file string) error {
	return change.Refuse("%s is damaged: delete it, and apply writes it again from what the other members have", file)
}

func (o *observation) mergeHistories() {
	recorded := history{Certificates: map[string]issued{}}
	for _, serial := range o.cluster.RecordedRevoked {
		recorded.Certificates[serial] = issued{Revoked: true}
	}
	o.history = history{}.with(recorded)
	for _, n := range o.where(func(n *instance) bool { return isDeclared(n) || hasData(n) }) {
		o.history = o.history.with(n.history)
	}
}

// planHistory returns the changes that bring an instance's copy up to date.
func (n *instance) planHistory(ctx context.Context, h history) ([]change.Change, error) {
	switch {
	case !h.empty():
		h.Format = historyFormat
		return converge.File{Path: n.historyPath(), Content: converge.JSON(h), Mode: 0o644}.Plan(ctx, n.site)
	case n.history.Format != 0:
		return converge.Absent(ctx, n.site, n.historyPath())
	}
	return nil, nil
}

func (n *instance) writeHistory(ctx context.Context, h history) error {
	if h.binds() {
		if err := n.raiseFormat(ctx); err != nil {
			return err
		}
	}
	changes, err := n.planHistory(ctx, h)
	if err != nil {
		return err
	}
	return change.Run(ctx, changes)
}

// storeHistory writes to every member's host that answers.
func (o *observation) storeHistory(ctx context.Context, h history) error {
	o.history = h
	return site.ForEach(o.where(isDeclared), func(n *instance) error { return n.writeHistory(ctx, h) })
}

// NoteIssued has the members remember certificates of a block, so that those can be revoked when their files are gone. The
// newest comes last.
func (c *Cluster) NoteIssued(ctx context.Context, block string, certs ...[]byte) error {
	o, err := c.latest(ctx)
	if err != nil {
		return err
	}
	c.noting.Lock()
	defer c.noting.Unlock()
	h := o.history
	for _, cert := range certs {
		if o.isOurs(cert) {
			h = h.withIssued(block, cert)
		}
	}
	if generation := pki.GenerationOf(certs[len(certs)-1]); generation > 1 && len(h.validBelow(block, generation)) == 0 {
		h = h.with(history{Generations: map[string]int{block: generation}})
	}
	h = h.with(history{}) // a copy, since other readers may have the maps
	maps.DeleteFunc(h.Certificates, func(_ string, c issued) bool { return !c.Revoked && time.Now().After(c.Expiry) })
	o.history = h
	// The next apply copies it to the hosts that fail now.
	errs := parallel.Map(o.where(isDeclared), func(n *instance) error { return n.writeHistory(ctx, h) })
	if slices.Contains(errs, nil) {
		return nil
	}
	return errors.Join(fmt.Errorf("no member of cluster %s could store the certificate's serial number", c.Spec.Name), errors.Join(errs...))
}

// Revoked returns the serial numbers that the last observation knew as revoked.
func (c *Cluster) Revoked() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last == nil {
		return c.RecordedRevoked
	}
	return c.last.history.revoked()
}

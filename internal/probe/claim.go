package probe

import (
	"context"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/spec"
)

// A Claim must be renewed every ClaimPeriod, and ends claimTTL after its holder.
const (
	ClaimPeriod = 2 * time.Second
	claimTTL    = 6 * time.Second
)

// A Claim lets one of several processes do a piece of work. It is a lease whose ID follows from the work's name, so it
// changes no key and no revision. A lease has no owner, so the holder also has a lease with a random ID. That lease is
// renewed first, and so ends first: while it exists, the work's lease is still the holder's.
type Claim struct {
	work, own int64
	held      bool
}

// Work is what is claimed for a store.
type Work string

// The kinds of work.
const (
	Pushing   Work = "push"
	Recording Work = "change log"
)

// NewClaim returns a claim that is not held yet.
func NewClaim(work Work, s *spec.Store) *Claim {
	// The same path on two machines may be two directories.
	place, _ := os.Hostname() // without it, the path alone decides
	if s.S3 != nil {
		place = s.S3.Endpoint
	}
	sum := fnv.New64a()
	fmt.Fprint(sum, "etcdform ", work, " ", s.URL, " ", place)
	return &Claim{work: int64(sum.Sum64()>>1) | 1, own: rand.Int64N(math.MaxInt64) | 1}
}

// Hold takes or renews the claim, and reports whether the work is this process's.
func (c *Claim) Hold(ctx context.Context, client *etcd.Client) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
	defer cancel()
	for _, id := range []int64{c.own, c.work} {
		if !c.held {
			break
		}
		exists, err := client.Renew(ctx, id)
		if err != nil {
			return false, err
		}
		c.held = exists
	}
	if c.held {
		return true, nil
	}
	if taken, err := c.Taken(ctx, client); err != nil || taken {
		return false, err
	}
	err := client.GrantID(ctx, c.own, int64(claimTTL.Seconds()))
	if err == nil || etcd.Is(err, rpctypes.ErrLeaseExist) {
		err = client.GrantID(ctx, c.work, int64(claimTTL.Seconds()))
	}
	c.held = err == nil
	switch {
	case etcd.Is(err, rpctypes.ErrLeaseExist):
		return false, nil
	case etcd.Is(err, rpctypes.ErrNoSpace, rpctypes.ErrCorrupt):
		// Under an alarm etcd grants no lease, and work that is done twice is better than none.
		return true, nil
	}
	return c.held, err
}

// Taken reports whether any process holds the claim.
func (c *Claim) Taken(ctx context.Context, client *etcd.Client) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
	defer cancel()
	lease, err := client.TimeToLive(ctx, clientv3.LeaseID(c.work))
	return err == nil && lease.TTL >= 0, err
}

// Release works also after ctx has ended. Should it fail, the leases end by themselves.
func (c *Claim) Release(ctx context.Context, client *etcd.Client) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), etcd.ProbeTimeout)
	defer cancel()
	if !c.held {
		return
	}
	c.held = false
	if _, err := client.Revoke(ctx, clientv3.LeaseID(c.own)); err == nil {
		_, _ = client.Revoke(ctx, clientv3.LeaseID(c.work))
	}
}

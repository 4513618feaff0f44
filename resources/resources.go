// Package resources gives each block type its meaning and its changes. It is
// not a stable API.
package resources

import (
	"context"

	"github.com/etcdform/etcdform/internal/change"
)

// Pruned removes what a block that has left the files had made. Data stays.
type Pruned struct{ change.Resource }

func (o Pruned) Plan(ctx context.Context) change.Plan { return o.Destroy(ctx, false) }

// Verdict is a plan that needs no facts from any host.
type Verdict change.Plan

func (v Verdict) Plan(context.Context) change.Plan { return change.Plan(v) }

func (Verdict) Destroy(context.Context, bool) change.Plan { return change.Plan{} }

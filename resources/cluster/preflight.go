package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/site"
)

const (
	// logSpace is etcd's two preallocated log segments, with a margin.
	logSpace = 160 << 20
	// installSpace is the three programs of a release.
	installSpace = 100 << 20
)

// checkHost looks for what would fail a change halfway.
func (o *observation) checkHost(ctx context.Context, n *instance, installs bool) error {
	var errs []error
	if !n.member.HasData {
		need := int64(logSpace)
		for _, other := range o.where((*instance).votes) {
			// The leader's snapshot arrives beside the database that it replaces.
			need = max(need, logSpace+2*other.probed.Status.DbSize)
		}
		errs = append(errs, site.CheckSpace(ctx, n.site, n.desired.service.DataDir, need))
	}
	// The alarm would come only with the next write, after the roll has ended.
	if quota, _ := strconv.ParseInt(n.desired.settings.Text("quota_backend_bytes"), 10, 64); quota > 0 && n.member.CurrentSettings.Text("quota_backend_bytes") != n.desired.settings.Text("quota_backend_bytes") {
		for _, other := range o.where((*instance).votes) {
			if size := other.probed.Status.DbSize; quota <= size {
				return change.Refuse("quota_backend_bytes is %d, but the database has %d bytes already, so the cluster would take no more writes", quota, size)
			}
		}
	}
	if installs && n.member.Installer.OnHost() {
		errs = append(errs, site.CheckSpace(ctx, n.site, n.member.Facts.Layout.Installs(), installSpace))
	}
	if n.desired.renewing && !n.member.Facts.Local {
		errs = append(errs, o.checkClock(ctx, n))
	}
	return errors.Join(errs...)
}

func (o *observation) checkClock(ctx context.Context, n *instance) error {
	out, err := n.site.Run(ctx, "date", "+%s")
	if err != nil {
		return fmt.Errorf("read the clock: %w", err)
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64)
	if err != nil {
		return fmt.Errorf("read the clock: %w", err)
	}
	if skew := time.Until(time.Unix(seconds, 0)); skew < -pki.Backdate || skew > o.cluster.Spec.TLS.Validity {
		return change.Refuse("the host's clock differs from this machine's by %s, so it would not accept a certificate issued now: set the one that is wrong", skew.Round(time.Second))
	}
	return nil
}

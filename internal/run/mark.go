package run

import (
	"bytes"
	"context"
	"encoding/json"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/applied"
	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/site"
)

// A markPlace is where a host keeps the applied.Mark of one cluster or service.
type markPlace struct {
	site    *site.Site
	address string
}

// A markCopy is what a place has. file is empty if the host did not answer.
type markCopy struct {
	site *site.Site
	file string
	mark applied.Mark
}

func (r *run) markPlaces() (places []markPlace) {
	add := func(on, address string) {
		if p := (markPlace{r.hosts[on], address}); !slices.Contains(places, p) {
			places = append(places, p)
		}
	}
	for _, s := range r.servers {
		for _, service := range s.declared.Services {
			add(service.Host, service.Address)
		}
		if c := s.declared.Cluster; c != nil {
			for _, m := range c.Spec.Members {
				add(m.Spec.Host, c.Address)
			}
		}
	}
	return places
}

func (p markPlace) read(ctx context.Context) markCopy {
	facts, err := p.site.Facts(ctx)
	if err != nil {
		return markCopy{}
	}
	c := markCopy{site: p.site, file: facts.Layout.Applied(p.address)}
	text, err := p.site.ReadFile(ctx, c.file)
	if host.UnlessAbsent(err) != nil {
		return markCopy{}
	}
	// A damaged copy is written again from the others.
	if json.Unmarshal(text, &c.mark) != nil && c.mark.Format <= applied.Format {
		c.mark = applied.Mark{}
	}
	return c
}

// keepMark has an apply, a restore or a destroy leave its mark before its first change, and stops an unattended run whose files are
// older than the mark.
func (r *run) keepMark(ctx context.Context, graph *engine.Graph) error {
	unattended := r.options.Unattended
	if !r.op.writes && unattended == nil {
		return nil
	}
	digest := sync.OnceValue(func() string {
		if r.op.destroys {
			return ""
		} else if unattended != nil {
			return unattended.Digest
		}
		return r.files.Digest()
	})
	read := sync.OnceValues(func() (applied.Mark, []markCopy) {
		copies := parallel.Map(r.markPlaces(), func(p markPlace) markCopy { return p.read(ctx) })
		var marks []applied.Mark
		for _, c := range copies {
			marks = append(marks, c.mark)
		}
		if len(r.files.Members()) == 0 {
			return r.recorded.Applied, nil
		}
		return applied.Newest(marks), copies
	})
	if unattended != nil {
		if last, _ := read(); last.Format > applied.Format || !unattended.Follower.Follows(last, applied.Files{Digest: digest(), Modified: r.files.Modified()}) {
			return outdatedFiles(last)
		}
	}
	// The digest and the marks are ready by the time that the check ends.
	go digest()
	go read()
	graph.Checked = func(ctx context.Context, changes bool) {
		// A run that changes nothing leaves a host without a mark as it is.
		if last, copies := read(); last.Format <= applied.Format && (changes || (last.Serial != 0 && !r.op.destroys)) {
			holder := record.NewHolder(r.op.Name)
			r.writeMark(ctx, last.Next(digest(), holder.User+" on "+holder.Machine, time.Now()), copies)
		}
	}
	return nil
}

func outdatedFiles(last applied.Mark) error {
	const unchanged = ", so watch changes nothing from these files. "
	when := last.Time.Format(time.RFC3339)
	switch {
	case last.Serial == 0:
		return change.OutdatedFiles.Errorf(change.Refused, "the hosts that knew of the last apply or destroy are unreachable, or empty"+unchanged+
			"If these are the right ones, restart watch")
	case last.Digest == "":
		return change.OutdatedFiles.Errorf(change.Refused, "%s ran a destroy at %s"+unchanged+"To undo the destroy, run `"+hint.Apply+"`", last.By, when)
	}
	return change.OutdatedFiles.Errorf(change.Refused, "%s applied other files at %s"+unchanged+
		"Give it the newer files and the same variables. If these are the right ones, run `"+hint.Apply+"` with them once", last.By, when)
}

// writeMark does not fail the run: an apply in an emergency must not depend on it, and one copy is enough.
func (r *run) writeMark(ctx context.Context, next applied.Mark, copies []markCopy) {
	if u := r.options.Unattended; u != nil {
		u.Follower.Applied(next)
	}
	if len(r.files.Members()) == 0 {
		r.mark = next
	}
	parallel.Each(copies, func(_ int, c markCopy) {
		if c.file == "" || (c.mark.Serial == next.Serial && c.mark.Digest == next.Digest) {
			return
		}
		if err := c.site.WriteFile(ctx, c.file, bytes.NewReader(converge.JSON(next)), host.Access{Mode: 0o600}); err != nil {
			r.options.Logger.WarnContext(ctx, "watch may not learn of this run", "host", c.site.Name(), "error", err)
		}
	})
}

// removeMarks follows the deletion of the data, after which watch has nothing to start. Hosts that a cluster has left have a mark too.
func (r *run) removeMarks(ctx context.Context, result *engine.Result) {
	places := r.markPlaces()
	for _, s := range r.servers {
		if s.cluster == nil {
			continue
		}
		for _, on := range s.cluster.Sites {
			if p := (markPlace{on, s.cluster.Address}); s.cluster.HostError(on) == nil && !slices.Contains(places, p) {
				places = append(places, p)
			}
		}
	}
	parallel.Each(places, func(_ int, p markPlace) {
		destroyed := slices.ContainsFunc(result.Outcomes, func(o engine.Outcome) bool { return o.Address == p.address && o.Err == nil })
		if c := p.read(ctx); destroyed && !result.Refused && c.mark.Serial != 0 && p.site.RemoveAll(ctx, c.file) == nil {
			facts, _ := p.site.Facts(ctx) // read has had them
			_ = host.RemoveEmpty(ctx, p.site, append([]string{path.Dir(c.file)}, facts.Layout.Upwards(path.Dir(path.Dir(c.file)))...)...)
		}
	})
}

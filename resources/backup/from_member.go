package backup

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/raftlog"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/snapshot"
)

// fromMember makes a snapshot of one survivor's data. It changes nothing on the hosts.
func (f *Fetch) fromMember(ctx context.Context) error {
	placements, restoring, err := f.Catalog.Cluster.Survivors(ctx)
	if err != nil {
		return err
	} else if !restoring {
		if err := site.CheckNoQuorum(ctx, placements); err != nil {
			return err
		}
	}
	p, files, err := findSurvivor(ctx, placements, f.Choice.Member, restoring)
	if err != nil {
		return err
	}
	dir, err := f.work.renew()
	if err != nil {
		return err
	}
	s := &snapshot.Source{Location: "member " + p.Label(), Survivor: p.Name}
	// The files come first even if the member runs: its log has acknowledged writes that it has not heard to be agreed.
	found, err := copyFiles(ctx, f.Tools.Storage, p, files, filepath.Join(dir, "files"))
	if err != nil && p.Runs() && ctx.Err() == nil {
		if live, liveErr := askRunning(ctx, p, dir); liveErr == nil {
			found, err = survivor{copied: live, position: snapshot.Position{Voter: true}, logError: err}, nil
		}
	}
	if err != nil {
		return fmt.Errorf("member %s: %w%s", p.Label(), err, othersWithData(placements, p.Name))
	}
	if s.File, err = f.Tools.Storage.Inspect(found.copied.file); err != nil {
		return err
	}
	s.Annotate(snapshot.Note{EtcdVersion: found.copied.version, Cluster: f.Catalog.Name, Time: time.Now().UTC()})
	if found.logError != nil {
		s.Warnings = append(s.Warnings, describeLogError(p, found.logError))
	}
	if !found.position.Voter {
		s.Warnings = append(s.Warnings, fmt.Sprintf("member %s is a learner or was removed, so its data may be far behind", p.Label()))
	}
	if !restoring {
		s.Warnings = append(s.Warnings, compareSurvivors(ctx, p, placements)...)
	}
	f.Source = s
	return nil
}

// findSurvivor chooses the host that has the member's data: the files may name a new host while the data is on the old host.
func findSurvivor(ctx context.Context, placements []site.Placement, name string, restoring bool) (site.Placement, dataFiles, error) {
	named := slices.DeleteFunc(slices.Clone(placements), func(p site.Placement) bool { return p.Name != name })
	// A declared member comes first. In the middle of a restore its data, if any, is already the survivor's.
	if at := slices.IndexFunc(named, func(p site.Placement) bool { return p.Member != nil && (p.Member.HasData || p.Runs()) }); at >= 0 {
		return named[at], filesOf(named[at].Member.Current), nil
	}
	for _, p := range slices.Backward(named) {
		if p.Member == nil || !restoring {
			continue
		}
		// The restore that was killed has renamed the data.
		if database, log, err := p.Member.RenamedData(ctx); err != nil || database != "" {
			return p, dataFiles{database, log}, err
		}
	}
	unreachable := site.ForEach(named, func(p site.Placement) error { return p.Unreachable })
	return site.Placement{}, dataFiles{}, errors.Join(unreachable,
		change.DataMissing.Errorf(change.Refused, "no host that answers has data of a member %s%s", name, othersWithData(placements, name)))
}

// othersWithData is the end of an error.
func othersWithData(placements []site.Placement, except string) string {
	var names []string
	for _, p := range placements {
		if p.Member != nil && p.Member.HasData && p.Name != except {
			names = append(names, p.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return ". Give " + hint.FromMember + " one of those that have data: " + strings.Join(names, ", ")
}

func askRunning(ctx context.Context, p site.Placement, dir string) (takenSnapshot, error) {
	live, err := etcd.ProbeSurvivor(ctx, p.Client)
	if err != nil {
		return takenSnapshot{}, err
	}
	return downloadFrom(ctx, live.Endpoint, dir)
}

// compareSurvivors warns of each member that has, or may have, later writes.
func compareSurvivors(ctx context.Context, chosen site.Placement, placements []site.Placement) (warnings []string) {
	others := slices.DeleteFunc(slices.Clone(placements), func(p site.Placement) bool {
		return p.Label() == chosen.Label() || p.Member == nil || !p.Member.HasData
	})
	if len(others) == 0 {
		return nil
	}
	type reading struct {
		end raftlog.End
		err error
	}
	readings := parallel.Map(append(others, chosen), func(p site.Placement) (r reading) {
		r.end, r.err = p.Member.Log().End(ctx)
		return r
	})
	own := readings[len(others)]
	for i, p := range others {
		switch r := readings[i]; {
		case r.err != nil || own.err != nil:
			warnings = append(warnings, fmt.Sprintf("member %s may be further ahead, but the logs cannot be compared: %v",
				p.Label(), errors.Join(r.err, own.err)))
		case r.end.Compare(own.end) > 0:
			warnings = append(warnings, fmt.Sprintf("member %s is further ahead: its log ends at entry %d of term %d, and that of %s at entry %d of term %d. "+
				"To keep those writes too, give "+hint.FromMember+" %s", p.Label(), r.end.Index, r.end.Term, chosen.Name, own.end.Index, own.end.Term, p.Name))
		}
	}
	return warnings
}

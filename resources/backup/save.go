package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/scratch"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/snapshot"
)

// Save is the snapshot save command.
type Save struct {
	// Name is the cluster's.
	Address, Name string
	Cluster       site.Cluster
	// File is on this machine.
	File string
	// Storage reads a member's files if no member gives a snapshot. It may be nil.
	Storage snapshot.Storage

	saved    bool
	warnings []string
}

// Destroy implements change.Resource. A command declares nothing to destroy.
func (*Save) Destroy(context.Context, bool) change.Plan { return change.Plan{} }

func (s *Save) Plan(context.Context) (plan change.Plan) {
	if s.saved {
		for _, warning := range s.warnings {
			plan.Notef(s.Address, change.Warning, "%s", warning)
		}
		return plan
	}
	if err := checkReplaceable(s.File); err != nil {
		return plan.Fail(s.Address, err)
	}
	// Only a plan has notes, so a second plan gives the warnings.
	plan.Add(s.Address, "", change.Change{Kind: change.Snapshot, Subject: s.File, Summary: "save a snapshot in " + s.File, Replans: true, Do: s.save})
	return plan
}

func (s *Save) save(ctx context.Context) error {
	dir := filepath.Dir(s.File)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	scratch.Sweep(dir)
	work, err := scratch.New(dir)
	if err != nil {
		return err
	}
	defer work.Remove()
	s.warnings = nil
	taken, err := s.take(ctx, work.Path)
	if err != nil {
		return err
	}
	if taken.corrupt {
		s.warnings = append(s.warnings, "the CORRUPT alarm is raised, so the data in this snapshot may be damaged")
	}
	note, err := json.Marshal(snapshot.Note{Format: 1, EtcdVersion: taken.version, Cluster: s.Name, Time: time.Now().UTC().Truncate(time.Second)})
	if err != nil {
		return err
	}
	here := &host.Local{}
	if err := here.Rename(ctx, taken.file, s.File); err != nil {
		return err
	}
	s.saved = true
	return here.WriteFile(ctx, s.File+snapshot.NoteSuffix, bytes.NewReader(append(note, '\n')), host.Access{Mode: 0o600})
}

// takenSnapshot is a verified snapshot that is not in its place yet.
type takenSnapshot struct {
	file, version string
	corrupt       bool
}

func (s *Save) take(ctx context.Context, dir string) (takenSnapshot, error) {
	placements, err := s.Cluster.Placements(ctx)
	if err != nil {
		return takenSnapshot{}, err
	}
	c, err := etcd.Connect(ctx, site.Endpoints(placements), etcd.ProbeTimeout)
	if err != nil {
		return s.takeFromSurvivor(ctx, placements, dir, err)
	}
	defer c.Close()
	return download(ctx, c, dir)
}

func download(ctx context.Context, c *etcd.Client, dir string) (takenSnapshot, error) {
	status, err := probe.Status(ctx, c)
	if err != nil {
		return takenSnapshot{}, errors.New(etcd.Reason(err))
	}
	taken := takenSnapshot{file: filepath.Join(dir, "snapshot"), version: status.Version, corrupt: etcd.Corrupt(status)}
	return taken, stream(ctx, c, func(r io.Reader) error {
		return new(host.Local).WriteFile(ctx, taken.file, r, host.Access{Mode: 0o600})
	})
}

func downloadFrom(ctx context.Context, e etcd.Endpoint, dir string) (takenSnapshot, error) {
	c, err := etcd.Open(e)
	if err != nil {
		return takenSnapshot{}, err
	}
	defer c.Close()
	return download(ctx, c, dir)
}

func stream(ctx context.Context, c *etcd.Client, save func(io.Reader) error) error {
	if err := c.SaveSnapshot(ctx, save); err != nil {
		return errors.New(etcd.Reason(err))
	}
	return nil
}

// checkReplaceable lets a snapshot take the place of an earlier one, and of
// nothing else.
func checkReplaceable(file string) error {
	info, err := os.Stat(file)
	if err != nil || (info.Mode().IsRegular() && info.Size() == 0) {
		return host.UnlessAbsent(err)
	}
	if info.Mode().IsRegular() {
		f, err := os.Open(file)
		if err != nil {
			return err
		}
		defer f.Close()
		if snapshot.HasMagic(f) {
			return nil
		}
	}
	return change.Refuse("%s exists and is not a snapshot: give "+hint.File+" another name", file)
}

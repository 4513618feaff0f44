package resources

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/host"
)

// NoteSuffix turns a snapshot's path into that of its SnapshotNote.
const NoteSuffix = ".json"

// SnapshotNote is what a snapshot does not say of itself.
type SnapshotNote struct {
	Format      int       `json:"format"`
	EtcdVersion string    `json:"etcd_version"`
	Cluster     string    `json:"cluster"`
	Time        time.Time `json:"time"`
}

// once is embedded by the work of a command, which declares nothing to destroy.
type once struct{}

// Destroy implements change.Resource.
func (once) Destroy(context.Context, bool) change.Plan { return change.Plan{} }

// SnapshotSave is the snapshot save command.
type SnapshotSave struct {
	once
	Address, Cluster string
	Route            Route
	// File is on this machine.
	File string
}

// Plan implements change.Resource.
func (s *SnapshotSave) Plan(context.Context) (plan change.Plan) {
	if err := checkReplaceable(s.File); err != nil {
		plan.Fail(s.Address, err)
		return plan
	}
	plan.Add(s.Address, "", change.Change{Summary: "save a snapshot in " + s.File, Do: s.save})
	return plan
}

func (s *SnapshotSave) save(ctx context.Context) error {
	endpoints, err := s.Route.Endpoints(ctx)
	if err != nil {
		return err
	}
	c, err := etcd.Connect(ctx, endpoints, etcd.ProbeTimeout)
	if err != nil {
		return fmt.Errorf("%w\nA member without a quorum may lack the latest writes. To save what one still has: etcdform ctl -- snapshot save FILE", err)
	}
	defer c.Close()
	call, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
	defer cancel()
	status, err := c.Status(call, c.Endpoint.URL)
	if err != nil {
		return errors.New(etcd.Reason(err))
	}
	here, private := &host.Local{}, host.Access{Mode: 0o600}
	note, err := json.Marshal(SnapshotNote{Format: 1, EtcdVersion: status.Version, Cluster: s.Cluster, Time: time.Now().UTC().Truncate(time.Second)})
	if err != nil {
		return err
	}
	if err := c.SaveSnapshot(ctx, func(r io.Reader) error { return here.WriteFile(ctx, s.File, r, private) }); err != nil {
		return errors.New(etcd.Reason(err))
	}
	return here.WriteFile(ctx, s.File+NoteSuffix, bytes.NewReader(append(note, '\n')), private)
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
		const boltMagic, offset = 0xED0CDAED, 16
		var magic [4]byte
		if _, err := f.ReadAt(magic[:], offset); err == nil && binary.LittleEndian.Uint32(magic[:]) == boltMagic {
			return nil
		}
	}
	return change.Refuse("%s exists and is not a snapshot: give --file another name", file)
}

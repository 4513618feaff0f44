package cluster

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/spec"
)

// backedUpCAs are what an encrypted backup has beside the snapshot, as a tar archive. Its arrays are by side.
type backedUpCAs struct {
	// In a rotation, current are the new CAs, and the history has their generation.
	current, old [len(spec.Sides)]*pki.Authority
	history      history
}

const (
	archivedHistory = "history.json"
	archivedOld     = "old-"
)

// ExportCAs returns the archive for a backup, from the last observation. It is nil for a cluster without TLS. It has only
// keys that the hosts have: those that the files name stay on the operator's machine.
func (c *Cluster) ExportCAs(ctx context.Context) ([]byte, error) {
	o, err := c.latest(ctx)
	if err != nil {
		return nil, err
	}
	cas := backedUpCAs{history: o.history}
	cas.history.Format, cas.history.DowngradedFrom = historyFormat, ""
	for side, s := range spec.Sides {
		if o.rotation == nil {
			cas.current[side], _ = o.storedAuthority(side)
			continue
		}
		cas.history.CAGeneration, cas.old[side], cas.current[side] = o.rotation.generation, o.rotation.old[side], o.rotation.next[side]
		if given := o.givenAuthority(s); given == cas.current[side] {
			if cas.current[side], err = pki.ParseAuthority(pki.Pair{Cert: given.Cert}); err != nil {
				return nil, err
			}
		}
	}
	if cas.current == [len(spec.Sides)]*pki.Authority{} {
		return nil, nil
	}
	return cas.archive()
}

func (b backedUpCAs) archive() ([]byte, error) {
	files := map[string][]byte{archivedHistory: converge.JSON(b.history)}
	for side, s := range spec.Sides {
		for name, ca := range map[string]*pki.Authority{s.CAFile: b.current[side], archivedOld + s.CAFile: b.old[side]} {
			if ca != nil {
				files[name+".crt"], files[name+".key"] = ca.Cert, ca.Key
			}
		}
	}
	maps.DeleteFunc(files, func(_ string, content []byte) bool { return content == nil })
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := w.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Mode: 0o600, ModTime: time.Now()}); err != nil {
			return nil, err
		}
		if _, err := w.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}

func readBackedUpCAs(archive []byte) (b backedUpCAs, err error) {
	files := map[string][]byte{}
	for r := tar.NewReader(bytes.NewReader(archive)); err == nil; {
		var header *tar.Header
		if header, err = r.Next(); err == nil {
			files[header.Name], err = io.ReadAll(r)
		}
	}
	if !errors.Is(err, io.EOF) {
		return b, err
	}
	if err := json.Unmarshal(files[archivedHistory], &b.history); b.history.Format > historyFormat {
		return b, newerFormat(archivedHistory, b.history.Format)
	} else if err != nil {
		return b, err
	}
	for side, s := range spec.Sides {
		for name, ca := range map[string]**pki.Authority{s.CAFile: &b.current[side], archivedOld + s.CAFile: &b.old[side]} {
			if files[name+".crt"] == nil {
				continue
			}
			if *ca, err = pki.ParseAuthority(pki.Pair{Cert: files[name+".crt"], Key: files[name+".key"]}); err != nil {
				return b, fmt.Errorf("%s.crt: %w", name, err)
			}
		}
	}
	return b, nil
}

// takeCAs lets a restore go on as if the hosts had a backup's CAs, where they have none of their own.
func (o *observation) takeCAs(archive []byte) error {
	if archive == nil || !o.tls().Enabled {
		return nil
	}
	b, err := readBackedUpCAs(archive)
	if err != nil {
		return change.Refuse("the CAs in the backup cannot be read: %w", err)
	}
	onHosts, _ := o.storedAuthority(spec.ClientSide)
	cas, generation := b.current, b.history.caGeneration()
	// A rotation is taken up again only if the files pause it. Otherwise it may have ended since.
	paused := b.old[spec.ClientSide] != nil && onHosts == nil && o.tls().KeepOldCA
	if paused || (onHosts != nil && onHosts.ID() == b.old[spec.ClientSide].ID()) {
		cas, b.history.CAGeneration = b.old, generation-1
	}
	switch outdated := o.tls().CAGeneration > generation; {
	case onHosts == nil && outdated:
		o.notes.Addf(change.Warning, "the backup's CAs are of generation %d, and are not used, since ca_generation is higher. "+
			"If that rotation never took place, set ca_generation = %[1]d before you restore", generation)
		return nil
	case onHosts != nil && onHosts.ID() != cas[spec.ClientSide].ID():
		if !outdated {
			o.notes.Addf(change.Warning, "the hosts keep their CAs, which are not the backup's, so certificates from the time of the backup will not work. "+
				"If this cluster was created empty in place of the lost one, run `"+hint.Destroy+" "+hint.DeleteData+
				"` first, and the restore brings the backup's CAs")
		}
		return nil
	}
	o.history = o.history.with(b.history)
	for side, ca := range cas {
		if stored, _ := o.storedAuthority(side); ca != nil && (stored == nil || (stored.ID() == ca.ID() && stored.Key == nil)) {
			for _, n := range o.where(isDeclared) {
				n.stored[side] = ca.Pair
			}
		}
	}
	if paused {
		rotation := storedRotation{Format: rotationFormat, Generation: generation}
		for side := range spec.Sides {
			rotation.Sides[side] = storedSide{OldCAs: string(b.old[side].Cert), NewCA: string(b.current[side].Cert), NewKey: string(b.current[side].Key)}
		}
		o.where(isDeclared)[0].rotation = rotation
	}
	if ca := cas[spec.ClientSide]; onHosts == nil && ca != nil && ca.Key != nil && o.tls().ClientCA == nil {
		o.notes.Addf(change.Remark, "the CAs come from the backup, so the clients' certificates stay valid")
	}
	return nil
}

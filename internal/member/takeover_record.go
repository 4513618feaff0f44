package member

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/foreign"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/providers"
)

const takeoverFormat = 1

// takeover is takeover.json: all that is needed to give a member back to its owner. Hosts keep this format.
type takeover struct {
	Format int           `json:"format"`
	Owner  foreign.Owner `json:"owner"`
	// Keep is the directory that the owner's files are moved into.
	Keep string `json:"keep"`
	// Service is the member as the owner ran it.
	Service storedService `json:"service"`
	// Ran is true if the member was running, and Forces if the owner would start it with force_new_cluster.
	Ran    bool `json:"ran,omitempty"`
	Forces bool `json:"forces,omitempty"`
	// Access is that of the data before the takeover.
	Access []fileAccess `json:"access,omitempty"`
	// Done is true once the member has served under etcdform.
	Done bool `json:"done,omitempty"`
}

type fileAccess struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	UID  int         `json:"uid"`
	GID  int         `json:"gid"`
}

func (m *Instance) takeoverPath() string {
	return path.Join(m.Facts.Layout.Member(m.Spec.Name), "takeover.json")
}

func (m *Instance) keepDir() string { return path.Join(m.Facts.Layout.Member(m.Spec.Name), "former") }

// laterKeepDir is for an owner that is disarmed again, after keepDir has been used.
func (m *Instance) laterKeepDir() string {
	return m.keepDir() + time.Now().UTC().Format("-20060102-150405")
}

// ExpiredDir keeps the owner's certificates that had expired, and were replaced.
func (m *Instance) ExpiredDir() string { return m.keepDir() + "-expired" }

func (m *Instance) control(t takeover) foreign.Control {
	return foreign.Control{
		Machine: m.Machine, Owner: t.Owner, DataDir: t.Service.DataDir, Member: m.Spec.Name, Keep: t.Keep,
		DrainTime: providers.Service(t.Service).Settings().DrainTime(),
	}
}

func (m *Instance) readTakeover(ctx context.Context) error {
	text, err := m.Machine.ReadFile(ctx, m.takeoverPath())
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil
	case errors.Is(err, fs.ErrPermission):
		// Only root takes a member over.
		return nil
	case err != nil:
		return err
	}
	var t takeover
	switch err := json.Unmarshal(text, &t); {
	case t.Format > takeoverFormat:
		return change.Refuse("%s on %s was written by a newer etcdform, in format %d: use that version", m.takeoverPath(), m.Machine.Name(), t.Format)
	case err != nil || t.Format == 0 || !host.Within(t.Keep, m.Facts.Layout.Member(m.Spec.Name)):
		return change.Refuse("%s on %s is damaged, and a rollback would need it: delete it to go on without", m.takeoverPath(), m.Machine.Name())
	}
	m.takeover = &t
	return nil
}

func (m *Instance) writeTakeover(ctx context.Context, t takeover) error {
	t.Format = takeoverFormat
	if err := converge.Apply(ctx, m.Machine, converge.File{Path: m.takeoverPath(), Content: converge.JSON(t), Mode: 0o600}); err != nil {
		return err
	}
	m.takeover = &t
	return nil
}

func (m *Instance) beginTakeover(ctx context.Context) (err error) {
	if m.Former.Found == nil {
		return nil
	}
	t := m.Former.record
	if t.Access, err = m.readAccess(ctx, t); err != nil {
		return err
	}
	// An earlier takeover's files stay as they are.
	t.Keep = m.keepDir()
	if used, err := host.Exists(ctx, m.Machine, t.Keep); err != nil {
		return err
	} else if used {
		t.Keep = m.laterKeepDir()
	}
	if err := m.writeTakeover(ctx, t); err != nil {
		return err
	}
	m.Former = &Former{record: t}
	return nil
}

func (m *Instance) finishTakeover(ctx context.Context) error {
	t := m.Former.record
	t.Done = true
	if err := m.writeTakeover(ctx, t); err != nil {
		return err
	}
	if h, ok := m.Manager.(handover); ok {
		m.Manager = h.ServiceManager
	}
	m.Former = nil
	return nil
}

// forgetTakeover follows Restore, which has left only directories in Keep.
func (m *Instance) forgetTakeover(ctx context.Context) error {
	// Whatever else is there stays.
	_, _ = m.Machine.Run(ctx, "find", m.Former.record.Keep, "-depth", "-type", "d", "-exec", "rmdir", "{}", "+")
	m.takeover = nil
	return m.Machine.RemoveAll(ctx, m.takeoverPath())
}

// readAccess covers all that planDirectories may give to another user, each directory before what is in it.
func (m *Instance) readAccess(ctx context.Context, t takeover) ([]fileAccess, error) {
	const list = `for tree; do [ ! -e "$tree" ] || find "$tree/" ! -type l -print0; done; true`
	s := t.Service
	paths, trees := []string{s.DataDir}, []string{path.Join(s.DataDir, "member"), path.Join(s.DataDir, "fixtures")}
	if s.WALDir != "" {
		trees = append(trees, s.WALDir)
	}
	out, err := m.Machine.Run(ctx, append([]string{"sh", "-c", list, "sh"}, trees...)...)
	if err != nil {
		return nil, err
	}
	paths = append(paths, strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })...)
	all, err := parallel.TryMap(paths, func(name string) (fileAccess, error) {
		info, err := host.Follow(ctx, m.Machine, path.Clean(name))
		if err != nil {
			// A running etcd deletes old files.
			return fileAccess{}, host.UnlessAbsent(err)
		}
		return fileAccess{path.Clean(name), info.Mode &^ fs.ModeType, info.UID, info.GID}, nil
	})
	return slices.DeleteFunc(all, func(a fileAccess) bool { return a.Path == "" }), err
}

// restoreAccess gives a file that is new since the takeover the owner of its directory.
func (m *Instance) restoreAccess(ctx context.Context, t takeover) error {
	current, err := m.readAccess(ctx, t)
	if err != nil {
		return err
	}
	before := map[string]fileAccess{}
	for _, a := range t.Access {
		before[a.Path] = a
	}
	for _, now := range current {
		desired, known := before[now.Path]
		if !known {
			dir, known := before[path.Dir(now.Path)]
			if !known {
				continue
			}
			desired = fileAccess{now.Path, now.Mode, dir.UID, dir.GID}
			before[now.Path] = desired
		}
		if desired != now {
			if err := m.Machine.SetAccess(ctx, now.Path, host.Access{Mode: desired.Mode, Owner: &host.Owner{UID: desired.UID, GID: desired.GID}}); err != nil {
				return err
			}
		}
	}
	return nil
}

// FindFormerKey searches for a CA's private key where the tool that the member was taken over from has it.
func (m *Instance) FindFormerKey(ctx context.Context, ca *pki.Authority) foreign.Key {
	if m.takeover == nil {
		return foreign.Key{}
	}
	settings := providers.Service(m.takeover.Service).Settings()
	return foreign.FindKey(ctx, []host.Host{m.Machine}, ca, settings.Text("trusted_ca_file"), settings.Text("peer_trusted_ca_file"))
}

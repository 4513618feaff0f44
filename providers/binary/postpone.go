package binary

import (
	"context"
	"path"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/release"
)

// quickUpload is the longest that the server's upload may take if the other programs are to follow later. On a slower link they
// would delay the probes that share the connection.
const quickUpload = 3 * time.Second

// PostponeTools lets a new installation of a server appear without etcdctl and etcdutl, which SendTools then adds. The manifest lists
// them from the start, so if the run ends in between, the next one repairs the installation.
func (i *Installer) PostponeTools(server string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.postponed[path.Dir(server)] = nil
}

// SendTools completes the installation of a server, and links its programs. It does nothing unless a part was postponed.
func (i *Installer) SendTools(ctx context.Context, server string) error {
	i.writing.Lock()
	defer i.writing.Unlock()
	i.mu.Lock()
	desired := i.postponed[path.Dir(server)]
	delete(i.postponed, path.Dir(server))
	i.mu.Unlock()
	if desired == nil {
		return nil
	}
	return i.converge(ctx, *desired)
}

// stageNew puts a new installation's programs in staging. It reports whether it has left out the tools.
func (i *Installer) stageNew(ctx context.Context, desired desiredState, staging string) (postponed bool, err error) {
	names := desired.target.files.names()
	i.mu.Lock()
	_, allowed := i.postponed[desired.target.dir]
	i.mu.Unlock()
	if !allowed || desired.bundle == nil || len(desired.uploads(currentState{})) == 1 {
		return false, i.stage(ctx, desired, names, staging)
	}
	facts, err := i.host.Facts(ctx)
	if err != nil {
		return false, err
	}
	began := time.Now()
	if err := i.stage(ctx, desired, []string{release.Server}, staging); err != nil || facts.Local || time.Since(began) < quickUpload {
		return true, err
	}
	return false, i.stage(ctx, desired, slices.DeleteFunc(names, func(name string) bool { return name == release.Server }), staging)
}

// lacksTools reports whether an installation awaits SendTools.
func (i *Installer) lacksTools(in installation) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.postponed[in.dir] != nil
}

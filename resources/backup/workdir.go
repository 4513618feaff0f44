package backup

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/etcdform/etcdform/internal/scratch"
)

// A workDir holds a command's copy of a snapshot on this machine. The zero workDir has no directory yet.
type workDir struct{ dir *scratch.Dir }

// renew replaces the directory of an earlier attempt with an empty one, and returns the path.
func (w *workDir) renew() (path string, err error) {
	w.remove()
	if w.dir, err = scratch.New(os.TempDir()); err != nil {
		return "", err
	}
	return w.dir.Path, nil
}

func (w *workDir) remove() {
	if w.dir != nil {
		w.dir.Remove()
	}
}

// writePrivate writes a scratch file, which is not worth a sync.
func writePrivate(name string, fill func(io.Writer) error) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return cmp.Or(fill(file), file.Close())
}

// adviseIfFull is for the error of work that writes only in the temporary directory. etcd's libraries keep only an error's text.
func adviseIfFull(err error) error {
	if err == nil || !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
		return err
	}
	return fmt.Errorf("%w: set TMPDIR to a directory with room for three copies of the database", err)
}

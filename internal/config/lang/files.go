package lang

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Files gives access to the operator's files, and renders diagnostics about
// those that were loaded. It is safe for concurrent use once Load has returned.
type Files struct {
	fsys       fs.FS
	getenv     func(string) (string, bool)
	displayDir string
	names      []string
	// sources are keyed by the file name that ranges carry.
	sources map[string]*source
	// secretAttributes holds the Secret names of all block types, since a file
	// with a syntax error does not tell which block an attribute is in.
	secretAttributes map[string]bool
	// publicVariables are those known not to be sensitive.
	publicVariables map[string]bool
	secrets         map[string]bool
	outputs         []*Output
	// unexpanded has addresses, by type of block.
	unexpanded map[string][]string

	mu       sync.Mutex
	modified time.Time
}

// NewFiles gives access to the operator's files before, or without, loading any.
func NewFiles(o Options) *Files {
	f := &Files{
		fsys:             o.FS,
		getenv:           o.Getenv,
		displayDir:       o.DisplayDir,
		unexpanded:       map[string][]string{},
		sources:          map[string]*source{},
		secretAttributes: map[string]bool{},
		publicVariables:  map[string]bool{},
		secrets:          map[string]bool{},
	}
	if f.getenv == nil {
		f.getenv = func(string) (string, bool) { return "", false }
	}
	return f
}

func (f *Files) addSecretAttributes(types []BlockType) {
	for _, t := range types {
		for _, name := range t.Secret {
			f.secretAttributes[name] = true
		}
		f.addSecretAttributes(t.Blocks)
	}
}

// Names returns the full paths of the configuration files.
func (f *Files) Names() []string { return slices.Clone(f.names) }

// Unexpanded returns the addresses of the blocks of a type whose for_each a partial load could not evaluate.
func (f *Files) Unexpanded(blockType string) []string { return slices.Clone(f.unexpanded[blockType]) }

// Resolve returns the path that name means in a file in dir. A leading ~/
// stands for HOME, and stays as it is when HOME is not set.
func (f *Files) Resolve(dir, name string) string {
	if name = f.expandHome(name); filepath.IsAbs(name) || underHome(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(dir, name)
}

func underHome(name string) bool { return name == "~" || strings.HasPrefix(name, "~/") }

func (f *Files) expandHome(name string) string {
	if !underHome(name) {
		return name
	}
	if home, _ := f.getenv("HOME"); home != "" {
		return filepath.Join(home, name[1:])
	}
	return name
}

// ReadFile returns the exact bytes of a regular file of at most 16 MiB.
func (f *Files) ReadFile(dir, name string) ([]byte, error) {
	return f.read(f.Resolve(dir, name))
}

// Tree returns a directory of the operator's.
func (f *Files) Tree(dir, name string) (fs.FS, error) {
	path := f.Resolve(dir, name)
	info, err := f.stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.IsDir():
		return nil, f.pathError(path, errors.New("not a directory"))
	case f.fsys != nil:
		return fs.Sub(f.fsys, inside(path))
	}
	return os.DirFS(path), nil
}

// read returns a file that the configuration uses, and notes when it was changed.
func (f *Files) read(path string) ([]byte, error) {
	if info, err := f.stat(path); err == nil {
		f.noteModified(info.ModTime())
	}
	return f.readRegular(path)
}

func (f *Files) readRegular(path string) ([]byte, error) {
	// Opening a FIFO blocks, so the kind of file is checked first.
	info, err := f.stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, f.pathError(path, errors.New("a directory, not a file"))
	case !info.Mode().IsRegular():
		return nil, f.pathError(path, errors.New("not a regular file"))
	case info.Size() > maxFileSize:
		return nil, f.pathError(path, errTooLarge)
	}
	file, err := f.open(path)
	if err != nil {
		return nil, f.pathError(path, err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err == nil && len(data) > maxFileSize {
		err = errTooLarge
	}
	if err != nil {
		return nil, f.pathError(path, err)
	}
	return data, nil
}

func (f *Files) noteModified(t time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if t.After(f.modified) {
		f.modified = t
	}
}

// Modified returns the last time of change among the files that were read by name.
func (f *Files) Modified() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.modified
}

func (f *Files) open(path string) (fs.File, error) {
	if f.fsys != nil {
		return f.fsys.Open(inside(path))
	}
	return os.Open(path)
}

func (f *Files) stat(path string) (info fs.FileInfo, err error) {
	switch {
	case underHome(path):
		err = errors.New("HOME is not set")
	case f.fsys != nil:
		info, err = fs.Stat(f.fsys, inside(path))
	case !filepath.IsAbs(path):
		err = errors.New("not an absolute path")
	default:
		info, err = os.Stat(path)
	}
	if err != nil {
		return nil, f.pathError(path, err)
	}
	return info, nil
}

// inside turns a path into a name in an fs.FS, whose root stands for /.
func inside(path string) string {
	if name := strings.TrimPrefix(filepath.ToSlash(filepath.Clean(path)), "/"); name != "" {
		return name
	}
	return "."
}

func (f *Files) pathError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", f.display(path), err)
}

func (f *Files) display(path string) string {
	if f.displayDir == "" {
		return path
	}
	if rel, err := filepath.Rel(f.displayDir, path); err == nil && rel != "." && filepath.IsLocal(rel) {
		return rel
	}
	return path
}

package lang

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
)

// discover returns the files that paths stand for, each once.
func (f *Files) discover(paths []string) ([]string, error) {
	if len(paths) == 0 {
		return nil, errors.New("no file or directory was given")
	}
	var names []string
	seen := map[string]bool{}
	for _, path := range paths {
		found, err := f.filesAt(filepath.Clean(path))
		if err != nil {
			return nil, err
		}
		for _, name := range found {
			if id := f.identity(name); !seen[id] {
				seen[id] = true
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("there are no configuration files (*.hcl) in %s; `etcdform init` or `etcdform import` writes one", strings.Join(paths, ", "))
	}
	return names, nil
}

// identity is the same for two paths to one file.
func (f *Files) identity(name string) string {
	if f.fsys != nil {
		return inside(name)
	}
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return target
	}
	return name
}

func (f *Files) filesAt(path string) ([]string, error) {
	info, err := f.stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.IsDir() && isVarFile(path):
		// A shell's *.hcl names these along with the configuration.
		return nil, nil
	case !info.IsDir():
		return []string{path}, nil
	}
	tree, err := f.Tree("", path)
	if err != nil {
		return nil, err
	}
	entries, err := fs.ReadDir(tree, ".")
	if err != nil {
		return nil, f.pathError(path, err)
	}
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() && IsConfiguration(entry.Name()) {
			names = append(names, filepath.Join(path, entry.Name()))
		}
	}
	return names, nil
}

// IsConfiguration reports whether a file of a directory is loaded with it. It leaves out
// hidden files and those that editors leave behind.
func IsConfiguration(name string) bool {
	return strings.HasSuffix(name, ".hcl") && !isVarFile(name) && !strings.ContainsAny(name[:1], ".#~")
}

func isVarFile(name string) bool { return strings.HasSuffix(name, ".vars.hcl") }

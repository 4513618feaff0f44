package main

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
)

// A tree is a release's files by their paths in an archive. Modes are 0644 or 0755, whatever the builder's umask.
type tree map[string]file

type file struct {
	data []byte
	mode fs.FileMode
}

// commonFiles returns what is the same on every platform.
func commonFiles(r release) (tree, error) {
	files := tree{}
	for _, source := range []string{"LICENSE", "README.md", "docs", "examples"} {
		if err := files.addSource(source); err != nil {
			return nil, err
		}
	}
	for _, name := range []string{"etcdform-watch.service", "etcdform-watch.sysusers"} {
		data, err := os.ReadFile(filepath.Join("packaging", name))
		if err != nil {
			return nil, err
		}
		files["systemd/"+name] = file{data, 0o644}
	}
	for shell, name := range map[string]string{"bash": "etcdform.bash", "zsh": "_etcdform", "fish": "etcdform.fish"} {
		script, err := r.etcdform("completion", shell)
		if err != nil {
			return nil, err
		}
		files["completions/"+name] = file{script, 0o644}
	}
	return files, files.addManPages(r, []string{"etcdform"}, "Install, run and configure etcd from HCL files")
}

// addSource leaves out hidden files, such as the record of an example that was applied where it is.
func (t tree) addSource(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return filepath.SkipDir
		}
		if hidden || entry.IsDir() {
			return nil
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		data, err := os.ReadFile(path)
		t[path] = file{data, publicMode(info)}
		return err
	})
}

func publicMode(info fs.FileInfo) fs.FileMode {
	if info.Mode()&0o100 != 0 {
		return 0o755
	}
	return 0o644
}

func platformFiles(common tree, b binary) (tree, error) {
	program, err := os.ReadFile(b.path)
	if err != nil {
		return nil, err
	}
	licenses, err := thirdPartyLicenses(b.platform)
	if err != nil {
		return nil, err
	}
	files := maps.Clone(common)
	files["etcdform"] = file{program, 0o755}
	files["THIRD-PARTY-LICENSES"] = file{licenses, 0o644}
	return files, nil
}

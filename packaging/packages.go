package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const nfpmConfig = "packaging/nfpm.yaml"

// writePackages has nfpm make each target, of the kind that its extension names, from files laid out in stage.
func writePackages(nfpm, stage string, r release, arch string, files tree, targets []string) error {
	version, err := packageVersion(r.version)
	if err != nil {
		return err
	}
	if err := layOut(stage, files, r.time); err != nil {
		return err
	}
	for _, target := range targets {
		cmd := exec.Command(nfpm, "package", "--config", nfpmConfig, "--target", target)
		cmd.Env = append(os.Environ(), "STAGE="+stage, "ARCH="+arch, "PACKAGE_VERSION="+version,
			fmt.Sprint("SOURCE_DATE_EPOCH=", r.time.Unix()))
		if _, err := output(cmd); err != nil {
			return err
		}
	}
	return nil
}

// layOut writes the files where nfpm.yaml expects them: as in an archive, but with the man pages compressed, and
// all that is only read gathered under doc.
func layOut(stage string, files tree, modified time.Time) error {
	for name, f := range files {
		switch top, _, _ := strings.Cut(name, "/"); top {
		case "etcdform", "completions", "systemd":
		case "man":
			var packed bytes.Buffer
			compressor, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // the level is valid
			_, err := compressor.Write(f.data)
			if err := errors.Join(err, compressor.Close()); err != nil {
				return err
			}
			name, f.data = name+".gz", packed.Bytes()
		default:
			name = "doc/" + name
		}
		path := filepath.Join(stage, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, f.data, f.mode)); err != nil {
			return err
		}
	}
	// nfpm copies times, and modes, which the umask may have narrowed.
	return filepath.Walk(stage, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		return errors.Join(os.Chmod(path, publicMode(info)), os.Chtimes(path, modified, modified))
	})
}

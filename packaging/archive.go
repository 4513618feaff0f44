package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"time"
)

// writeArchive puts the files under the directory top. The tar programs of Linux and macOS share no options that
// would make the result depend on the files alone.
func writeArchive(target, top string, files tree, modified time.Time) error {
	headers := map[string]tar.Header{}
	for name, f := range files {
		name = path.Join(top, name)
		headers[name] = tar.Header{Typeflag: tar.TypeReg, Mode: int64(f.mode), Size: int64(len(f.data))}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			headers[dir+"/"] = tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}
		}
	}
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		header := headers[name]
		header.Name, header.ModTime, header.Uname, header.Gname = name, modified, "root", "root"
		if err := archive.WriteHeader(&header); err != nil {
			return err
		}
		if _, err := archive.Write(files[name[len(top)+1:]].data); err != nil {
			return err
		}
	}
	if err := errors.Join(archive.Close(), compressor.Close()); err != nil {
		return err
	}
	return os.WriteFile(target, packed.Bytes(), 0o644)
}

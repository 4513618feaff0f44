// Command packaging builds the files of a release: an archive for each platform, a .deb and an .rpm for each Linux
// one, and their checksums. `make dist` runs it, at the top of the source tree.
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

const checksumsName = "SHA256SUMS"

type options struct{ out, version, binary, nfpm string }

func main() {
	var o options
	flag.StringVar(&o.out, "out", "dist", "write to `DIR`, in place of an earlier release's files")
	flag.StringVar(&o.version, "version", "", "build as `VERSION`, such as v1.2.3, whatever git says")
	flag.StringVar(&o.binary, "binary", "", "build nothing, and package only this machine's etcdform at `PATH`")
	flag.StringVar(&o.nfpm, "nfpm", "", "use the nfpm at `PATH`, instead of building the pinned one")
	flag.Parse()
	err := o.check(flag.Args())
	if err == nil {
		err = dist(o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "packaging:", err)
		os.Exit(1)
	}
}

func (o options) check(args []string) error {
	switch {
	case len(args) > 0:
		return fmt.Errorf("unexpected argument %q; see -help", args[0])
	case o.version != "" && o.binary != "":
		return errors.New("-version cannot change the version of a -binary that is already built")
	case o.version != "" && !semanticVersion.MatchString(o.version):
		return fmt.Errorf("the version must look like v1.2.3 or v1.2.3-rc.1, not %q", o.version)
	}
	if _, err := os.Stat(nfpmConfig); err != nil {
		return fmt.Errorf("run this at the top of etcdform's source tree: %w", err)
	}
	return nil
}

func dist(o options) error {
	work, err := os.MkdirTemp("", "etcdform-dist")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	if o.nfpm == "" {
		if o.nfpm, err = buildNFPM(work); err != nil {
			return err
		}
	}
	paths := []string{o.binary}
	if o.binary == "" {
		if paths, err = buildAll(work, o.version); err != nil {
			return err
		}
	}
	r, err := inspect(paths)
	if err != nil {
		return err
	}
	common, err := commonFiles(r)
	if err != nil {
		return err
	}
	if err := clearOutput(o.out); err != nil {
		return err
	}
	var written []string
	for _, b := range r.binaries {
		files, err := platformFiles(common, b)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("etcdform-%s-%s-%s", r.version, b.os, b.arch)
		stem := filepath.Join(o.out, name)
		if err := writeArchive(stem+".tar.gz", name, files, r.time); err != nil {
			return err
		}
		written = append(written, stem+".tar.gz")
		if b.os == "linux" {
			packages := []string{stem + ".deb", stem + ".rpm"}
			if err := writePackages(o.nfpm, filepath.Join(work, name), r, b.arch, files, packages); err != nil {
				return err
			}
			written = append(written, packages...)
		}
	}
	return writeChecksums(filepath.Join(o.out, checksumsName), written)
}

// clearOutput removes only what an earlier run may have written.
func clearOutput(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if ours, _ := filepath.Match("etcdform-*-*-*.*", entry.Name()); ours || entry.Name() == checksumsName {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// writeChecksums also prints them, as the list of what was made.
func writeChecksums(path string, files []string) error {
	var sums bytes.Buffer
	for _, file := range slices.Sorted(slices.Values(files)) {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(data), filepath.Base(file))
	}
	fmt.Print(&sums)
	return os.WriteFile(path, sums.Bytes(), 0o644)
}

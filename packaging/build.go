package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	modulePath  = "github.com/etcdform/etcdform"
	mainPackage = "./cmd/etcdform"
)

type platform struct{ os, arch string }

var platforms = []platform{{"linux", "amd64"}, {"linux", "arm64"}, {"darwin", "amd64"}, {"darwin", "arm64"}}

// goCommand keeps the builder's own settings from narrowing the machines that the result runs on.
func (p platform) goCommand(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+p.os, "GOARCH="+p.arch, "GOAMD64=v1", "GOARM64=v8.0", "CGO_ENABLED=0", "GOWORK=off")
	return cmd
}

// buildAll returns the path of etcdform for each platform. Without a version, Go derives one from git.
func buildAll(dir, version string) ([]string, error) {
	ldflags := "-ldflags=-s -w"
	if version != "" {
		ldflags += " -X " + modulePath + ".linkedVersion=" + version
	}
	// Go passes over a worktree's .git file, and would take the version of any repository further up.
	git, err := os.Stat(".git")
	vcs := "-buildvcs=" + strconv.FormatBool(err == nil && git.IsDir())

	var paths []string
	for _, p := range platforms {
		fmt.Fprintf(os.Stderr, "building etcdform for %s/%s\n", p.os, p.arch)
		path := filepath.Join(dir, p.os+"-"+p.arch, "etcdform")
		if _, err := output(p.goCommand("build", "-trimpath", vcs, ldflags, "-o", path, mainPackage)); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func buildNFPM(dir string) (string, error) {
	fmt.Fprintln(os.Stderr, "building nfpm")
	path := filepath.Join(dir, "nfpm")
	_, err := output(thisPlatform.goCommand("build", "-C", "packaging/nfpm", "-buildvcs=false", "-ldflags=-s -w", "-o", path,
		"github.com/goreleaser/nfpm/v2/cmd/nfpm"))
	return path, err
}

// output returns stdout, and puts stderr in the error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, strings.TrimSpace(stderr.String()))
	}
	return out, nil
}

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/sh"
)

// goRun matches where "go run" leaves an executable: in its work directory,
// or in the build cache.
var goRun = regexp.MustCompile(`/(go-build\d+/b\d+/exe|[0-9a-f]{64}-d)/[^/]+$`)

func invocation(program string) (words []string) {
	if os.Geteuid() == 0 && os.Getenv("SUDO_USER") != "" {
		words = []string{"sudo"}
	}
	if !goRun.MatchString(program) {
		return append(words, program)
	}
	if _, err := os.Stat(filepath.Join("cmd", "etcdform")); err == nil {
		return append(words, "go", "run", "./cmd/etcdform")
	}
	return append(words, "go", "run", "github.com/etcdform/etcdform/cmd/etcdform")
}

// commandLine spells another command on paths for a shell, as the user spelled this one, but without --var.
func (a *app) commandLine(command string, paths []string) string {
	words := append(invocation(a.program), strings.Fields(command)...)
	if a.root != "" {
		words = append(words, "--root", a.root)
	}
	if a.workspace != "" && a.workspace != record.DefaultWorkspace {
		words = append(words, "--workspace", a.workspace)
	}
	for _, file := range a.varFiles {
		words = append(words, "--var-file", file)
	}
	for _, target := range a.targets {
		words = append(words, "--target", target)
	}
	if slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, "-") }) {
		words = append(words, "--")
	}
	words = append(words, paths...)
	for i, word := range words {
		words[i] = sh.QuoteIfNeeded(word)
	}
	return strings.Join(words, " ")
}

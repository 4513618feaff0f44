package main

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/report"
	"github.com/etcdform/etcdform/internal/sh"
)

// goRun matches where "go run" leaves an executable: in its work directory,
// or in the build cache.
var goRun = regexp.MustCompile(`/(go-build\d+/b\d+/exe|[0-9a-f]{64}-d)/[^/]+$`)

// isLocalTrial reports whether an apply created a cluster, and all that destroy
// would delete is on this machine. What is on other hosts is likely meant to last.
func (a *app) isLocalTrial(ctx context.Context, config *etcdform.Config, result *etcdform.Result) bool {
	elsewhere := func(name string) bool { return name != "" && name != new(host.Local).Name() }
	if !report.CreatedCluster(result) || slices.ContainsFunc(result.Resources, func(r etcdform.Resource) bool { return elsewhere(r.Host) }) {
		return false
	}
	// A result does not say where the members of an etcd_cluster are.
	status, err := config.Status(ctx, etcdform.StatusOptions{Targets: a.targets})
	return err == nil && !slices.ContainsFunc(status.Clusters, func(c etcdform.Cluster) bool {
		return slices.ContainsFunc(c.Members, func(m etcdform.Member) bool { return elsewhere(m.Host) })
	})
}

// removal returns the command that removes what apply made from paths, spelled
// as the user spelled this one. Values of --var may be secrets, and are left out.
func (a *app) removal(paths []string) string {
	words := append(invocation(a.program), "destroy", "--delete-data")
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
	command := strings.Join(words, " ")
	if len(a.vars) > 0 {
		command += "  # add the same --var flags"
	}
	return command
}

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

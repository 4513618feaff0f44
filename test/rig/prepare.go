package rig

import (
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
)

// Prepare fills the cache, so that no test spends its time limit on a build. What this machine cannot provide is
// reported to log, and is not an error.
func Prepare(log io.Writer) error {
	report := func(what string, build func() error) error {
		start := time.Now()
		err := build()
		if reason, ok := errors.AsType[unavailable](err); ok {
			fmt.Fprintf(log, "%s: not prepared: %s\n", what, reason)
			return nil
		} else if err == nil {
			fmt.Fprintf(log, "%s: ready (%s)\n", what, time.Since(start).Round(time.Second))
		}
		return err
	}
	// Downloads and links leave a core idle, so several things are made at once.
	var group errgroup.Group
	group.Go(func() error {
		return errors.Join(
			report("host disks", func() error { _, err := diskLayers(hostOptions{docker: true}); return err }),
			report("host disk with Podman", func() error { _, err := diskLayers(hostOptions{podman: true}); return err }),
			report("nfpm", func() error { _, err := nfpm(); return err }))
	})
	group.Go(func() error {
		return errors.Join(
			report("kube-apiserver", func() error { _, err := kubeAPIServer(); return err }),
			report("S3 server", func() error { _, err := s3Server(); return err }))
	})
	group.Go(func() error {
		for _, commit := range Releases {
			if err := report("etcdform "+commit, func() error { _, err := releasedBinary(commit); return err }); err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		// In turn, since neighbouring versions share most of what is compiled.
		for _, version := range versions {
			if err := report("etcd "+version, func() error { _, err := releaseDir(version); return err }); err != nil {
				return err
			}
		}
		return report("etcd images", func() error { _, err := registryStorage(); return err })
	})
	return group.Wait()
}

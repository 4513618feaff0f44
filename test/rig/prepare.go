package rig

import (
	"errors"
	"fmt"
	"io"
	"time"
)

// Prepare fills the cache, so that no test spends its time limit on a build. What this machine cannot provide is
// reported to log, and is not an error.
func Prepare(log io.Writer) error {
	var errs []error
	report := func(what string, build func() error) {
		start := time.Now()
		err := build()
		if reason, ok := errors.AsType[unavailable](err); ok {
			fmt.Fprintf(log, "%s: not prepared: %s\n", what, reason)
		} else if err != nil {
			errs = append(errs, err)
		} else {
			fmt.Fprintf(log, "%s: ready (%s)\n", what, time.Since(start).Round(time.Second))
		}
	}
	for _, version := range versions {
		report("etcd "+version, func() error { _, err := releaseDir(version); return err })
	}
	report("kube-apiserver", func() error { _, err := kubeAPIServer(); return err })
	report("host disks", func() error { _, err := diskLayers(true); return err })
	report("etcd images", func() error { _, err := registryStorage(); return err })
	return errors.Join(errs...)
}

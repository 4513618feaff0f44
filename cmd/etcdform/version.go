package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/api/v3/version"

	"github.com/etcdform/etcdform"
)

type versionDocument struct {
	Format   int    `json:"format"`
	Version  string `json:"version"`
	Etcd     string `json:"etcd_version"`
	Go       string `json:"go_version"`
	Platform string `json:"platform"`
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Show the versions of etcdform and its built-in etcd",
		Example: `  etcdform version`,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			v := versionDocument{
				Format: etcdform.Format, Version: etcdform.Version(), Etcd: version.Version,
				Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
			}
			if a.json {
				return a.document(v)
			}
			_, err := fmt.Fprintf(a.stdout, "etcdform %s (%s, %s)\nbuilt-in etcd %s\n", v.Version, v.Go, v.Platform, v.Etcd)
			return err
		},
	}
}

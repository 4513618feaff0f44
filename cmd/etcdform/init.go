package main

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"testing/fstest"
	"text/template"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/spf13/cobra"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/localfs"
	"github.com/etcdform/etcdform/internal/sh"
)

const firstFile = "main.hcl"

//go:embed init.hcl.tmpl
var firstFileTemplate string

type initDocument struct {
	Format int    `json:"format"`
	File   string `json:"file"`
}

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [[USER@]HOST...]",
		Short: "Write a first main.hcl, with a member on each host",
		Long: `Write a first main.hcl in the current directory, with a member on each host.

A HOST is a name or an IP address, and may end in the :PORT of SSH. With no
host, three members run on this machine. It touches no host, and refuses a
directory that already has a configuration. Unlike Terraform's, existing files
need no init.`,
		Example: `  etcdform init
  etcdform init ops@10.0.0.11 ops@10.0.0.12 ops@10.0.0.13`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, hosts []string) error {
			if err := checkNoConfiguration(); err != nil {
				return err
			}
			members, err := firstMembers(hosts)
			if err != nil {
				return err
			}
			text, err := renderFirstFile(members, len(hosts) == 0)
			if err != nil {
				return err
			}
			if err := checkFirstFile(text); err != nil {
				return err
			}
			if err := localfs.Create(firstFile, text); err != nil {
				return err
			}
			return a.showNextCommands(len(members))
		},
	}
}

// checkNoConfiguration keeps an init out of habit from adding a second cluster to a directory's files.
func checkNoConfiguration() error {
	entries, err := os.ReadDir(".")
	for _, entry := range entries {
		if lang.IsConfiguration(entry.Name()) && (!entry.IsDir() || entry.Name() == firstFile) {
			return fmt.Errorf("%s is already here, so init writes nothing. These files need no init: "+
				"run `etcdform plan`, or run init in an empty directory", sh.QuoteIfNeeded(entry.Name()))
		}
	}
	return err
}

func renderFirstFile(members []firstMember, local bool) ([]byte, error) {
	builtin, err := builtinEtcd()
	if err != nil {
		return nil, err
	}
	quote := func(text string) string { return inHCL(cty.StringVal(text)) }
	var text bytes.Buffer
	err = template.Must(template.New("").Funcs(template.FuncMap{"quote": quote}).Parse(firstFileTemplate)).Execute(&text, struct {
		Members []firstMember
		Local   bool
		Version string
	}{members, local, builtin.Version})
	return hclwrite.Format(text.Bytes()), err
}

// checkFirstFile finds what only ~/.ssh/config shows, such as two names for one machine.
func checkFirstFile(text []byte) error {
	_, err := etcdform.Load(etcdform.Options{
		FS: fstest.MapFS{firstFile: {Data: text}}, Paths: []string{firstFile}, LookupEnv: os.LookupEnv, CommandLine: true,
	})
	if invalid, ok := errors.AsType[*etcdform.ConfigError](err); ok {
		return fmt.Errorf("these hosts do not make a cluster, so init writes nothing. The file would have these errors:\n\n%s", invalid.Text)
	}
	return err
}

func (a *app) showNextCommands(members int) error {
	if members%2 == 0 {
		a.printer().Warn(fmt.Sprintf("%d members survive no more failures than %d. An odd number is better.", members, members-1))
	}
	if a.json {
		return a.document(initDocument{etcdform.Format, firstFile})
	}
	a.printer().Initialized(firstFile, a.commandLine("plan", nil), a.commandLine("apply", nil), a.commandLine("status", nil))
	return nil
}

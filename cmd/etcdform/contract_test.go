package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/etcdform/etcdform/test/contract"
)

func TestCommandsKeepTheContract(t *testing.T) {
	var offered []string
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		offered = append(offered, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			names := "--" + f.Name
			if f.Shorthand != "" {
				names += " -" + f.Shorthand
			}
			offered = append(offered, strings.Join([]string{cmd.CommandPath(), names, f.Value.Type()}, " "))
		})
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	root := new(app).rootCommand()
	root.InitDefaultCompletionCmd()
	walk(root)
	contract.Check(t, "commands", offered)
}

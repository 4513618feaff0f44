package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/etcdform/etcdform/test/contract"
)

func TestCommandsKeepTheContract(t *testing.T) {
	var offered []string
	for _, cmd := range allCommands(new(app).rootCommand()) {
		offered = append(offered, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			names := "--" + f.Name
			if f.Shorthand != "" {
				names += " -" + f.Shorthand
			}
			offered = append(offered, strings.Join([]string{cmd.CommandPath(), names, f.Value.Type()}, " "))
		})
	}
	contract.Check(t, "commands", offered)
}

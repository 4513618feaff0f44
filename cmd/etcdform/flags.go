package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/etcdform/etcdform"
)

func clusterFlag(cmd *cobra.Command, name *string) {
	cmd.PersistentFlags().StringVar(name, "cluster", "", "the cluster, or one of its services, by `NAME`; needed if there are several")
}

func (a *app) cluster(name string) etcdform.ClusterOptions {
	return etcdform.ClusterOptions{Cluster: name, Targets: a.targets}
}

// resolvePathFlag makes a flag's path absolute. An unset shell variable must not come to mean that there is no such flag.
func resolvePathFlag(name string, path *string) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) (err error) {
		switch {
		case !cmd.Flags().Changed(name):
		case *path == "":
			err = fmt.Errorf("--%s is empty; it needs a file", name)
		default:
			*path, err = filepath.Abs(*path)
		}
		return err
	}
}

// asksForJSON reads the flag by itself, since parsing stops at a bad one.
func asksForJSON(args []string) (asked bool) {
	for _, arg := range args {
		if arg == "--" {
			break
		}
		if value, ok := strings.CutPrefix(arg, "--json="); ok {
			asked, _ = strconv.ParseBool(value)
		}
		asked = asked || arg == "--json"
	}
	return asked
}

// explainFlagError replaces the parser's words, which quote Go's functions, and the value of an unknown flag.
func explainFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		dashes := "--"
		if unknown.GetSpecifiedShortnames() != "" {
			dashes = "-"
		}
		return fmt.Errorf("unknown flag %s%s; see %q", dashes, unknown.GetSpecifiedName(), cmd.CommandPath()+" --help")
	}
	if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		placeholder, _ := pflag.UnquoteUsage(missing.GetFlag())
		return fmt.Errorf("--%s needs a value: write `--%[1]s %s`", missing.GetFlag().Name, placeholder)
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		flag := invalid.GetFlag()
		return fmt.Errorf("--%s needs %s, and %q is not one", flag.Name, flagValues[flag.Value.Type()], invalid.GetValue())
	}
	return err
}

// flagValues describe the types of flag that can have an invalid value.
var flagValues = map[string]string{
	"bool":        "no value, or a boolean (true or false)",
	"duration":    "a duration with a unit, such as 30s, 5m or 48h",
	"int":         "a whole number",
	"int64":       "a whole number",
	"stringSlice": "a list of words with commas between them",
}

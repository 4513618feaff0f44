package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// A habit is something that Terraform's users type, and what they need here.
type habit struct {
	// typed are commands, or flags with one dash.
	typed   []string
	instead string
}

var habits = []habit{
	{[]string{"show", "state"}, "`etcdform status` shows the members, and `etcdform plan` shows how the hosts differ from the files"},
	{[]string{"refresh", "-refresh", "-refresh-only"}, "every command observes the hosts again, and `etcdform plan` shows what differs"},
	{[]string{"taint", "untaint", "-replace"}, "`etcdform member replace --name MEMBER` removes a member and adds it again"},
	{[]string{"force-unlock"}, "`etcdform unlock ID` takes the lock from a run that is stuck"},
	{[]string{"workspace new", "workspace select", "workspace show"},
		"each command takes `--workspace NAME`, and the first apply with a new name creates the workspace"},
	{[]string{"workspace delete"}, "a workspace is only a record, which no command uses without `--workspace NAME`"},
	{[]string{"console"}, "`etcdform output` shows the value of any expression in an output block"},
	{[]string{"get", "providers", "-upgrade", "-backend", "-backend-config", "-reconfigure", "-migrate-state"},
		"etcdform has no providers or modules, and reads the backend block in every run, so `etcdform plan` needs no init"},
	{[]string{"-auto-approve"}, "--yes skips the questions of apply and destroy"},
	{[]string{"-input"}, "etcdform never asks for a variable, and --yes skips its other questions"},
	{[]string{"-destroy"}, "`etcdform destroy` shows its plan, and asks before it removes anything"},
	{[]string{"-out"}, "`etcdform plan --out FILE` saves a plan, and `etcdform apply --plan FILE` makes its changes"},
	{[]string{"-chdir"}, "the directory is an argument, as in `etcdform plan DIR`"},
	{[]string{"-lock"}, "plan takes no lock, and `--lock-timeout 5m` makes the other commands wait for one"},
	{[]string{"-state", "-state-out"}, "the record (Terraform's state) is in .etcdform beside the files, unless they have a backend block"},
	{[]string{"-recursive"}, "each directory is an argument, as in `etcdform fmt prod staging`"},
}

// explainHabit replaces the error for an unknown command or flag that Terraform would have taken.
func explainHabit(cmd *cobra.Command, args []string, err error) error {
	if !strings.HasPrefix(err.Error(), "unknown ") {
		return err
	}
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	if cmd.HasSubCommands() {
		for _, arg := range args {
			command := strings.TrimPrefix(cmd.CommandPath()+" "+arg, "etcdform ")
			if h, ok := findHabit(command); ok && !strings.HasPrefix(arg, "-") {
				return fmt.Errorf("there is no command %q: %s", command, h.instead)
			}
		}
	}
	for _, arg := range args {
		// The value may be a secret.
		flag, _, _ := strings.Cut(arg, "=")
		name := strings.TrimLeft(flag, "-")
		h, isHabit := findHabit("-" + name)
		switch known := cmd.Flag(name) != nil; {
		case known && flag == "-"+name:
			return fmt.Errorf("%s needs two dashes: write -%[1]s", flag)
		case !known && flag != name && isHabit:
			return fmt.Errorf("%s has no flag %s: %s", cmd.Name(), flag, h.instead)
		}
	}
	return err
}

func findHabit(typed string) (habit, bool) {
	for _, h := range habits {
		if slices.Contains(h.typed, typed) {
			return h, true
		}
	}
	return habit{}, false
}

// checkImportHabit refuses Terraform's import ADDRESS ID.
func checkImportHabit(args []string) error {
	if len(args) != 2 || !strings.HasPrefix(args[0], "etcd_") {
		return nil
	}
	if _, err := os.Lstat(args[0]); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.New("import takes no address and ID. A key, user or role that exists needs only its block and an apply. " +
		"For a cluster, `etcdform import --host HOST --out FILE` writes the block")
}

package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// explainHabit replaces the error for an unknown command or flag that Terraform
// would have taken. The parser's own words for -var=NAME=VALUE repeat the value.
func explainHabit(cmd *cobra.Command, args []string, err error) error {
	switch text := err.Error(); {
	case strings.HasPrefix(text, `unknown command "init"`):
		return errors.New("there is no init, and nothing to set up: begin with `etcdform plan`")
	case !strings.HasPrefix(text, "unknown "):
		return err
	}
	for _, arg := range args {
		switch name, _, _ := strings.Cut(arg, "="); {
		case name == "--":
			return err
		case name == "--auto-approve" || name == "-auto-approve":
			return fmt.Errorf("there is no %s: --yes skips the questions of apply and destroy", name)
		case strings.HasPrefix(name, "-") && cmd.Flag(name[1:]) != nil:
			return fmt.Errorf("%s needs two dashes: write -%[1]s", name)
		}
	}
	return err
}

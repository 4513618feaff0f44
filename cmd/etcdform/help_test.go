package main

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/syntax"
)

// allCommands returns cmd, and all commands under it.
func allCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		all = append(all, allCommands(sub)...)
	}
	return all
}

func TestHelpFitsEightyColumnsAndHasAnExample(t *testing.T) {
	for _, cmd := range allCommands(new(app).rootCommand()) {
		code, help := invoke(t, append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
		if _, examples, _ := strings.Cut(help, "\nExamples:\n"); code != 0 || !strings.Contains(examples, cmd.CommandPath()) {
			t.Errorf("%s: exit %d, or no example:\n%s", cmd.CommandPath(), code, help)
		}
		for line := range strings.SplitSeq(help, "\n") {
			if len(line) > 80 || strings.Contains(line, "\t") || strings.HasSuffix(line, " ") {
				t.Errorf("%s: %q", cmd.CommandPath(), line)
			}
		}
	}
}

// calls returns the arguments of each call of etcdform in a shell script.
func calls(t *testing.T, script string) (all [][]string) {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatal(err)
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && call.Args[0].Lit() == "etcdform" {
			var args []string
			for _, word := range call.Args[1:] {
				args = append(args, word.Lit())
			}
			all = append(all, args)
		}
		return true
	})
	return all
}

// parse takes a command line as far as the work that it asks for.
func parse(ctx context.Context, args []string) error {
	root := new(app).rootCommand()
	for _, cmd := range allCommands(root) {
		// A group only says which commands it has.
		if !cmd.HasSubCommands() {
			cmd.Run, cmd.RunE = func(*cobra.Command, []string) {}, nil
		}
	}
	root.SetArgs(args)
	return root.ExecuteContext(ctx)
}

func TestExamplesParse(t *testing.T) {
	for _, cmd := range allCommands(new(app).rootCommand()) {
		examples := calls(t, cmd.Example)
		if len(examples) != strings.Count(cmd.Example, "\n")+1 {
			t.Errorf("%s: not each line of the example calls etcdform:\n%s", cmd.CommandPath(), cmd.Example)
		}
		for _, args := range examples {
			if err := parse(t.Context(), args); err != nil {
				t.Errorf("%s: %q: %v", cmd.CommandPath(), args, err)
			}
		}
	}
}

func TestCommandsInHabitsParse(t *testing.T) {
	for _, h := range habits {
		for i, quoted := range strings.Split(h.instead, "`") {
			if i%2 == 0 {
				continue
			}
			if strings.HasPrefix(quoted, "--") {
				quoted = "etcdform apply " + quoted
			}
			if err := parse(t.Context(), calls(t, strings.ToLower(quoted))[0]); err != nil {
				t.Errorf("%s: %v", quoted, err)
			}
		}
	}
}

func TestEveryFlagExplainsABadValue(t *testing.T) {
	for _, cmd := range allCommands(new(app).rootCommand()) {
		words := strings.Fields(cmd.CommandPath())[1:]
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if f.NoOptDefVal == "" {
				err := parse(t.Context(), append(slices.Clone(words), "--"+f.Name))
				if err == nil || !strings.HasPrefix(err.Error(), "--"+f.Name+" needs a value") {
					t.Errorf("%s --%s: %v", cmd.CommandPath(), f.Name, err)
				}
			}
			if kind := f.Value.Type(); kind != "string" && kind != "stringArray" {
				err := parse(t.Context(), append(slices.Clone(words), "--"+f.Name+`=5"`))
				if err == nil || flagValues[kind] == "" || !strings.HasPrefix(err.Error(), "--"+f.Name+" needs "+flagValues[kind]) {
					t.Errorf("%s --%s, of type %s: %v", cmd.CommandPath(), f.Name, kind, err)
				}
			}
		})
	}
}

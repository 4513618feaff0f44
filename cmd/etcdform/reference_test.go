package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite docs/reference/commands.md")

const regenerate = "go test ./cmd/etcdform -run ReferencePage -update"

func TestReferencePageIsCurrent(t *testing.T) {
	const page = "../../docs/reference/commands.md"
	want := referencePage(new(app).rootCommand())
	if *update {
		if err := os.WriteFile(page, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	if diff := gocmp.Diff(want, string(got)); diff != "" {
		t.Errorf("%s is stale; run %s\n%s", page, regenerate, diff)
	}
}

func referencePage(root *cobra.Command) string {
	page := &strings.Builder{}
	fmt.Fprintf(page, "# Commands\n\n<!-- Generated from each command's --help by: %s -->\n\n%s\n", regenerate, markdown(root.Long))
	commands := allCommands(root)[1:]
	page.WriteString("\n| Command | Does |\n|---|---|\n")
	for _, cmd := range commands {
		fmt.Fprintf(page, "| [%s](#%s) | %s |\n", title(cmd), strings.ReplaceAll(title(cmd), " ", "-"), markdown(cmd.Short))
	}
	page.WriteString("\n## Flags of every command\n")
	writeFlags(page, root.PersistentFlags())
	for _, cmd := range commands {
		writeCommand(page, cmd)
	}
	page.WriteString("\n## Coming from Terraform\n\nLong flags take two dashes, as in `--var-file`.\n\n| Terraform | etcdform |\n|---|---|\n")
	for _, h := range habits {
		fmt.Fprintf(page, "| `%s` | %s |\n", strings.Join(h.typed, "`, `"), markdown(h.instead))
	}
	return page.String()
}

func title(cmd *cobra.Command) string { return strings.TrimPrefix(cmd.CommandPath(), "etcdform ") }

func writeCommand(page *strings.Builder, cmd *cobra.Command) {
	fmt.Fprintf(page, "\n## %s\n", title(cmd))
	if !cmd.HasSubCommands() {
		fmt.Fprintf(page, "\n`%s %s`\n", cmd.Parent().CommandPath(), cmd.Use)
	}
	fmt.Fprintf(page, "\n%s\n", markdown(cmp.Or(cmd.Long, cmd.Short+".")))
	if !cmd.HasSubCommands() {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.AddFlagSet(cmd.LocalFlags())
		if cmd.Parent().HasParent() {
			flags.AddFlagSet(cmd.Parent().PersistentFlags())
		}
		writeFlags(page, flags)
	}
	fmt.Fprintf(page, "\n```sh\n%s\n```\n", strings.ReplaceAll(strings.TrimSpace(cmd.Example), "\n  ", "\n"))
}

func writeFlags(page *strings.Builder, flags *pflag.FlagSet) {
	if flags.HasAvailableFlags() {
		page.WriteString("\n| Flag | Meaning |\n|---|---|\n")
	}
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		placeholder, meaning := pflag.UnquoteUsage(f)
		names := "`" + strings.TrimSpace("--"+f.Name+" "+placeholder) + "`"
		if f.Shorthand != "" {
			names += ", `-" + f.Shorthand + "`"
		}
		switch f.DefValue {
		case "", "false", "0", "0s", "[]":
		default:
			meaning += " (default `" + f.DefValue + "`)"
		}
		fmt.Fprintf(page, "| %s | %s |\n", names, markdown(meaning))
	})
}

// code matches what is in backticks already, a flag, and a word with a sign that Markdown or a reader could misread.
var code = regexp.MustCompile("`[^`]*`" + `|--[a-z-]+|[\w./-]*[*$~_\[][\w./*$~\[\]@:-]*[\w*\]]`)

func markdown(text string) string {
	return code.ReplaceAllStringFunc(text, func(word string) string { return "`" + strings.Trim(word, "`") + "`" })
}

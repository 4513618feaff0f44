package main

import (
	"strings"

	"github.com/spf13/cobra"
)

func completePaths(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return []string{"hcl"}, cobra.ShellCompDirectiveFilterFileExt
}

// addCobraCommands adds help and completion. Cobra's own texts for those have no examples, and do not fit 80 columns.
func addCobraCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for path, text := range map[string]struct{ Short, Long, Example string }{
		"help": {Short: "Show the help of a command", Example: "  etcdform help snapshot restore"},
		"completion": {
			Short:   "Print a script that completes commands in a shell",
			Long:    "Print a script that completes commands and flags in a shell. The .deb and the\n.rpm install those for bash, zsh and fish.",
			Example: "  source <(etcdform completion bash)",
		},
		"completion bash": {
			Short:   "Print the script for bash, which needs bash-completion",
			Example: "  etcdform completion bash >/etc/bash_completion.d/etcdform",
		},
		"completion zsh": {
			Short:   "Print the script for zsh, which needs compinit",
			Example: "  etcdform completion zsh >/usr/local/share/zsh/site-functions/_etcdform",
		},
		"completion fish": {
			Short:   "Print the script for fish",
			Example: "  etcdform completion fish >~/.config/fish/completions/etcdform.fish",
		},
		"completion powershell": {
			Short:   "Print the script for PowerShell",
			Example: "  etcdform completion powershell | Out-String | Invoke-Expression",
		},
	} {
		cmd, _, err := root.Find(strings.Fields(path))
		cobra.CheckErr(err)
		cmd.Short, cmd.Long, cmd.Example = text.Short, text.Long, text.Example
	}
}

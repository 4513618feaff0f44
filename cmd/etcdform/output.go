package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/spf13/cobra"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/secret"
)

type outputsDocument struct {
	Format  int                        `json:"format"`
	Outputs map[string]etcdform.Output `json:"outputs"`
}

func (a *app) outputCommand() *cobra.Command {
	var raw bool
	cmd := &cobra.Command{
		Use:   "output [NAME [PATH...]]",
		Short: "Show the values of output blocks, touching no host",
		Long: `Show the values of output blocks, touching no host.

Without a NAME it lists all of them, and hides those that are sensitive.
A first argument with a dot or a slash in it is a PATH.`,
		Example: `  etcdform output
  etcdform output endpoints --raw
  etcdform output ./prod --json`,
		ValidArgsFunction: completePaths,
		RunE: func(_ *cobra.Command, paths []string) error {
			var names []string
			if len(paths) > 0 && hclsyntax.ValidIdentifier(paths[0]) {
				names, paths = []string{cty.NormalizeString(paths[0])}, paths[1:]
			}
			switch {
			case raw && a.json:
				return errors.New("--raw and --json cannot go together")
			case raw && names == nil:
				return errors.New("--raw prints one output: give its name, as in `etcdform output NAME --raw`")
			}
			outputs, err := a.loadOutputs(names, paths)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.document(outputsDocument{etcdform.Format, outputs})
			case names == nil:
				return a.listOutputs(outputs)
			}
			return a.showOutput(names[0], outputs[names[0]], raw)
		},
	}
	cmd.Flags().BoolVar(&raw, "raw", false, "print a string, number or bool as it is, for scripts")
	return cmd
}

func (a *app) loadOutputs(names, paths []string) (map[string]etcdform.Output, error) {
	options, err := a.options(paths)
	if err != nil {
		return nil, err
	}
	options.Progress = func(e etcdform.Event) { a.showWarnings(e.Text) }
	outputs, err := etcdform.LoadOutputs(options, names...)
	if err != nil && len(names) > 0 && len(paths) == 0 {
		if info, statErr := os.Stat(names[0]); statErr == nil && info.IsDir() {
			a.tell(fmt.Sprintf("%s is taken as the name of an output. For the directory, write ./%[1]s", names[0]))
		}
	}
	return outputs, err
}

func (a *app) listOutputs(outputs map[string]etcdform.Output) error {
	if len(outputs) == 0 {
		a.tell("The files have no output block.")
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		value, err := valueOf(outputs[name])
		if err != nil {
			return err
		}
		shown := inHCL(value)
		if outputs[name].Sensitive {
			shown = secret.Hidden
		}
		fmt.Fprintf(&text, "%s = %s\n", name, shown)
	}
	a.printer().HCL(text.String())
	return nil
}

func (a *app) showOutput(name string, output etcdform.Output, raw bool) error {
	value, err := valueOf(output)
	if err != nil {
		return err
	}
	if !raw {
		_, err = fmt.Fprintln(a.stdout, inHCL(value))
		return err
	}
	switch text, err := convert.Convert(value, cty.String); {
	case value.IsNull():
		return fmt.Errorf("output %s is null, so --raw has nothing to print", name)
	case err != nil:
		return fmt.Errorf(`output %s is a list or a map, and --raw prints only a string, a number or a bool: `+
			`use --json, or make the value a string, as with join(",", LIST)`, name)
	default:
		_, err = fmt.Fprint(a.stdout, text.AsString())
		return err
	}
}

func valueOf(output etcdform.Output) (cty.Value, error) {
	var decoded ctyjson.SimpleJSONValue
	err := decoded.UnmarshalJSON(output.Value)
	return decoded.Value, err
}

// inHCL escapes what could steer a terminal, and what HCL would interpolate.
func inHCL(value cty.Value) string { return string(hclwrite.TokensForValue(value).Bytes()) }

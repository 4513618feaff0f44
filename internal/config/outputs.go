package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config/lang"
)

// Output is an output block.
type Output = lang.Output

var errUnknownOutput = errors.New("it needs a variable or a file that the configuration was loaded without")

// loadOutputs returns a Config that serves only Outputs, and needs only the variables and files that those use.
func loadOutputs(o Options, lookUp HostLookup) (*Config, error) {
	d := newDeriver(o, lookUp)
	_, files, diags := lang.Load(o, d.blockTypes())
	c := &Config{Options: o, files: files, secrets: d.config.secrets}
	if err := c.keepWarnings(append(diags, d.diags...)); err != nil {
		return nil, err
	}
	if _, err := c.Outputs(o.Outputs); !errors.Is(err, errUnknownOutput) {
		return c, nil
	}
	// A full load names the cause, such as a variable without a value.
	o.OutputsOnly = false
	return load(o, lookUp, false)
}

// Outputs returns the outputs with these names, or all without any, sorted by name.
func (c *Config) Outputs(names []string) ([]*Output, error) {
	outputs := c.files.Outputs()
	slices.SortFunc(outputs, func(a, b *Output) int { return strings.Compare(a.Name, b.Name) })
	var declared []string
	for _, o := range outputs {
		declared = append(declared, o.Name)
	}
	for _, name := range names {
		if !slices.Contains(declared, name) {
			return nil, change.Refuse("the files have no output named %q.%s", name, lang.Suggest(name, declared))
		}
	}
	outputs = slices.DeleteFunc(outputs, func(o *Output) bool { return len(names) > 0 && !slices.Contains(names, o.Name) })
	for _, o := range outputs {
		if !o.Value.IsKnown() {
			return nil, fmt.Errorf("output %s cannot be evaluated: %w", o.Name, errUnknownOutput)
		}
	}
	return outputs, nil
}

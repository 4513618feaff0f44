package etcdform

import (
	"encoding/json"
	"fmt"

	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/run"
)

// Output is the value of an output block.
type Output struct {
	// Value is JSON. For a sensitive output it is null, unless the output was asked for by name.
	Value       json.RawMessage `json:"value"`
	Sensitive   bool            `json:"sensitive"`
	Description string          `json:"description,omitempty"`
}

// Outputs returns the outputs with these names, or all without a name. They follow
// from the files alone: no host is touched, and no record is read.
//
// A sensitive output that is named is the one way for a secret to leave this package.
func (c *Config) Outputs(names ...string) (map[string]Output, error) {
	outputs, err := publicOutputs(c.loaded, names)
	return outputs, c.secrets.error(err)
}

// LoadOutputs is [Load] and [Config.Outputs], but needs only the variables and files
// that those outputs use, and does not check the blocks. Any [Config.Warnings] go to
// [Options.Progress], as one [Warned] event.
func LoadOutputs(o Options, names ...string) (map[string]Output, error) {
	files := o.files()
	files.OutputsOnly, files.Outputs = true, names
	loaded, err := run.Load(files)
	if err != nil {
		return nil, newSecretFilter(nil, o.CommandLine).error(err)
	}
	c := &Config{options: o, loaded: loaded, secrets: newSecretFilter(loaded.Secrets(), o.CommandLine)}
	if warnings := c.Warnings(); warnings != "" {
		c.notify(Event{Kind: Warned, Text: warnings})
	}
	return c.Outputs(names...)
}

func publicOutputs(loaded *config.Config, names []string) (map[string]Output, error) {
	chosen, err := loaded.Outputs(names)
	if err != nil {
		return nil, err
	}
	outputs := make(map[string]Output, len(chosen))
	for _, o := range chosen {
		value := json.RawMessage("null")
		if !o.Sensitive || len(names) > 0 {
			if value, err = (ctyjson.SimpleJSONValue{Value: o.Value}).MarshalJSON(); err != nil {
				return nil, fmt.Errorf("output %s: %w", o.Name, err)
			}
		}
		outputs[o.Name] = Output{Value: value, Sensitive: o.Sensitive, Description: o.Description}
	}
	return outputs, nil
}

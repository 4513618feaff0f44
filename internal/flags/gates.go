package flags

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// gateValues maps the names of feature gates to "true" or "false".
type gateValues map[string]string

func lookupGate(name string) (gate, bool) {
	i := slices.IndexFunc(gates, func(g gate) bool { return g.name == name })
	if i < 0 {
		return gate{}, false
	}
	return gates[i], true
}

func parseGates(text string) (string, error) {
	values := gateValues{}
	for _, item := range split(text) {
		name, state, _ := strings.Cut(item, "=")
		name = strings.TrimSpace(name)
		on, err := strconv.ParseBool(strings.TrimSpace(state))
		if name == "" || err != nil {
			return "", errors.New("must give each gate as NAME=true or NAME=false")
		}
		if earlier, ok := values[name]; ok && earlier != strconv.FormatBool(on) {
			return "", errors.New("turns one gate both on and off")
		}
		values[name] = strconv.FormatBool(on)
	}
	return values.String(), nil
}

func (s Settings) gates() gateValues {
	values := gateValues{}
	for _, item := range s.List("feature_gates") {
		if name, state, _ := strings.Cut(item, "="); name != "" {
			values[name] = state
		}
	}
	return values
}

func (g gateValues) names() []string { return slices.Sorted(maps.Keys(g)) }

func (g gateValues) String() string {
	var items []string
	for _, name := range g.names() {
		items = append(items, name+"="+g[name])
	}
	return strings.Join(items, ",")
}

// gateOn reports whether a gate is turned on, in feature_gates or by the flag
// that it replaced, and by which of the two.
func (s Settings) gateOn(name string) (by string, on bool) {
	if old, ok := predecessor(name); ok && s.Has(old.name) {
		return old.name, s.Bool(old.name)
	}
	return "feature_gates", s.gates()[name] == "true"
}

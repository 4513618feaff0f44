package flags

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// ParseFile reads a configuration file with the library that etcd uses, which
// goes by way of JSON. Like etcd, it ignores unknown keys and the case of known
// ones, and takes blank ones as unset.
func ParseFile(text []byte) (Settings, error) {
	converted, err := yaml.YAMLToJSON(text)
	if err != nil {
		// The parser's message may quote the file, which may hold a password.
		var line int
		if _, err := fmt.Sscanf(err.Error(), "yaml: line %d:", &line); err == nil {
			return Settings{}, fmt.Errorf("line %d: not valid YAML", line)
		}
		return Settings{}, errors.New("not valid YAML")
	}
	var root map[string]any
	decoder := json.NewDecoder(bytes.NewReader(converted))
	decoder.UseNumber()
	if decoder.Decode(&root) != nil {
		return Settings{}, errors.New("not a YAML mapping of etcd's settings")
	}

	var s Settings
	for _, def := range table {
		v := valueAt(root, def.fileKey())
		if def.key == noKey || def.kind == kindRefused || v == nil || v == "" {
			continue
		}
		text, ok := def.fromJSON(v)
		if !ok {
			return Settings{}, fmt.Errorf("%s has the wrong type", strings.Join(def.fileKey(), "."))
		}
		s = s.With(def.name, text)
	}
	return s, nil
}

// valueAt returns nil if the key is absent.
func valueAt(v any, key []string) (found any) {
	if len(key) == 0 {
		return v
	}
	mapping, _ := v.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(mapping)) {
		if !strings.EqualFold(name, key[0]) {
			continue
		}
		if inner := valueAt(mapping[name], key[1:]); inner != nil {
			found = inner
		}
	}
	return found
}

func (d setting) fromJSON(v any) (text string, ok bool) {
	switch v := v.(type) {
	case string:
		return v, d.kind != kindBool && d.kind != kindNumber
	case bool:
		return strconv.FormatBool(v), d.kind != kindNumber
	case json.Number:
		if d.kind == kindDuration {
			return v.String() + "ns", true
		}
		return v.String(), d.kind != kindBool
	case []any:
		items := make([]string, len(v))
		for i, item := range v {
			if items[i], ok = (setting{}).fromJSON(item); !ok && item != nil {
				return "", false
			}
		}
		return strings.Join(items, ","), d.kind.isList()
	}
	return "", false
}

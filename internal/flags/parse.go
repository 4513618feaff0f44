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

// ParseCommand reads the arguments of an etcd, without the program's name, and
// its NAME=VALUE environment. It returns the arguments that it does not know as
// it found them, and keeps bad values, so that nothing a foreign unit says is
// lost. With a configuration file, etcd ignores the settings.
func ParseCommand(args, env []string) (s Settings, configFile string, unknown []string) {
	s, configFile, unknown = parseArgs(args)
	var fromEnv Settings
	for _, entry := range env {
		variable, text, _ := strings.Cut(entry, "=")
		name, _ := EnvConflict(variable)
		if def, ok := lookup(name); ok && text != "" {
			fromEnv = fromEnv.With(name, def.fromFlag(text))
		} else if name == "config_file" && configFile == "" {
			configFile = text
		}
	}
	return fromEnv.Merge(s), configFile, unknown
}

func parseArgs(args []string) (s Settings, configFile string, unknown []string) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		flag, text, hasValue := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(arg, "-"), "-"), "=")
		def, known := lookup(strings.ReplaceAll(flag, "-", "_"))
		known = known && def.flag() == flag && def.kind != kindRefused
		switch {
		case !strings.HasPrefix(arg, "-"), !known && flag != "config-file":
			unknown = append(unknown, arg)
			continue
		case hasValue:
		case def.kind == kindBool:
			text = "true"
		case i+1 < len(args):
			i++
			text = args[i]
		default:
			unknown = append(unknown, arg)
			continue
		}
		switch {
		case !known:
			configFile = text
		case def.kind == kindGates:
			// This one flag adds up when it is repeated.
			s = s.With(def.name, strings.Join(append(s.List(def.name), split(text)...), ","))
		default:
			s = s.With(def.name, def.fromFlag(text))
		}
	}
	return s, configFile, unknown
}

// fromFlag respells a number as Go's flag package reads it, to which 010 is 8.
func (d setting) fromFlag(text string) string {
	if n, err := strconv.ParseInt(text, 0, 64); err == nil && d.kind == kindNumber {
		return strconv.FormatInt(n, 10)
	}
	return text
}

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

package flags

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ParseArgs reads the arguments of an etcd, without the program's name. It
// returns what it does not know as it found it, and keeps bad values, so that
// nothing a foreign unit says is lost.
func ParseArgs(args []string) (s Settings, configFile string, unknown []string) {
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
			s = s.With(def.name, text)
		}
	}
	return s, configFile, unknown
}

// ParseEnv reads the ETCD_* variables among NAME=VALUE entries. ETCD_CONFIG_FILE
// is no setting, and is not read.
func ParseEnv(env []string) Settings {
	var s Settings
	for _, entry := range env {
		variable, text, _ := strings.Cut(entry, "=")
		name, _ := EnvConflict(variable)
		if _, ok := lookup(name); ok && text != "" {
			s = s.With(name, text)
		}
	}
	return s
}

// ParseFile reads a configuration file. Like etcd, it ignores unknown keys and
// takes blank ones as unset.
func ParseFile(text []byte) (Settings, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		// The parser's message may quote the file, which may hold a password.
		var line int
		if _, err := fmt.Sscanf(err.Error(), "yaml: line %d:", &line); err == nil {
			return Settings{}, fmt.Errorf("line %d: not valid YAML", line)
		}
		return Settings{}, errors.New("not valid YAML")
	}
	if len(document.Content) == 0 || isBlank(document.Content[0]) {
		return Settings{}, nil
	}
	root := document.Content[0]
	if root.Kind != yaml.MappingNode {
		return Settings{}, errors.New("not a YAML mapping of etcd's settings")
	}

	var s Settings
	for _, def := range table {
		node := find(root, def.fileKey())
		if def.key == noKey || def.kind == kindRefused || node == nil || isBlank(node) {
			continue
		}
		text, ok := def.fromNode(node)
		if !ok {
			return Settings{}, fmt.Errorf("line %d: %s has the wrong type", node.Line, strings.Join(def.fileKey(), "."))
		}
		s = s.With(def.name, text)
	}
	return s, nil
}

func isBlank(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && (node.Value == "" || node.ShortTag() == "!!null")
}

func (d setting) fromNode(node *yaml.Node) (string, bool) {
	switch {
	case d.kind.isList() && node.Kind == yaml.SequenceNode:
		var items []string
		err := node.Decode(&items)
		return strings.Join(items, ","), err == nil
	case d.kind == kindBool:
		var b bool
		err := node.Decode(&b)
		return strconv.FormatBool(b), err == nil
	case d.kind == kindNumber:
		var n int64
		err := node.Decode(&n)
		return strconv.FormatInt(n, 10), err == nil
	case d.kind == kindDuration && node.ShortTag() == "!!int":
		return node.Value + "ns", true
	}
	return node.Value, node.Kind == yaml.ScalarNode
}

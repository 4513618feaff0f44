package flags

import (
	"bytes"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/etcdform/etcdform/internal/secret"
)

// withFlagDefaults spells out the defaults that etcd applies to flags but not
// to a configuration file.
func (s Settings) withFlagDefaults(r release) Settings {
	var names []string
	if s.Has("auto_compaction_retention") && r >= v33 {
		names = append(names, "auto_compaction_mode")
	}
	if r.series() == v34 {
		names = append(names, "enable_grpc_gateway")
	}
	if s.Bool("experimental_enable_distributed_tracing") && r.series() == v35 {
		names = append(names, "experimental_distributed_tracing_address", "experimental_distributed_tracing_service_name")
	}
	var defaults Settings
	for _, name := range names {
		defaults = defaults.With(name, row(name).defaultIn(r))
	}
	return defaults.Merge(s)
}

// file writes settings that are already translated for r. Unset keys are left
// out, never blank: some blank keys make etcd panic.
func (s Settings) file(r release, redact bool) []byte {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range s.Set() {
		def, text := row(name), s.Text(name)
		node := def.node(text, r)
		if redact && def.hides(text) {
			node = quoted(secret.Hidden)
		}
		insert(root, def.fileKey(), node)
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		panic("flags: a tree of plain nodes cannot be encoded: " + err.Error())
	}
	return out.Bytes()
}

func (d setting) node(text string, r release) *yaml.Node {
	switch {
	case d.kind == kindBool, d.kind == kindNumber, d.kind == kindRetention && r < v33:
		return bare(text)
	case d.kind == kindDuration:
		length, _ := time.ParseDuration(text)
		node := bare(strconv.FormatInt(length.Nanoseconds(), 10))
		node.LineComment = spellDuration(length)
		return node
	case d.name == "log_output", isAllowedList(d.name) && r < allowedLists:
		return quoted(text)
	case d.kind == kindList:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range split(text) {
			list.Content = append(list.Content, quoted(item))
		}
		return list
	}
	return quoted(text)
}

func bare(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

// quoted keeps etcd from reading strings such as 0123, on and * as other types.
func quoted(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
}

func insert(mapping *yaml.Node, key []string, node *yaml.Node) {
	if len(key) == 1 {
		mapping.Content = append(mapping.Content, bare(key[0]), node)
		return
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key[0] {
			insert(mapping.Content[i+1], key[1:], node)
			return
		}
	}
	section := &yaml.Node{Kind: yaml.MappingNode}
	insert(mapping, key[:1], section)
	insert(section, key[1:], node)
}

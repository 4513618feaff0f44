package flags

import (
	"bytes"
	"slices"
	"strconv"
	"time"

	"github.com/coreos/go-semver/semver"
	"github.com/hashicorp/hcl/v2"
	"go.yaml.in/yaml/v3"
)

// A Rendering is settings as one version of etcd takes them: either Args and
// SecretEnv, or File.
type Rendering struct {
	Args      []string // "--flag=value", sorted
	SecretEnv []string // "ETCD_DISCOVERY_PASSWORD=...": what other users must not see in Args
	File      []byte   // YAML, which may hold secrets
	Notes     []string // a line for each setting that was translated or left out
}

// Render translates the settings for etcd v, as flags or as a configuration
// file that means the same. It reports what depends on the version or the form,
// and leaves the rest to Check. After an error the Rendering is empty.
func (s Settings) Render(v semver.Version, asFile bool) (Rendering, hcl.Diagnostics) {
	t := &translation{in: s, findings: findings{settings: s}, version: v.String(), release: releaseOf(v), asFile: asFile}
	switch {
	case t.release < oldest:
		t.findings.refuse("", "Unsupported etcd version", "etcd %s is too old: etcdform runs %s.", v, since(oldest))
		return Rendering{}, t.findings.diags
	case t.release.series() > newest:
		t.findings.warn("", "Unknown etcd version",
			"etcd %s is newer than this etcdform, so it gets the settings of %s. Pass newer flags in extra_flags.", v, newest)
	}
	t.translate()
	t.checkValues()
	if t.findings.diags.HasErrors() {
		return Rendering{}, t.findings.diags
	}

	rendering := Rendering{Notes: t.notes}
	if asFile {
		rendering.File = t.out.withFlagDefaults(t.release).file(t.release)
		return rendering, t.findings.diags
	}
	for _, name := range t.out.Set() {
		if def, text := row(name), t.out.Text(name); def.hides(text) {
			rendering.SecretEnv = append(rendering.SecretEnv, def.variable()+"="+text)
			t.findings.warn(name, "etcd will log this secret",
				"etcd gets %s in its environment, and writes the variables that it uses to its log. Set config_file to keep it out.", name)
		} else {
			rendering.Args = append(rendering.Args, "--"+def.flag()+"="+text)
		}
	}
	slices.Sort(rendering.Args)
	return rendering, t.findings.diags
}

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
func (s Settings) file(r release) []byte {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range s.Set() {
		def := row(name)
		insert(root, def.fileKey(), def.node(s.Text(name), r))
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

package flags

import (
	"maps"
	"slices"
	"strings"

	"github.com/coreos/go-semver/semver"
	"github.com/zclconf/go-cty/cty"
	"sigs.k8s.io/yaml"
)

// This file is for settings that were found on a host, and that another tool wrote.

// Tidy removes the empty items from lists, as after a last comma.
func (s Settings) Tidy() Settings {
	for _, name := range s.Set() {
		if row(name).kind.isList() {
			s = s.With(name, tidyList(s.Text(name)))
		}
	}
	return s
}

// MapPaths replaces each path that the settings name.
func (s Settings) MapPaths(replace func(Path) (string, error)) (Settings, error) {
	for _, p := range s.Paths() {
		replaced, err := replace(p)
		if err != nil {
			return s, err
		}
		if kind := row(p.Setting).kind; kind == kindFile || kind == kindDirectory {
			s = s.With(p.Setting, replaced)
			continue
		}
		items := s.List(p.Setting)
		for i, item := range items {
			if key, found := strings.CutSuffix(item, p.Path); found && (key == "" || strings.HasSuffix(key, "-key=")) {
				items[i] = key + replaced
			}
		}
		s = s.With(p.Setting, strings.Join(items, ","))
	}
	return s, nil
}

// Args spells the settings as they are, for ParseCommand to read back.
func (s Settings) Args() (args []string) {
	for _, name := range s.Set() {
		args = append(args, "--"+row(name).flag()+"="+s.Text(name))
	}
	return args
}

// InEffect returns the settings that make etcd v differ from its defaults, and the names of those that it ignores.
// fromFile says that etcd read them from a configuration file, which has keys and defaults of its own.
func (s Settings) InEffect(v semver.Version, fromFile bool) (effective Settings, ignored []string) {
	r := releaseOf(v)
	for _, name := range s.Set() {
		def, text := row(name), s.Text(name)
		_, invalid := def.parse(text)
		// Before 3.6 a file has no default mode, and without a mode etcd compacts nothing.
		lacksMode := name == "auto_compaction_retention" && fromFile && r < v36 && !s.Has("auto_compaction_mode")
		switch {
		case text == def.defaultIn(r) || (text == def.idle && !def.in.has(r)):
		case invalid != nil || lacksMode || !def.in.has(r) || (fromFile && !def.inFile(r)):
			ignored = append(ignored, name)
		default:
			effective = effective.With(name, text)
		}
	}
	if fromFile && r.series() == v34 && !s.Has("enable_grpc_gateway") {
		effective = effective.With("enable_grpc_gateway", "false")
	}
	return effective, ignored
}

// TextIn returns the value that etcd v runs with, which may be its default.
func (s Settings) TextIn(name string, v semver.Version) string {
	if s.Has(name) {
		return s.Text(name)
	}
	return row(name).defaultIn(releaseOf(v))
}

// Literal returns a setting's value as the files would have it.
func (s Settings) Literal(name string) cty.Value { return row(name).toCty(s.Text(name)) }

// Hides reports whether a setting's value must stay out of all output.
func (s Settings) Hides(name string) bool { return row(name).hides(s.Text(name)) }

// SameURLs reports whether two lists name the same addresses, in any order.
func SameURLs(a, b []string) bool { return pairUp(endpoints(a), endpoints(b), sameEndpoint) }

// IsBootstrap reports whether etcd needs a setting only to find or to create its cluster.
func IsBootstrap(name string) bool {
	return name == "force_new_cluster" || slices.ContainsFunc([]string{"initial_cluster", "discovery", "proxy"}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix)
	})
}

// UnknownKeys returns the keys of a configuration file that have a value, and that no etcd reads.
func UnknownKeys(file []byte) []string {
	var root map[string]any
	if yaml.Unmarshal(file, &root) != nil {
		return nil
	}
	return unknownKeys(root, "")
}

func unknownKeys(mapping map[string]any, prefix string) (keys []string) {
	for _, name := range slices.Sorted(maps.Keys(mapping)) {
		key := prefix + name
		known := slices.ContainsFunc(table, func(def setting) bool { return strings.EqualFold(strings.Join(def.fileKey(), "."), key) })
		if inner, nested := mapping[name].(map[string]any); nested {
			keys = append(keys, unknownKeys(inner, key+".")...)
		} else if !known && mapping[name] != nil && mapping[name] != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

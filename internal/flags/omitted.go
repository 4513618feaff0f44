package flags

import (
	"maps"
	"slices"
	"strconv"

	"github.com/coreos/go-semver/semver"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/secret"
)

// Omitted returns a line of HCL for each setting of s that would be lost if
// desired took its place: one that is not the default of etcd v, and that desired
// does not set under any name. v is the version that runs with s; what it lacks
// has no effect, and so is not lost.
//
// The member's name and data directory are left to the caller, and
// force_new_cluster is never proposed, since it must not outlast one start.
func (s Settings) Omitted(desired Settings, v semver.Version) []string {
	r := releaseOf(v)
	var lines []string
	for _, name := range s.Without("name", "data_dir", "force_new_cluster").Set() {
		def, text := row(name), s.Text(name)
		if name == "feature_gates" {
			text = s.omittedGates(desired, r)
		} else if desired.mentions(def) {
			continue
		}
		if !def.in.has(r) || text == "" || text == def.defaultIn(r) {
			continue
		}
		literal := def.toCty(text)
		if def.hides(text) {
			literal = cty.StringVal(secret.Hidden)
		}
		lines = append(lines, name+" = "+string(hclwrite.TokensForValue(literal).Bytes()))
	}
	return lines
}

// mentions reports whether s sets the setting, under any of its names.
func (s Settings) mentions(def setting) bool {
	synonyms := []string{def.name, def.successor}
	if old, ok := predecessor(def.name); ok {
		synonyms = append(synonyms, old.name)
	}
	switch def.name {
	case "logger":
		synonyms = append(synonyms, "log_format")
	case "client_cert_auth":
		synonyms = append(synonyms, "ca_file")
	case "peer_client_cert_auth":
		synonyms = append(synonyms, "peer_ca_file")
	}
	_, gated := s.gates()[def.gate]
	return gated || slices.ContainsFunc(synonyms, s.Has)
}

// omittedGates returns what feature_gates would have to be in desired, or "" if
// no gate is lost.
func (s Settings) omittedGates(desired Settings, r release) string {
	lost := s.gates()
	maps.DeleteFunc(lost, func(name, state string) bool {
		g, known := lookupGate(name)
		old, _ := predecessor(name)
		_, kept := desired.gates()[name]
		return kept || desired.Has(old.name) || known && (!g.in.has(r) || state == strconv.FormatBool(g.on))
	})
	if len(lost) > 0 {
		maps.Copy(lost, desired.gates())
	}
	return lost.String()
}

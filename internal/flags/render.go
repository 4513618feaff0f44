package flags

import (
	"slices"

	"github.com/coreos/go-semver/semver"
	"github.com/hashicorp/hcl/v2"
)

// A Rendering is settings as one version of etcd takes them: either Args and
// SecretEnv, or File and Redacted.
type Rendering struct {
	Args      []string // "--flag=value", sorted
	SecretEnv []string // "ETCD_DISCOVERY_PASSWORD=...": what other users must not see in Args
	File      []byte   // YAML, which may hold secrets
	Redacted  []byte   // File without its secrets, for diffs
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
		complete := t.out.withFlagDefaults(t.release)
		rendering.File = complete.file(t.release, false)
		rendering.Redacted = complete.file(t.release, true)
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

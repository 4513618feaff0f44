package config

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/secret"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// Installation is an etcd_installation block, of any of the three types.
type Installation struct {
	*Block
	Spec   spec.Installation
	Delete bool
}

func decodeInstallation(method string) func(*reader) {
	return func(r *reader) {
		i := &Installation{Block: r.resource()}
		i.Spec = spec.Installation{
			Address:      r.block.Address,
			Method:       cmp.Or(method, r.choice("install_method")),
			Installation: r.installation(),
		}
		switch {
		case i.Spec.Method != providers.Auto:
		case r.has("repo") || r.has("tag"):
			i.Spec.Method = providers.Docker
		case i.Host == "" || slices.ContainsFunc(schema.Download.Names(), r.has):
			i.Spec.Method = providers.Binary
		}
		r.checkDockerAttributes(i.Spec.Method == providers.Docker, i.Spec.Method == providers.Binary)
		i.Delete = r.choice("action") == spec.ActionDelete
		r.config.Installations = append(r.config.Installations, i)
	}
}

var sha256Text = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (r *reader) installation() providers.Installation {
	i := providers.Installation{
		Version:    r.version(),
		Source:     r.location("source"),
		Mirror:     r.location("mirror"),
		Checksum:   strings.TrimPrefix(strings.ToLower(strings.TrimSpace(r.text("checksum"))), "sha256:"),
		BinDir:     r.hostPath("bin_dir"),
		InstallDir: r.installDir(),
		Repo:       r.text("repo"),
		Tag:        r.text("tag"),
	}
	r.checkImage(i)
	r.obsolete("architecture", "etcdform installs for the architecture of the host.")
	r.exclusive("source", "mirror")
	switch {
	case i.Checksum == "":
	case !sha256Text.MatchString(i.Checksum):
		r.invalid("checksum", "checksum must be a SHA-256: 64 hexadecimal digits.")
	case !r.has("version") && !r.has("source"):
		r.errorf("checksum", "Nothing to verify", "checksum verifies a download: give version or source too.")
	}
	return i
}

// installDir refuses a directory that cannot hold programs, or whose entries etcdform takes for members.
func (r *reader) installDir() string {
	dir := r.hostPath("install_dir")
	within := func(reserved string) bool { return host.Within(dir, reserved) }
	if dir == "/" || slices.ContainsFunc([]string{"/proc", "/sys", "/dev", "/run/etcdform", host.Layout{}.Members()}, within) {
		r.invalid("install_dir", "install_dir must be a directory for programs, such as /usr/local/lib/etcdform. %s has another purpose.", dir)
	}
	return dir
}

func (r *reader) version() *semver.Version {
	text := r.text("version")
	if text == "" {
		return nil
	}
	v, err := semver.NewVersion(strings.TrimPrefix(strings.TrimSpace(text), "v"))
	if err != nil || v.Major < 3 || (v.Major == 3 && v.Minor < 2) {
		r.invalid("version", `version must be a release of etcd 3.2 or later, with its patch number, such as "3.6.17".`)
		return nil
	}
	return v
}

// location is a URL, or a path on the operator's machine made absolute.
func (r *reader) location(name string) string {
	text := r.text(name)
	if text == "" {
		return ""
	}
	r.hideURLPassword(text)
	if !strings.Contains(text, "://") {
		return r.config.files.Resolve(r.block.Dir, text)
	}
	switch u, err := url.Parse(text); {
	case err != nil && secret.URLPassword(text) != "":
		r.invalid(name, "%s is not a valid URL. If its password has characters such as / ? # or %%, pass the password through urlencode().", name)
	case err != nil || (u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "file"):
		r.invalid(name, "%s must be a path, or an http, https or file URL.", name)
	}
	return text
}

// hideURLPassword makes a secret of a URL's password, both as typed and as decoded.
func (r *reader) hideURLPassword(text string) {
	if password := secret.URLPassword(text); password != "" {
		r.config.secrets = append(r.config.secrets, password)
	}
	if u, err := url.Parse(text); err == nil {
		if password, ok := u.User.Password(); ok {
			r.config.secrets = append(r.config.secrets, password, u.User.String())
		}
	}
}

// InstallationsFor returns the blocks that may put a member's etcd on its host.
func (c *Config) InstallationsFor(m *spec.Member, of *Block) (bases []string) {
	for _, i := range c.index.installationsOn[m.Host] {
		fits := i.Spec.Offers(m.Installation.Version)
		// An installation that the files order after the service stays there.
		if !i.Delete && fits && m.Program == "" && !slices.Contains(i.Needs, of.Base) {
			bases = append(bases, i.Base)
		}
	}
	return bases
}

// InstallationsOn returns the installations that the files create on a host.
func (c *Config) InstallationsOn(on string) (declared []spec.Installation) {
	for _, i := range c.index.installationsOn[on] {
		if !i.Delete {
			declared = append(declared, i.Spec)
		}
	}
	return declared
}

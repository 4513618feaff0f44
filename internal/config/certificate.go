package config

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers/systemd"
)

// Certificate is an etcd_certificate block.
type Certificate struct {
	*Block
	Cluster, Owner string
	Files          spec.ClientFiles
	Request        pki.Request
	// Reload has the full names of systemd units.
	Reload []string

	// written has Files, with where the block names each.
	written []writtenFile
}

// A certificateFile is one of the three files of an etcd_certificate.
type certificateFile struct{ attribute, defaultName string }

var certificateFiles = func() [3]certificateFile {
	names := spec.ClientFilesIn("")
	return [...]certificateFile{{"ca_file", names.CA}, {"cert_file", names.Cert}, {"key_file", names.Key}}
}()

func decodeCertificate(r *reader) {
	c := &Certificate{Block: r.resource(), Cluster: r.reference("cluster"), Owner: r.text("owner"), Reload: r.units("reload")}
	c.Request.CommonName = r.textOr("common_name", r.block.Name)
	c.Request.Validity, c.Request.RenewBefore = r.lifetime()
	c.Request.Generation = r.integer("generation")
	if c.Request.CommonName == spec.Root {
		r.warnf("common_name", "A certificate for root",
			"etcd takes the common name as the user, so with auth on this certificate may do anything.")
	}
	r.checkIssuer(r.config.Cluster(c.Cluster))
	for _, f := range certificateFiles {
		written := writtenFile{by: c, attribute: f.attribute, path: r.certificateFile(f, c.Block), at: r.at("directory")}
		written.chosen = r.has(f.attribute)
		if written.chosen {
			written.at = r.at(f.attribute)
		}
		c.written = append(c.written, written)
	}
	c.Files = spec.ClientFiles{CA: c.written[0].path, Cert: c.written[1].path, Key: c.written[2].path}
	if r.has("directory") && !slices.ContainsFunc(certificateFiles[:], r.inDirectory) {
		r.warnf("directory", "directory has no effect", "ca_file, cert_file and key_file are all full paths.")
	}
	r.config.Certificates = append(r.config.Certificates, c)
}

// inDirectory reports whether a file's path starts from the block's directory.
func (r *reader) inDirectory(f certificateFile) bool {
	name := r.text(f.attribute)
	return !r.has(f.attribute) || r.has("directory") && !path.IsAbs(name) && !strings.HasPrefix(name, "~/")
}

// certificateFile returns a file's full path on the block's host.
func (r *reader) certificateFile(f certificateFile, res *Block) string {
	name := r.textOr(f.attribute, f.defaultName)
	switch last := name[strings.LastIndex(name, "/")+1:]; {
	case last == "" || last == "." || last == "..":
		r.invalid(f.attribute, "%s must end in the name of a file.", f.attribute)
		return ""
	case strings.ContainsFunc(name, unicode.IsControl):
		r.invalid(f.attribute, "%s must not contain a line break or other control character.", f.attribute)
		return ""
	case !r.inDirectory(f):
		return r.absoluteClientFile(f.attribute, res)
	case r.text("directory") == "":
		r.errorf("directory", "Missing directory", "Give the directory for ca.crt, client.crt and client.key, or all of ca_file, cert_file and key_file.")
		return ""
	}
	return path.Join(r.absoluteClientFile("directory", res), name)
}

func (r *reader) absoluteClientFile(name string, res *Block) string {
	file := r.clientFile(name, res)
	if res.Host == "" && !path.IsAbs(file) {
		r.invalid(name, "There is no directory on this machine to resolve it against: give an absolute path.")
	}
	return file
}

// units returns each unit once, in the order given.
func (r *reader) units(name string) (units []string) {
	for _, given := range r.list(name) {
		unit, err := systemd.ParseUnit(given)
		r.invalidIf(name, err)
		if err == nil && !slices.Contains(units, unit) {
			units = append(units, unit)
		}
	}
	return units
}

func (r *reader) checkIssuer(issuer *Cluster) {
	switch {
	case !r.has("cluster"):
		r.errorf("", "Missing cluster", "Name the cluster whose CA signs it, as in cluster = etcd_cluster.NAME.")
	case issuer == nil:
	case !issuer.Spec.TLS.Enabled:
		r.errorf("cluster", "TLS is off",
			"%s has tls { enabled = false }, so etcdform has no CA to sign with.", issuer.Address)
	case issuer.Spec.TLS.ClientCA == nil && len(issuer.Spec.Members) > 0 && issuer.Spec.Members[0].Spec.Settings.Has("cert_file"):
		r.errorf("cluster", "No CA to sign with",
			"The members of %s bring their own certificates. Give their CA as ca_cert_file and ca_key_file in its tls block.",
			issuer.Address)
	}
}

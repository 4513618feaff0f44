package prune

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/spec"
)

// A Certificate has files to remove.
type Certificate struct {
	Entry record.Resource
	Files []string
	// CertFile is the file in Files that has the certificate, or empty.
	CertFile string
	// Successor is the block that had these files and now names others, or nil.
	Successor *config.Certificate
}

// certificate leaves Directory empty for chosen names, so that a version which knows only Directory deletes nothing.
func (rec recorder) certificate(files spec.ClientFiles) *record.Certificate {
	if directory := files.Directory(); directory != "" {
		return &record.Certificate{Directory: rec.public(directory)}
	}
	return &record.Certificate{CAFile: rec.public(files.CA), CertFile: rec.public(files.Cert), KeyFile: rec.public(files.Key)}
}

// recordedFiles has an empty path in place of one that is sensitive.
func recordedFiles(c *record.Certificate) spec.ClientFiles {
	if c.Directory != "" {
		return spec.ClientFilesIn(c.Directory)
	}
	return spec.ClientFiles{CA: c.CAFile, Cert: c.CertFile, Key: c.KeyFile}
}

// undeclaredFiles returns the files of an entry that no block writes.
func (p *pruner) undeclaredFiles(e record.Resource) []string {
	if p.certificatesAt == nil {
		p.certificatesAt = map[config.FilePlace][]*config.Certificate{}
		for _, c := range p.files.Certificates {
			for _, file := range c.Files.Paths() {
				place := p.files.PlaceOf(c.Host, file)
				p.certificatesAt[place] = append(p.certificatesAt[place], c)
			}
		}
	}
	here := func(c *config.Certificate) bool { return p.files.SameMachine(c.Host, e.Host) }
	return slices.DeleteFunc(recordedFiles(e.Certificate).Paths(), func(file string) bool {
		return file == "" || slices.ContainsFunc(p.certificatesAt[p.files.PlaceOf(e.Host, file)], here)
	})
}

const formerly = " (formerly "

// formerCertificate returns an entry for the files that a declared block no longer names.
func (p *pruner) formerCertificate(e record.Resource, block *config.Block) (record.Resource, bool) {
	left := p.undeclaredFiles(e)
	// A host block that has left the files may only have another label now.
	if len(left) == 0 || p.checkHost(e.Host) != nil {
		return e, false
	}
	if e.Certificate.Directory != "" && len(left) == len(spec.ClientFiles{}.Paths()) {
		left = []string{e.Certificate.Directory}
	}
	for i, file := range left {
		left[i] = strconv.Quote(file)
	}
	place := strings.Join(left, ", ")
	if e.Host != block.Host && e.Host != "" {
		place += " on " + e.Host
	}
	e.Address = fmt.Sprintf("%s%s%s)", e.Address, formerly, place)
	return e, true
}

func (p *pruner) takeCertificate(e record.Resource) bool {
	orphan := Certificate{Entry: e, Files: p.undeclaredFiles(e)}
	if file := recordedFiles(e.Certificate).Cert; slices.Contains(orphan.Files, file) {
		orphan.CertFile = file
	}
	succeeds := func(c *config.Certificate) bool { return strings.HasPrefix(e.Address, c.Address+formerly) }
	if at := slices.IndexFunc(p.files.Certificates, succeeds); at >= 0 {
		orphan.Successor = p.files.Certificates[at]
	}
	switch err := p.checkHost(e.Host); {
	case err != nil && orphan.Successor != nil:
		return p.forget(e, change.Warning, "these files stay, since %s is no longer declared", e.Host)
	case err != nil:
		return p.refuse(e, "%w", err)
	case slices.Contains(recordedFiles(e.Certificate).Paths(), ""):
		return p.forgetSecret(e)
	case len(orphan.Files) == 0:
		return false
	}
	p.found.Certificates = append(p.found.Certificates, orphan)
	return true
}

// TakeFormerFiles returns the files that a block had before on its machine, for a destroy that removes them with the
// block. They are then no orphans.
func (o *Orphans) TakeFormerFiles(files *config.Config, c *config.Certificate) (former []string) {
	o.Certificates = slices.DeleteFunc(o.Certificates, func(orphan Certificate) bool {
		if orphan.Successor != c || !files.SameMachine(orphan.Entry.Host, c.Host) {
			return false
		}
		former = append(former, orphan.Files...)
		o.Removed = slices.DeleteFunc(o.Removed, func(address string) bool { return address == orphan.Entry.Address })
		o.Superseded = append(o.Superseded, orphan.Entry.Address)
		return true
	})
	slices.Sort(former)
	return slices.Compact(former)
}

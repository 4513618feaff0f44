// Package prune compares the files with the record, and says what the blocks that have left the files left behind. It
// touches no host and no file.
package prune

import (
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/spec"
)

// Place is where the run happens.
type Place struct {
	// Machine is this machine's name, and Root the directory that its paths are kept under.
	Machine, Root string
	// Checkout stands for this copy of the files.
	Checkout string
	// OtherFile is a file that the record was applied from, that still exists, and that the run leaves out.
	OtherFile string
}

// Orphans are the recorded blocks that the files no longer have.
type Orphans struct {
	// Origin marks this configuration's entries in a backend that others may share.
	Origin string
	// Removed are the blocks that have left something behind. What the Superseded blocks made is now declared under other addresses.
	Removed, Superseded []string
	// Former are the keys, prefixes and certificates' files of blocks that now name others. Each has an address of its
	// own, so that the record can hold both.
	Former []record.Resource
	// Refusal is why these files must not prune this record, or nil.
	Refusal error

	// Each removed block is in one of these lists.
	Verdicts      []Verdict
	Servers       []Server
	Backups       []record.Resource
	Certificates  []Certificate
	Installations []Installation
	Data          []Data
}

// A Verdict is for an entry whose removal needs no host: the entry is refused, or is forgotten with a note.
type Verdict struct {
	Entry   record.Resource
	Refusal error
	Note    change.Note
}

// A Server is a service or a cluster, with the members to remove.
type Server struct {
	Entry   record.Resource
	Members []Member
}

// A Member is a member to remove. Taken are the units of the members that the files put on the same host.
type Member struct {
	Spec  *spec.Member
	Taken []string
}

// An Installation is an installation to remove.
type Installation struct {
	Entry record.Resource
	Spec  spec.Installation
}

// Data are the keys, or the role or user, to delete for one entry.
type Data struct {
	Entry record.Resource
	Via   config.Connection
	Names []string
}

type pruner struct {
	files    *config.Config
	declared map[string]*config.Block
	found    Orphans

	// owners says where the files, and the orphans so far, have a key, role or user.
	owners       map[item][]owned
	destinations map[config.Connection]*config.Destination
	routes       map[config.Connection]route
	// certificatesAt has the declared certificates by the place of each of their files.
	certificatesAt map[config.FilePlace][]*config.Certificate
}

// Find returns the orphans.
func Find(files *config.Config, recorded *record.Record, place Place) Orphans {
	p := &pruner{
		files: files, declared: files.ByAddress(),
		destinations: map[config.Connection]*config.Destination{}, routes: map[config.Connection]route{},
	}
	origins, found := origins(files, recorded, place), &p.found
	found.Origin = origins[0]
	for _, entry := range p.undeclared(recorded) {
		switch {
		case place.OtherFile != "":
		case found.Origin != "" && !slices.Contains(origins, entry.Origin):
			found.Refusal = fmt.Errorf(hint.Prune+" is refused: the record was applied from other files too, "+
				"those of a configuration that has %s and shares this backend; "+
				"give each configuration its own "+hint.Workspace+", or if that block was yours, put it back and apply once from here",
				entry.Address)
		case p.take(entry):
			found.Removed = append(found.Removed, entry.Address)
		default:
			found.Superseded = append(found.Superseded, entry.Address)
		}
	}
	if place.OtherFile != "" {
		found.Refusal = fmt.Errorf(hint.Prune+" is refused: the record was applied from other files, among them %s, "+
			"which exists and is not part of this run; name all of the files, or their directory", place.OtherFile)
	}
	return p.found
}

// undeclared returns the recorded entries that no block stands for, by address.
func (p *pruner) undeclared(recorded *record.Record) []record.Resource {
	gone := &record.Record{}
	for _, entry := range recorded.Resources {
		switch block, k := p.declared[entry.Address], keyOf(entry); {
		case block == nil:
			gone.Resources = append(gone.Resources, entry)
		case entry.Certificate != nil:
			if former, moved := p.formerCertificate(entry, block); moved {
				p.found.Former = append(p.found.Former, former)
			}
		case block.Path != "" && k != nil && len(k.Name) > 0 && string(k.Name) != block.Path:
			entry.Address = fmt.Sprintf("%s (formerly %q)", entry.Address, k.Name)
			p.found.Former = append(p.found.Former, entry)
		}
	}
	return gone.With(record.Update{Applied: p.found.Former}).Resources
}

// take reports whether the entry has left anything that the files do not declare.
func (p *pruner) take(e record.Resource) bool {
	switch {
	case e.Type == "etcd_auth":
		return p.takeAuth(e)
	case e.Prefix != nil:
		return p.takeData(e, &e.Prefix.Key, "etcd_key", e.Prefix.Keys)
	case e.Key != nil:
		return p.takeData(e, e.Key, e.Type, [][]byte{e.Key.Name})
	case e.Backup != nil:
		return p.takeBackup(e)
	case e.Certificate != nil:
		return p.takeCertificate(e)
	case e.Installation != nil:
		return p.takeInstallation(e)
	case len(e.Members) > 0:
		return p.takeMembers(e)
	}
	return p.refuse(e,
		"the record does not say enough to remove it: use the etcdform that applied it, or put the block back and apply once")
}

func (p *pruner) refuse(e record.Resource, format string, args ...any) bool {
	p.found.Verdicts = append(p.found.Verdicts, Verdict{Entry: e, Refusal: change.Refuse(format, args...)})
	return true
}

// forget takes the entry out of the record, and says what stays.
func (p *pruner) forget(e record.Resource, kind change.NoteKind, format string, args ...any) bool {
	p.found.Verdicts = append(p.found.Verdicts, Verdict{Entry: e, Note: change.Note{Kind: kind, Text: fmt.Sprintf(format, args...)}})
	return true
}

func (p *pruner) forgetSecret(e record.Resource) bool {
	return p.forget(e, change.Warning, "what it made stays: the way to it is sensitive, so the record does not hold it")
}

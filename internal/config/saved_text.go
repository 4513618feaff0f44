package config

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/spec"
)

// This file warns of what editors and file managers add unseen. Values and passwords are still used byte for byte.

// leftover matches the names of backup copies and of the files that Windows makes.
var leftover = regexp.MustCompile(`(?i)(~|\.(bak|orig|rej|swp)|:Zone\.Identifier|(^|/)(#[^/]*#|~\$[^/]*|Thumbs\.db|desktop\.ini))$`)

func hasByteOrderMark(value []byte) bool {
	if bytes.HasPrefix(value, []byte("\uFEFF")) {
		return true
	}
	// The zero half of an ASCII character tells UTF-16 from most binary data.
	return len(value) >= 4 && (value[0] == 0xFF && value[1] == 0xFE && value[3] == 0 || value[0] == 0xFE && value[1] == 0xFF && value[2] == 0)
}

// warnOfByteOrderMark names the first key whose value starts with a mark.
func (r *reader) warnOfByteOrderMark(keys ...spec.Key) {
	if at := slices.IndexFunc(keys, func(k spec.Key) bool { return hasByteOrderMark(k.Value) }); at >= 0 {
		// The warning is placed at the block, since the attribute's line may hold a secret.
		r.warnf("", "A value starts with a byte order mark",
			`etcd gets the mark as a part of the value of %q. Save the file that the value comes from as "UTF-8 without BOM".`, keys[at].Key)
	}
}

func (r *reader) warnOfLeftovers(p *Prefix) {
	const shown = 5
	var names []string
	for _, k := range p.Keys {
		if name := strings.TrimPrefix(k.Key, p.Prefix); leftover.MatchString(name) && len(names) < shown {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		r.warnf("directory", "A leftover file becomes a key",
			"An editor or Windows seems to have made %q, and each file becomes a key. Delete such files, or start their names with a dot.", names)
	}
}

// warnOfPasswordsFromFiles goes by the attribute's name, so that it covers every block.
func (r *reader) warnOfPasswordsFromFiles() {
	for _, a := range r.block.Attributes {
		// A line break in the other two is an error.
		if !strings.HasSuffix(a.Name, "password") || a.Name == "sudo_password" || a.Name == "discovery_password" {
			continue
		}
		password, _ := lang.AsString(a.Value)
		switch {
		case strings.HasPrefix(password, "\uFEFF"):
			r.warnf(a.Name, "A password starts with a byte order mark",
				`The mark is a part of the password, and nobody can type it. Save the password's file as "UTF-8 without BOM".`)
		case strings.HasSuffix(password, "\n"):
			r.warnf(a.Name, "A password ends in a line break",
				"The line break is a part of the password, so a client that leaves it out cannot log in. Remove it, as in chomp(file(...)).")
		}
	}
}

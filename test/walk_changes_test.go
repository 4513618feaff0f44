package test

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/test/rig"
)

// walkChanges are the part of walkFiles that the changes in phases edit.
type walkChanges struct {
	// rotations and revocations are how often ca_generation and the writer's generation have been raised.
	rotations, revocations    int
	keepOldCA                 bool
	allowDowngrade, allowMove bool
	// allowPlaintext is empty, "true" or "false".
	allowPlaintext string
}

func (f walkFiles) tlsLines() []string {
	lines := []string{fmt.Sprint("enabled = ", f.tls)}
	if f.tls {
		lines = append(lines, fmt.Sprint("ca_generation = ", 1+f.rotations), fmt.Sprint("keep_old_ca = ", f.keepOldCA))
	}
	if f.allowPlaintext != "" {
		lines = append(lines, "allow_plaintext = "+f.allowPlaintext)
	}
	return lines
}

var walkChangeEdits = []walkEdit{
	{"rotate the CAs", func(w *walk, f *walkFiles, _ *walkMember) bool {
		if f.keepOldCA {
			f.keepOldCA = false
		} else {
			f.rotations, f.keepOldCA = f.rotations+1, w.random.IntN(4) == 0
		}
		return f.tls
	}},
	{"revoke", func(_ *walk, f *walkFiles, _ *walkMember) bool {
		f.revocations++
		return f.tls
	}},
	{"https", func(w *walk, f *walkFiles, _ *walkMember) bool {
		switch {
		case !f.tls:
			f.tls, f.allowPlaintext = true, "true"
		case f.allowPlaintext == "true" && w.history[len(w.history)-1].tls:
			// The writer has its certificate by now.
			f.allowPlaintext = "false"
		default:
			return false
		}
		return true
	}},
	{"downgrade", func(_ *walk, f *walkFiles, _ *walkMember) bool {
		f.version, f.allowDowngrade = map[string]string{rig.V37: rig.V36, rig.V36: rig.V35, rig.V36Old: rig.V35}[f.version], true
		return f.version != ""
	}},
	{"move the data", func(w *walk, f *walkFiles, m *walkMember) bool {
		m.toggleDataPath()
		f.allowMove = true
		return !w.foreign
	}},
	{"move the log", func(w *walk, f *walkFiles, m *walkMember) bool {
		m.logElsewhere, f.allowMove = !m.logElsewhere, true
		return !w.foreign
	}},
	{"move to Docker", func(w *walk, f *walkFiles, m *walkMember) bool {
		m.docker, f.allowMove = !m.docker, true
		return !w.foreign && f.repo != ""
	}},
}

func (m *walkMember) toggleDataPath() {
	if m.dataPath == m.dataDir() {
		m.dataPath = "/srv/etcd data/" + m.name
	} else {
		m.dataPath = m.dataDir()
	}
}

func (f walkFiles) memberBlock(m walkMember) string {
	lines := []string{set("data_dir", m.dataPath), set("mirror", f.mirror)}
	if m.docker {
		lines[1] = set("service_manager", "docker") + "\n" + set("repo", f.repo)
	}
	if m.logElsewhere {
		lines = append(lines, set("wal_dir", "/srv/log/"+m.name))
	}
	return m.block(lines...)
}

// comeHome moves the members back under systemd, with the log in the data, where the faults and the checks look for them.
func (w *walk) comeHome() {
	w.files.members = slices.Clone(w.files.members)
	away := false
	for i, m := range w.files.members {
		if m.docker {
			m.host.Sh("docker top " + m.container() + " | grep -e --name=" + m.name)
		}
		if m.logElsewhere {
			m.host.Sh("find /srv/log/" + m.name + " -name '*.wal' | grep -v aside")
		}
		away = away || m.docker || m.logElsewhere
		w.files.members[i].docker, w.files.members[i].logElsewhere = false, false
	}
	if away {
		w.note("moved back", "")
		w.converge()
	}
}

// writersFiles is the TLS of a client with the etcd_certificate. Before that exists, it has what another tool issued.
func (w *walk) writersFiles() *tls.Config {
	return rereading(func() ([]byte, error) {
		if bundle, err := os.ReadFile(filepath.Join(w.dir, "writer/ca.crt")); err == nil {
			return bundle, nil
		}
		return w.foreignCA.cert, nil
	}, func() (tls.Certificate, error) {
		pair := w.writersPair()
		return tls.X509KeyPair(pair.cert, pair.key)
	})
}

func (w *walk) writersPair() keyPair {
	cert, certErr := os.ReadFile(filepath.Join(w.dir, "writer/client.crt"))
	key, keyErr := os.ReadFile(filepath.Join(w.dir, "writer/client.key"))
	if certErr != nil || keyErr != nil {
		return w.foreignClient
	}
	return keyPair{cert, key}
}

// checkShutOut takes the files and the writer's certificate from before the round.
func (w *walk) checkShutOut(before walkFiles, old keyPair) {
	f, ms := w.files, w.files.plainMembers()
	rotated := f.rotations > before.rotations && (!f.keepOldCA || f.rotations > before.rotations+1)
	// Another tool's certificate is not the block's to revoke.
	revoked := f.revocations > before.revocations && !slices.Equal(old.cert, w.foreignClient.cert)
	if before.tls && (rotated || revoked) {
		ms.letsIn(w.t, "the old certificate", &old, false)
		w.note("old certificate seen refused", "")
	}
	ms.letsIn(w.t, "plain HTTP", nil, !f.tls || f.allowPlaintext == "true")
}

func (f walkFiles) plainMembers() (ms members) {
	for _, m := range f.members {
		ms = append(ms, m.member)
	}
	return ms
}

// walkAdvice is what the errors of those changes say to write in the files.
var walkAdvice = []struct {
	words  *regexp.Regexp
	follow func(f *walkFiles, value string)
}{
	{regexp.MustCompile(`set ca_generation = (\d+), apply without keep_old_ca`), func(f *walkFiles, value string) {
		f.rotations, f.keepOldCA = raises(value), false
	}},
	{regexp.MustCompile(`set ca_generation = (\d+)`), func(f *walkFiles, value string) { f.rotations = raises(value) }},
	{regexp.MustCompile(`(remove) keep_old_ca, and apply"?$`), func(f *walkFiles, _ string) { f.keepOldCA = false }},
	{regexp.MustCompile(`set generation = (\d+)`), func(f *walkFiles, value string) { f.revocations = raises(value) }},
	{regexp.MustCompile(`keep tls \{ enabled = (true)`), func(f *walkFiles, _ string) { f.tls, f.allowPlaintext = true, "true" }},
	{regexp.MustCompile(`optional again: set allow_plaintext = (false)`), func(f *walkFiles, value string) { f.allowPlaintext = value }},
	{regexp.MustCompile(`set version back to (\d+\.\d+\.\d+)`), func(f *walkFiles, value string) { f.version, f.allowDowngrade = value, true }},
	{regexp.MustCompile(`release again, set allow_downgrade = (true)`), func(f *walkFiles, _ string) { f.allowDowngrade = true }},
	{regexp.MustCompile(`is meant, set allow_move = (true)`), func(f *walkFiles, _ string) { f.allowMove = true }},
}

func raises(generation string) int {
	n, _ := strconv.Atoi(generation) // the pattern has digits
	return n - 1
}

// editAsTold reports whether an error has said how to edit the files.
func (w *walk) editAsTold(r *result) bool {
	for _, resource := range r.document().Resources {
		for _, a := range walkAdvice {
			if found := a.words.FindStringSubmatch(resource.Error); found != nil {
				a.follow(&w.files, found[1])
				w.note("advice: "+strings.TrimRight(found[0], "0123456789."), "%s", w.files)
				return true
			}
		}
	}
	return false
}

package test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// quickElections lets a member that is alone serve soon after each restart.
const quickElections = "heartbeat_interval = 20\n  election_timeout = 200"

func TestServiceAdviceOnSettings(t *testing.T) {
	t.Parallel()
	mirror, all, o := rig.NewMirror(t), freeMembers(t, 3), onThisMachine(t)
	ms, m, installation := all[:1], all[0], release(mirror, rig.V36)
	files := func(attributes ...string) string {
		return installation + ms.services(append(attributes, quickElections)...)
	}
	o.configure(files()).apply().changed()
	put(t, ms.client(t), "/kept", "yes")

	ownProgram, foreignFile, caFile := o.root+"/own/etcd", o.root+"/etc/foreign.yml", o.root+"/etc/ca.pem"
	o.put(foreignFile, []byte("precious"))
	older := block("etcd_installation", "older", fromMirror(mirror, rig.V36Old))
	for _, c := range []struct {
		name   string
		words  advice.Words
		broken string
		// mended has the files for each way out that changes them, and mend is the way out that does not.
		mended []string
		mend   func(t *testing.T)
	}{
		{
			name: "etcd_bin is missing", words: advice.Words("which is not there: install it, or leave etcd_bin out"),
			broken: files(set("etcd_bin", ownProgram)), mended: []string{files()},
			mend: func(t *testing.T) {
				must(t, os.MkdirAll(filepath.Dir(ownProgram), 0o755))
				must(t, os.CopyFS(filepath.Dir(ownProgram), os.DirFS(rig.Etcd(t, rig.V36))))
			},
		},
		{
			name: "etcd_bin has another version", words: advice.Words("correct one, or leave it out"),
			broken: files(set("etcd_bin", ownProgram), set("version", rig.V36Old)),
			mended: []string{files(set("etcd_bin", ownProgram), set("version", rig.V36)), files(set("etcd_bin", ownProgram))},
		},
		{
			name: "two installations", words: advice.Words("are declared for this host: pick one with version"),
			broken: older + files(), mended: []string{older + files(set("version", rig.V36))},
		},
		{
			name: "an attribute of another manager", words: advice.Words("leave it out, or set service_manager"),
			broken: files("unit_options = { Nice = 1 }"), mended: []string{files()},
		},
		{
			name: "config_file is a directory", words: advice.Words("is a directory that holds the member's data: name a file"),
			broken: files(set("config_file", "/var/lib/etcd")), mended: []string{files(set("config_file", "/var/lib/etcd/etcd.yml"))},
		},
		{
			name: "config_file is foreign", words: advice.Words("and etcdform did not write it: move it away, or choose another path"),
			broken: files(set("config_file", foreignFile)), mended: []string{files(set("config_file", "/etc/other.yml"))},
			mend: func(t *testing.T) { must(t, os.Rename(foreignFile, foreignFile+".old")) },
		},
		{
			name: "a file is missing", words: advice.Words("put it there first"),
			broken: files(set("trusted_ca_file", caFile)),
			mend:   func(t *testing.T) { o.put(caFile, selfSigned(t).cert) },
		},
	} {
		step(t, c.name, func(t *testing.T) {
			o := o.in(t)
			o.configure(c.broken).refusesAdvising(c.words)
			for _, mended := range c.mended {
				o.configure(mended).appliesAndServes(ms)
			}
			if c.mend != nil {
				c.mend(t)
				o.configure(c.broken).appliesAndServes(ms)
			}
		})
	}

	step(t, "auto_restart is off", func(t *testing.T) {
		o := o.in(t).configure(files("auto_restart = false"))
		o.apply().has(m.address(), "waiting").advises(servicePendingAdvice)
		o.configure(files("auto_restart = false", set("action", "restart"))).apply().changed(m.address())
		o.configure(files("auto_restart = false")).converged()
		ms.serve(t, "/kept", "yes")
	})

	step(t, "a program has the port", func(t *testing.T) {
		metrics := func(port int) string { return files(set("listen_metrics_urls", fmt.Sprint("http://127.0.0.1:", port))) }
		program, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", all[1].clientPort))
		must(t, err)
		defer program.Close()
		o := o.in(t)
		o.configure(metrics(all[1].clientPort)).refusesAdvising(advice.Words("stop that program, or choose another port"))
		o.configure(metrics(all[1].peerPort)).appliesAndServes(ms)
		must(t, program.Close())
		o.configure(metrics(all[1].clientPort)).appliesAndServes(ms)
	})

	step(t, "a member has the data directory or the port", func(t *testing.T) {
		// Files that have both members are refused before any host is asked.
		o, other := o.in(t), slices.Clone(all[2:])
		second := func(attributes ...string) *operator {
			return o.configure(installation, other.services(append(attributes, quickElections)...))
		}
		second(set("data_dir", m.dataDir()+"/inner")).refusesAdvising(advice.Words("give each member its own data_dir"))
		second(set("data_dir", "/var/lib/etcd/second")).apply().changed()
		put(t, other.client(t), "/kept", "yes")

		other[0].clientPort = all[1].clientPort
		second().refusesAdvising(advice.Words("first move or remove that member in an apply of its own"))
		o.configure(files(set("action", "delete"))).apply().changed(m.address())
		second().appliesAndServes(other)
		second(set("action", "delete")).apply().changed()
		o.configure(files()).appliesAndServes(ms)
	})

	description := filepath.Join(o.root, m.file("member.json"))
	step(t, "member.json is damaged", func(t *testing.T) {
		o.put(description, []byte("{"))
		o.in(t).refusesAdvising(advice.Words("is damaged: delete it, and apply writes it again from what the member runs"))
		must(t, os.Remove(description))
		o.in(t).appliesAndServes(ms)
		equal(t, "member.json is back", exists(description), true)
	})

	// No newer etcdform exists to run. So the file is left untouched for it, and what this one can read stands in.
	manifests, err := filepath.Glob(o.root + "/opt/etcdform/etcd/" + rig.V36 + "-*/manifest.json")
	must(t, err)
	for _, c := range []struct {
		name, file, known, newer string
		words                    advice.Words
	}{
		{"member.json", description, `"format": 1`, `"format": 3`, advice.Words("was written by a newer etcdform, in format")},
		{"manager", description, `"manager": "process"`, `"manager": "launchd"`, advice.Words("which this etcdform does not know: use a newer one")},
		{"manifest.json", manifests[0], `"format": 1`, `"format": 2`, advice.Words("from a newer etcdform; upgrade this one")},
	} {
		step(t, "a newer "+c.name, func(t *testing.T) {
			known := readFile(t, c.file)
			o.put(c.file, bytes.Replace(known, []byte(c.known), []byte(c.newer), 1))
			o.in(t).refusesAdvising(c.words)
			o.put(c.file, known)
			o.in(t).appliesAndServes(ms)
		})
	}
}

const servicePendingAdvice = advice.Words(`and auto_restart is false: restart it yourself, or apply action = "restart"`)

func TestServiceAdviceWithoutEtcd(t *testing.T) {
	t.Parallel()
	start := set("action", "start")
	for name, mended := range map[string]func(members) string{
		"an installation": func(ms members) string {
			return block("etcd_installation", "default") + ms.services(start, quickElections)
		},
		"create": func(ms members) string { return ms.services(`action = ["create", "start"]`, quickElections) },
		"etcd_bin": func(ms members) string {
			return ms.services(start, quickElections, set("etcd_bin", rig.Etcd(t, rig.V36)+"/etcd"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			ms, o := freeMembers(t, 1), onThisMachine(t)
			o.configure(ms.services(start)).refusesAdvising(advice.Words("add an etcd_installation block, use etcd_service with"))
			o.configure(mended(ms)).apply().changed()
			ms.serve(t, "/k", absent)
			o.destroy("--delete-data").changed()
		})
	}
}

func TestServiceAdviceOnAForeignLink(t *testing.T) {
	t.Parallel()
	o := onThisMachine(t)
	const words = advice.Words("was not put there by etcdform and is left alone; remove it, or set `bin_dir`")
	linked := func(link string) {
		t.Helper()
		o.apply().changed().hides(string(words))
		out, err := o.command(link, "version").CombinedOutput()
		must(t, unless(err == nil && bytes.Contains(out, []byte("etcdctl version")), "%s: %v: %s", link, err, out))
	}
	foreign := o.root + "/usr/local/bin/etcdctl"
	o.put(foreign, []byte("another tool's"))
	o.configure(block("etcd_installation", "default")).apply().changed().advises(words)

	o.configure(block("etcd_installation", "default", set("bin_dir", "/opt/bin")))
	linked(o.root + "/opt/bin/etcdctl")
	must(t, os.Remove(foreign))
	o.configure(block("etcd_installation", "default"))
	linked(foreign)
}

package test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mitchellh/go-wordwrap"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

// An adoption is a layout that serves, and an operator who has no files yet.
type adoption struct {
	*operator
	layout
	lab *rig.Lab
	// password is root's, once auth is on.
	password string
	before   clusterFacts
	// outage is how long the takeover may leave the cluster without a quorum.
	outage time.Duration
}

// clusterFacts are what a takeover must not change.
type clusterFacts struct {
	ClusterID uint64
	MemberIDs []uint64
	Versions  []string
	Kept      string
}

func toAdopt(t *testing.T, lab *rig.Lab, build func(*testing.T, *rig.Lab) layout) adoption {
	t.Helper()
	return adoption{operator: overSSH(t, lab, "root"), lab: lab}.of(build(t, lab))
}

// of waits for a layout to serve.
func (a adoption) of(l layout) adoption {
	a.t.Helper()
	a.layout = l
	put(a.t, a.connect(l.ms...), keptKey, "yes")
	a.before = a.facts()
	return a
}

func (a adoption) during(t *testing.T) adoption {
	a.operator = a.in(t)
	return a
}

func (a adoption) withAuth() adoption {
	a.t.Helper()
	enableAuth(a.t, a.connect(a.ms...))
	a.password, a.env = rootPassword, []string{"ETCDFORM_VAR_root_password=" + rootPassword}
	return a
}

// connect is a client from before the takeover.
func (a adoption) connect(ms ...member) *clientv3.Client {
	a.t.Helper()
	var config clientv3.Config
	for _, m := range ms {
		config.Endpoints = append(config.Endpoints, string(a.fill(m, "{client}")))
	}
	if a.ca.cert != nil {
		config.TLS = a.ca.presenting(a.t, a.client)
	}
	if a.password != "" {
		config.Username, config.Password = "root", a.password
	}
	return rig.NewEtcdClient(a.t, a.lab.Dial, config)
}

// facts also waits for each member to serve.
func (a adoption) facts() (f clusterFacts) {
	a.t.Helper()
	for _, m := range a.ms {
		c := a.connect(m)
		f.Kept += get(a.t, c, keptKey)
		s := call(a.t, func(ctx context.Context) (*clientv3.StatusResponse, error) { return c.Status(ctx, c.Endpoints()[0]) })
		f.ClusterID, f.MemberIDs, f.Versions = s.Header.ClusterId, append(f.MemberIDs, s.Header.MemberId), append(f.Versions, s.Version)
		c.Close()
	}
	return f
}

func (a adoption) isTheSame() {
	a.t.Helper()
	equal(a.t, "the cluster", a.facts(), a.before)
}

func hostFlags(hosts ...*rig.Host) (flags string) {
	for _, h := range hosts {
		flags += " --host ops@" + h.Address
	}
	return flags
}

// importing runs import with these arguments, and checks that it changes nothing on a host.
func (a adoption) importing(args string) (r *result) {
	a.t.Helper()
	before := a.hostsAndProcesses()
	r = a.typed("etcdform import " + args)
	equal(a.t, "the hosts after import", a.hostsAndProcesses(), before)
	return r
}

// imports reads all hosts, and returns the file.
func (a adoption) imports() string {
	a.t.Helper()
	a.importing("--out main.hcl" + hostFlags(a.lab.Hosts...)).exits(0)
	return a.file("main.hcl")
}

func (a adoption) file(name string) string {
	a.t.Helper()
	return string(readFile(a.t, filepath.Join(a.dir, name)))
}

// edit replaces the first match of a pattern in main.hcl.
func (a adoption) edit(pattern, replacement string) adoption {
	a.t.Helper()
	text := a.file("main.hcl")
	at := regexp.MustCompile(pattern).FindStringIndex(text)
	if at == nil {
		a.t.Fatalf("no %q in:\n%s", pattern, text)
	}
	a.configure(text[:at[0]] + replacement + text[at[1]:])
	return a
}

// with adds lines to the first cluster of main.hcl.
func (a adoption) with(lines ...string) adoption {
	a.t.Helper()
	return a.edit(`confirm += true`, strings.Join(append([]string{"confirm = true"}, lines...), "\n"))
}

// ownerFiles lists every file that any layout has, with its content, and the owners and modes of the data. The names of
// the data's files depend on what etcd has written.
const ownerFiles = `set +e; exec 2>/dev/null
	trees="/etc/etcd /etc/*.env /etc/default/etcd /etc/ssl/etcd /etc/kubernetes /etc/systemd/system /opt/bin /usr/local/bin /srv/kv/tls /srv/kv/*.yml"
	find $trees ! -lname '/opt/etcdform/*' -printf '%p %y %m %u %g %l\n' | sort
	find $trees -type f -size -1000k -exec sha256sum {} + | sort
	for member in /var/lib/etcd*/member /var/lib/etcd/*/member /*.etcd/member /srv/kv/data/member; do
		stat -c '%n %a %U %G' "${member%/member}"; find "$member" ! -name '*.snap' -printf '%h %y %m %u %g\n' | sort -u
	done
	true`

func (a adoption) hostsAndProcesses() (all []string) {
	for _, h := range a.lab.Hosts {
		all = append(all, h.Sh(ownerFiles), hostState(h), h.Sh("ls -d /etc/etcdform /opt/etcdform /run/etcdform* /run/lock/etcdform* 2>/dev/null || true"))
	}
	return all
}

// restartsNobody allows etcdform's own files to be written.
func (a adoption) restartsNobody(action func()) {
	a.t.Helper()
	processes := func() (all []string) {
		for _, h := range a.lab.Hosts {
			out, _ := h.Try(processesScript) // a host that is off has none
			all = append(all, out)
		}
		return all
	}
	before := processes()
	action()
	equal(a.t, "processes", processes(), before)
}

// screen is the height of a terminal, in lines of 80 columns.
const screen = 50

// plans returns a plan that fits on a screen.
func (a adoption) plans() (plan string) {
	a.t.Helper()
	a.leavesAlone(func() { plan = a.run("plan").exits(0).text() })
	if lines := strings.Count(wordwrap.WrapString(plan, 80), "\n"); lines > screen {
		a.t.Errorf("the plan has %d lines:\n%s", lines, plan)
	}
	return plan
}

// takesOver applies under a writer, and checks all that a takeover promises.
func (a adoption) takesOver() {
	t := a.t
	t.Helper()
	w := startWriter(t, a.connect(a.ms...))
	w.outage = a.outage
	r := a.apply("--yes").changed(mainCluster)
	w.finish()

	want := []string{"snapshot"}
	for range a.ms {
		want = append(want, "take_over")
	}
	equal(t, "steps", r.kindsAmong("snapshot", "take_over", "restart", "start", "join", "bootstrap"), want)
	a.isTakenOver()
}

// foreignProcesses leaves out a script that is named etcd.
const foreignProcesses = `for pid in $(pgrep -x etcd); do
	grep -qa -e ETCDFORM_DEFINITION -e '^/bin/bash' /proc/$pid/environ /proc/$pid/cmdline || echo $pid; done`

// isTakenOver checks that etcdform runs the same cluster, and has nothing left to do or to warn of.
func (a adoption) isTakenOver() {
	a.t.Helper()
	a.isTheSame()
	for _, m := range a.ms {
		// A pod's etcd can last a second longer than its hold on the data and the ports.
		rig.Eventually(a.t, 10*time.Second, "the end of other tools' processes on "+m.host.Name, func() error {
			if pids := m.host.Sh(foreignProcesses); pids != "" {
				return fmt.Errorf("still running: %s", pids)
			}
			return nil
		})
	}
	r := a.plan()
	r.unchanged()
	r.hides("warning")
}

// rollsBack fails a takeover, which may also give the data to another user, and checks that nothing has changed.
func (a adoption) rollsBack(changesUser bool) {
	t := a.t
	t.Helper()
	imported := a.file("main.hcl")
	defer a.configure(imported)
	if changesUser {
		a.configure(regexp.MustCompile(`(?m)^ *run_user .*`).ReplaceAllString(imported, ""))
		a.with(`run_user = "daemon"`)
	}
	a.with(exitsAtOnce)
	var before []string
	for _, m := range a.ms {
		before = append(before, m.host.Sh(ownerFiles))
	}
	w := startWriter(t, a.connect(a.ms...))
	a.apply("--yes").exits(1).says("rolled back to")
	w.finish()
	a.isTheSame()
	for i, m := range a.ms {
		equal(t, "the files on "+m.host.Name, m.host.Sh(ownerFiles), before[i])
		equal(t, "other tools' processes on "+m.host.Name, len(strings.Fields(m.host.Sh(foreignProcesses))), 1)
	}
}

// survivesAReboot checks that the old owner does not come back with a host.
func (a adoption) survivesAReboot() {
	a.t.Helper()
	h := a.ms[len(a.ms)-1].host
	h.Boot()
	a.isTakenOver()
	equal(a.t, "failed units", h.Sh("systemctl --failed --no-legend"), "")
}

// addHost is one more for the operator to log in to.
func (a adoption) addHost() *rig.Host {
	a.t.Helper()
	h := a.lab.AddHost()
	a.trustHosts(a.lab)
	return h
}

// forget deletes the operator's files and record.
func (a adoption) forget() {
	a.t.Helper()
	must(a.t, os.RemoveAll(a.dir))
}

package test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

// Hosts that a release set up have these files, and their members these arguments. As long as this version writes the
// same and then finds nothing to change, it opens them and restarts nothing. A difference needs a migration.
func TestHostsAreLeftInFormat1(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h, ms := lab.Hosts[0], membersAcross(lab.Hosts)
	o := overSSH(t, lab, "root").configure(hostBlocks(lab.Hosts), ms.cluster(fromMirror(lab.Mirror(), rig.V36)))
	o.apply().changed(mainCluster)
	o.converged()

	stored := h.Sh(`find /etc/etcdform /opt/etcdform /etc/systemd/system/etcd* /usr/local/bin/etcd* -printf '%p %M %u %l\n' | LC_ALL=C sort
		tail -n +1 /etc/etcdform/*/*.json /opt/etcdform/etcd/*/manifest.json`)
	stored = strings.NewReplacer(lab.Mirror().URL, "MIRROR", rig.V36, "VERSION", " \n", "\n").Replace(stored)
	varying := regexp.MustCompile(`("(?:id|token|stamp)": ")[^"]+|(issued-)\w+|\b[0-9a-f]{12,}\b`)
	stored = varying.ReplaceAllString(stored, "${1}${2}*")
	// Only a new cluster gets these. TestCorruptionChecks shows that one from a release goes on without them.
	stored = regexp.MustCompile(`(?m)^ *"--(corrupt-check-time=24h|feature-gates=CompactHashCheck=true)",\n`).ReplaceAllString(stored, "")
	kept := readFile(t, "testdata/host/format1.txt")
	equal(t, "what the host stores", strings.Split(stored, "\n"), strings.Split(strings.TrimSpace(string(kept)), "\n"))
}

package test

import (
	"os"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
)

func TestDoctorOnAnUnreachableStore(t *testing.T) {
	t.Parallel()
	c := liveCluster{operator: onThisMachine(t)}.bootstrap(freeMembers(t, 1))
	s := directoryStore(t, 0)
	c.write("store.hcl", s.block("offsite"))
	c.run("snapshot push").exits(0)

	must(t, os.Rename(s.dir, s.dir+".away"))
	must(t, os.WriteFile(s.dir, nil, 0o600))
	f := c.doctor().names("store_unreachable", isError, offsite).advises(advice.Words("Make the store reachable from this machine"))
	must(t, os.Remove(s.dir))
	must(t, os.Rename(s.dir+".away", s.dir))
	f.follow().says("no findings")
}

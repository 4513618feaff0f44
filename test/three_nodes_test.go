package test

import (
	"regexp"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

func TestThreeNodes(t *testing.T) {
	t.Parallel()
	h := rig.NewLab(t, 1).Hosts[0]
	ms := membersOn(h, 3)
	asWritten := example(t, "three-nodes")
	ownUsers := regexp.MustCompile(`etcd_service "(\w+)" \{`).ReplaceAllString(asWritten, "$0\n  run_user = \"$1\"")

	for _, c := range []struct {
		name, config string
		users        []string
	}{
		{"as written", asWritten, []string{"etcd", "etcd", "etcd"}},
		{"a user for each member", ownUsers, []string{"etcd0", "etcd1", "etcd2"}},
	} {
		step(t, c.name, func(t *testing.T) {
			o := onHost(t, h, "root").configure(c.config)
			began := time.Now()
			o.apply().changed("etcd_installation.default", ms[0].address(), ms[1].address(), ms[2].address(), `etcd_key["/test"]`)
			if took := time.Since(began); took > time.Minute {
				t.Errorf("took %s: a timeout was waited out", took)
			}
			ms.serve(t, "/test", "a_test_value")
			for i, m := range ms {
				equal(t, "user of "+m.name, h.Sh(`getent passwd "$(awk '/^Uid/ {print $2}' /proc/`+m.pid()+`/status)" | cut -d: -f1`), c.users[i])
				equal(t, "data of "+m.name, h.Sh("stat -c '%U %a' "+m.dataDir()), c.users[i]+" 700")
			}
			o.converged()

			ids := memberIDs(t, ms.client(t))
			h.Crash()
			h.Boot()
			ms.serve(t, "/test", "a_test_value")
			equal(t, "members after a power cut", memberIDs(t, ms.client(t)), ids)
			o.converged()

			o.destroy("--delete-data").changed()
		})
	}
}

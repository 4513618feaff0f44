package test

import (
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

// countUseradd slows useradd down, so that calls that may overlap do, and returns the users that it was asked for.
func countUseradd(h *rig.Host) (users func() []string) {
	h.WriteFile("/usr/local/sbin/useradd", []byte(`#!/bin/bash
echo "${@: -1}" >>/var/log/useradd
sleep 0.5
exec /usr/sbin/useradd "$@"
`), 0o755)
	return func() []string { return strings.Fields(h.Sh("sort /var/log/useradd; rm /var/log/useradd")) }
}

func TestSharedWorkRunsOnce(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1, rig.WithDocker)
	h := lab.Hosts[0]
	all, users := membersAt(h, 4), countUseradd(h)
	etcd, repo := fromMirror(lab.Mirror(), rig.V36), lab.Registry().Repo()
	docker := set("service_manager", "docker") + "\n" + image(repo, rig.V36)
	// Under two names, the engine cannot see that the work is the same.
	const onAlias = "on = host.alias"
	alias := block("host", "alias", set("address", h.Address))

	for _, c := range []struct {
		name, blocks, user string
		serves             func(*testing.T)
	}{
		{"a cluster with TLS", all[:2].cluster(etcd), "etcd", func(t *testing.T) { all[:2].identity(t) }},
		{"a cluster without TLS, and a service", all[:3].cluster(etcd, tlsBlock("enabled = false"), set("run_user", "plain")) +
			all[3:].services(on(h), etcd, set("run_user", "plain")), "plain", func(t *testing.T) { all.serve(t, "/none", absent) }},
		{"a cluster in containers", all[:2].cluster(docker, tlsBlock("enabled = false"), set("run_user", "boxed")), "boxed", func(t *testing.T) {
			all[:2].serve(t, "/none", absent)
			equal(t, "pulls", h.Sh("docker events --filter event=pull --since 0 --until $(date +%s.%N) | wc -l"), "1")
		}},
		{"services under two names of the host", alias + all[:1].services(on(h), etcd, set("run_user", "twice")) +
			all[1:2].services(onAlias, etcd, set("run_user", "twice")), "twice", func(t *testing.T) { all[:2].serve(t, "/none", absent) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := overSSH(t, lab, "ops").configure(hostBlocks(lab.Hosts), c.blocks)
			defer func() { o.destroy("--delete-data").changed() }()
			r := o.apply()
			equal(t, "calls of useradd", users(), []string{c.user})
			r.changed()
			c.serves(t)
			o.converged()
		})
	}

	t.Run("each block checks the image that one pulled", func(t *testing.T) {
		good, bad, etcd := all[:1], all[1:2], image(repo, rig.V36Old)
		o := overSSH(t, lab, "ops").configure(hostBlocks(lab.Hosts), good.containers(on(h), etcd), bad.containers(on(h), etcd, set("etcd_bin", "/absent")))
		o.apply().exits(1).has(dockerManager+"."+good[0].name, "changed").says("no working etcd at /absent")
		good.serve(t, "/none", absent)
	})
}

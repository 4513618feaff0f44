package test

import (
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

func TestResourcesOnAHost(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1, rig.WithDocker)
	h := lab.Hosts[0]
	repo := lab.Registry().Repo()
	// Each is a cluster of its own. The services listen on the host's loopback, which only `on` can reach.
	all := membersOn(h, 3)
	native, contained, cluster := all[0:1], all[1:2], all[2:3]
	cluster[0].ip = h.Address
	o := overSSH(t, lab, "ops")
	config := hostBlocks(lab.Hosts)
	add := func(t *testing.T, blocks string, addresses ...string) {
		t.Helper()
		config += blocks
		o := o.in(t).configure(config)
		o.apply().changed(addresses...)
		convergedWithContainers(o, h)
		equal(t, "members on the operator's machine", len(processesUnder(o.root)), 0)
	}

	step(t, "an installation, a service and a key", func(t *testing.T) {
		add(t, block("etcd_installation", "default", on(h), fromMirror(lab.Mirror(), rig.V36))+
			native.services(on(h))+native.key("/native", on(h), set("value", "yes")),
			"etcd_installation.default", native[0].address(), `etcd_key["/native"]`)
		native.run(t, rig.V36)
		native.serve(t, "/native", "yes")
	})

	step(t, "the same under Docker", func(t *testing.T) {
		add(t, block("etcd_installation_docker", "image", on(h), image(repo, rig.V36Old))+
			contained.containers(on(h), image(repo, rig.V36Old))+contained.key("/contained", on(h), set("value", "yes")),
			"etcd_installation_docker.image", dockerManager+"."+contained[0].name, `etcd_key["/contained"]`)
		contained.run(t, rig.V36Old)
		contained.serve(t, "/contained", "yes")
	})

	step(t, "a cluster under Docker", func(t *testing.T) {
		add(t, cluster.cluster(set("service_manager", "docker"), image(repo, rig.V36Old))+
			block("etcd_key", "/cluster", inCluster, set("value", "yes")), mainCluster)
		equal(t, "running", cluster[0].inspect("{{.State.Running}}"), "true")
		equal(t, "/cluster", get(t, cluster.secureClient(t), "/cluster"), "yes")
	})

	o.destroy("--delete-data").changed(mainCluster)
	equal(t, "left on the host", containersOn(h)+h.Sh(installedScript), "")
}

func TestClusterBehindAJumpHost(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 2)
	bastion, h := lab.Hosts[0], lab.Hosts[1]
	firewall(h, "ip saddr "+rig.OperatorAddress+" drop", "")
	ms := membersAcross(lab.Hosts[1:])
	rest := ms.cluster() + block("etcd_key", "/behind", inCluster, set("value", "yes"))
	untouched := hostState(bastion)

	o := overSSH(t, lab, "ops").configure(hostBlock(h, set("jump", "guest@"+bastion.Address)), rest)
	o.apply().changed(mainCluster)
	equal(t, "/behind", get(t, ms.secureClient(t), "/behind"), "yes")
	o.ctl("get", "/behind").exits(0).says("yes")

	o.put(o.sshFile("config"), []byte("Host "+h.Address+"\n  ProxyJump "+bastion.Address+"\nHost *\n  User ops\n  IdentityFile "+lab.KeyFile+"\n"))
	o.configure(hostBlock(h), rest).converged()
	equal(t, "the jump host", hostState(bastion), untouched)
}

package test

import (
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestServiceAdviceUnderSystemd(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h := lab.Hosts[0]
	all, root := membersOn(h, 2), onHost(t, h, "root")
	ms, m := all[:1], all[0]
	files := func(attributes ...string) string { return ms.services(append(attributes, quickElections)...) }
	systemd, process := set("service_manager", "systemd"), set("service_manager", "process")

	step(t, "systemd needs root", func(t *testing.T) {
		o := onHost(t, h, "ops").configure(files(systemd))
		o.refusesAdvising(advice.Words("systemd units need root: run etcdform with sudo"))
		o.configure(files(process)).apply().changed()
		o.destroy("--delete-data").changed()
		o.configure(files(systemd)).withSudo().apply().changed()
		put(t, ms.client(t), "/kept", "yes")
	})

	step(t, "a forgotten sudo", func(t *testing.T) {
		o := onHost(t, h, "ops").configure(files())
		o.refusesAdvising(advice.Words("and this run is not root: run etcdform with sudo"))
		o.withSudo().appliesAndServes(ms)

		remote := overSSH(t, lab, "ops")
		remote.configure(hostBlock(h, "sudo = false"), files(on(h))).plan().exits(1).says("set sudo = true in its host block")
		remote.configure(hostBlock(h, "sudo = true"), files(on(h))).apply().exits(0)
	})

	step(t, "systemd under --root", func(t *testing.T) {
		o := root.in(t).configure(files(systemd))
		o.root = "/srv/rooted"
		o.refusesAdvising(advice.Words("which a systemd unit cannot be: leave out --root"))
		o.root = ""
		o.appliesAndServes(ms)
	})

	step(t, "a drop-in", func(t *testing.T) {
		o, dropIn := root.in(t), "/etc/systemd/system/"+m.unit()+".d/tuning.conf"
		h.WriteFile(dropIn, []byte("[Service]\nEnvironment=ETCD_MAX_TXN_OPS=200\n"), 0o644)
		o.configure(files()).refusesAdvising(advice.Words("remove it, and put what it sets in the configuration"))
		h.Sh("rm " + dropIn)
		o.configure(files(`unit_options = { Environment = "ETCD_MAX_TXN_OPS=200" }`)).refusesAdvising(advice.Words("use the setting of that name"))
		o.configure(files("max_txn_ops = 200")).appliesAndServes(ms)
		m.startedWith(t, "cmdline", "--max-txn-ops=200")
	})

	step(t, "directives that etcdform owns", func(t *testing.T) {
		o := root.in(t)
		for directive, instead := range map[string]string{"ExecStart": "extra_flags", "User": "use run_user", "EnvironmentFile": "use environment"} {
			o.configure(files("unit_options = { " + directive + ` = "x" }`)).run("validate").exits(1).says(instead)
		}
		o.configure(files(`extra_flags = ["--max-txn-ops=300"]`, set("run_user", "keeper"), `environment = { GOGC = "50" }`)).appliesAndServes(ms)
		m.startedWith(t, "cmdline", "--max-txn-ops=300")
		m.startedWith(t, "environ", "GOGC=50")
		equal(t, "user", m.property("User"), "keeper")
	})

	step(t, "a restart by hand", func(t *testing.T) {
		o := root.in(t).configure(files(set("run_user", "keeper"), "auto_restart = false"))
		o.apply().has(m.address(), "waiting").advises(servicePendingAdvice)
		h.Sh("systemctl restart " + m.unit())
		ms.serve(t, "/kept", "yes")
		o.converged()
	})

	step(t, "a restore as root", func(t *testing.T) {
		o := root.in(t).configure(files())
		o.save("/srv/etcd.db").exits(0)
		wipe(m)
		restore := o.refusesAdvising(serviceRestoreAdvice).quotedCommand("etcdutl snapshot restore")
		h.Sh("etcdutl " + strings.Join(withFile(restore, "/srv/etcd.db"), " "))
		o.appliesAndServes(ms)
	})

	step(t, "another manager", func(t *testing.T) {
		o := root.in(t)
		o.configure(files(process)).refusesAdvising(advice.Words(`or apply action = "delete" first, which keeps the data`))
		o.configure(files(systemd)).appliesAndServes(ms)
		o.configure(files(set("action", "delete"))).apply().changed()
		o.configure(files(process)).appliesAndServes(ms)
	})

	step(t, "a backup's timer", func(t *testing.T) {
		local := all[1]
		local.host = nil
		cluster := members{local}.cluster(quickElections)
		backup := func(name, schedule string) string {
			return block("etcd_backup", name, inCluster, set("schedule", schedule))
		}
		o := onHost(t, h, "root")
		o.configure(cluster).apply().changed()
		o.configure(cluster, backup(strings.Repeat("n", 230), "daily")).refusesAdvising(advice.Words("give the etcd_backup a shorter name"))
		o.configure(cluster, backup("nightly", "every night")).refusesAdvising(advice.Words("systemd does not accept the schedule"))
		for _, schedule := range []string{"daily", "Mon *-*-* 02:30"} {
			o.configure(cluster, backup("nightly", schedule)).apply().changed("etcd_backup.nightly")
			h.Sh("systemctl is-active etcdform-backup-nightly." + all[1].name + ".timer")
		}
	})
}

func TestServiceAdviceOnRunUser(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h := lab.Hosts[0]
	ms := membersOn(h, 1)
	files := func(attributes ...string) string { return ms.services(append(attributes, quickElections)...) }
	serves := func(o *operator) {
		o.t.Helper()
		o.apply().changed()
		ms.serve(o.t, "/k", absent)
		o.destroy("--delete-data").changed()
	}

	step(t, "without root", func(t *testing.T) {
		o := onHost(t, h, "ops").configure(files(set("run_user", "guest")))
		o.refusesAdvising(advice.Words("and only root can run etcd as another user"))
		serves(o.configure(files()))
		serves(o.configure(files(set("run_user", "guest"))).withSudo())
	})

	step(t, "without root on a remote host", func(t *testing.T) {
		o, service := overSSH(t, lab, "ops"), files(on(h), set("service_manager", "process"))
		o.configure(hostBlock(h, "sudo = false"), service).plan().exits(1).advises(advice.Words("set sudo = true in the block of a remote host"))
		serves(o.configure(hostBlock(h, "sudo = true"), service))
	})

	step(t, "under --root", func(t *testing.T) {
		o := onHost(t, h, "root").configure(files(set("run_user", "keeper")))
		o.root = "/srv/rooted"
		o.refusesAdvising(advice.Words("and without --root: create it, or leave run_user out"))
		h.Sh("useradd --system keeper")

		// The user cannot reach its pid file.
		h.Sh("mkdir -p /srv/rooted/run/other; chmod 700 /srv/rooted/run")
		o.refusesAdvising(grantAdvice).says("cannot enter /srv/rooted/run", `chmod o\+x /srv/rooted/run`)
		h.Sh("chmod o+x /srv/rooted/run")
		serves(o)
	})
}

func TestServiceAdviceWithDocker(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1, rig.WithDocker)
	h := lab.Hosts[0]
	ms, repo := membersOn(h, 1), h.Registry().Repo()
	files := func(attributes ...string) string { return ms.services(append(attributes, quickElections)...) }
	inDocker, binary, process := image(repo, rig.V36), set("install_method", "binary"), set("service_manager", "process")
	serves := func(o *operator) {
		o.t.Helper()
		o.apply().changed()
		ms.serve(o.t, "/k", absent)
		o.destroy("--delete-data").changed()
	}

	step(t, "a container that holds its own data", func(t *testing.T) {
		ms, o := cookbookMember(h), onHost(t, h, "root")
		h.Sh("docker run -d --name etcd-default --network host -w / " + repo + ":v" + rig.V36 + " etcd --data-dir=/inside")
		intact := ms.remember(t)
		o.configure(block(dockerManager, "default", inDocker, cookbookURLs))
		r := o.refusesAdvising(advice.Words("remove the container, and set host_data_path to DIR"))
		r.advises(advice.Words("which would be lost with the container"))
		beside := membersOn(h, 2)[1:]
		beside[0].name = "default"
		o.configure(beside.containers(inDocker, set("container_name", "beside"))).plan().changed()

		copyOut := strings.Replace(strings.Join(r.quotedCommand("docker cp"), " "), "DIR", "/srv/copied", 1)
		h.Sh("docker stop etcd-default; mkdir /srv/copied; docker " + copyOut + "; docker rm etcd-default")
		o.configure(block(dockerManager, "default", inDocker, cookbookURLs, set("host_data_path", "/srv/copied"))).apply().changed()
		intact(t)
		o.destroy("--delete-data").changed()
	})

	step(t, "a container that holds its own log", func(t *testing.T) {
		ms, o := cookbookMember(h), onHost(t, h, "root")
		run := func(mounts string) {
			h.Sh("docker run -d --name etcd-default --network host -w / " + mounts + repo + ":v" + rig.V36 + " etcd --data-dir=/inside --wal-dir=/log")
		}
		run("")
		intact := ms.remember(t)
		o.configure(block(dockerManager, "default", inDocker, cookbookURLs))
		o.refusesAdvising(advice.Words("run the container again with each copy mounted at its old path"))
		h.Sh("docker stop etcd-default; docker cp etcd-default:/inside /srv/data; docker cp etcd-default:/log /srv/wal; docker rm etcd-default")
		run("-v /srv/data:/inside -v /srv/wal:/log ")
		intact(t)
		o.refuses("wal_dir would change from /srv/wal", "keep the old one")
		o.configure(block(dockerManager, "default", inDocker, cookbookURLs, set("wal_dir", "/srv/wal"))).apply().changed()
		intact(t)
		o.destroy("--delete-data").changed()
	})

	step(t, "a binary in a container", func(t *testing.T) {
		o := onHost(t, h, "root")
		o.configure(files(inDocker, set("install_method", "docker"))).apply().changed()
		put(t, ms.client(t), "/kept", "yes")
		o.configure(files(binary)).refusesAdvising(advice.Words("a binary installation cannot run under Docker: leave install_method out"))
		o.configure(files()).appliesAndServes(ms)

		bridge := files(inDocker, set("network_mode", "bridge"), `port = ["2379:2379"]`)
		o.configure(bridge).refuses("have listen_client_urls listen on 0.0.0.0")
		o.configure(strings.Replace(bridge, `listen_client_urls = "http://127.0.0.1`, `listen_client_urls = "http://0.0.0.0`, 1)).appliesAndServes(ms)
		o.destroy("--delete-data").changed()
	})

	// These are the paths by which a host shows that it has systemd and Docker.
	const systemdSign, dockerSign = "/run/systemd/system", "/run/docker.sock"
	hide := func(sign string) { h.Sh("mv " + sign + " " + sign + ".hidden") }
	show := func(sign string) { h.Sh("mv " + sign + ".hidden " + sign) }
	remote := func(t *testing.T, attributes ...string) *operator {
		return overSSH(t, lab, "root").configure(hostBlock(h), files(append(attributes, on(h))...))
	}

	step(t, "no systemd", func(t *testing.T) {
		hide(systemdSign)
		o := onHost(t, h, "root")
		o.configure(files(set("service_manager", "systemd"))).refusesAdvising(advice.Words("systemd does not run on this host: use etcd_service"))
		serves(o.configure(files()))

		remote(t, binary).refusesAdvising(advice.Words("the host has Docker but no systemd to run a binary"))
		serves(remote(t, inDocker))
		serves(remote(t, binary, process))
	})

	step(t, "neither systemd nor Docker", func(t *testing.T) {
		hide(dockerSign)
		remote(t).refusesAdvising(advice.Words("the host runs neither systemd nor Docker: install one"))
		serves(remote(t, process))
		show(systemdSign)
		serves(remote(t))
	})
}

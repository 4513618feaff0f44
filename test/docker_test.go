package test

import (
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

const dockerManager = "etcd_service_manager_docker"

// dockerHost returns a host with an engine of its own, and the repository on its loopback.
func dockerHost(t *testing.T) (h *rig.Host, o *operator, repo string) {
	t.Helper()
	h = rig.NewLab(t, 1, rig.WithDocker).Hosts[0]
	return h, onHost(t, h, "root"), h.Registry().Repo()
}

func image(repo, version string) string {
	return set("repo", repo) + "\n  " + set("version", version)
}

// containers returns the members' blocks as etcd_service_manager_docker.
func (ms members) containers(attributes ...string) string {
	return strings.ReplaceAll(ms.services(attributes...), "etcd_service ", dockerManager+" ")
}

func (m member) container() string { return "etcd-" + m.name }

func (m member) inspect(template string) string {
	return m.host.Sh("docker container inspect --format '" + template + "' " + m.container())
}

// containersOn lists each container, running or not, so that any start or recreation shows.
func containersOn(h *rig.Host) string {
	return h.Sh(`docker ps -aq | sort | xargs -r docker container inspect --format '{{.Name}} {{.Id}} {{.State.StartedAt}}'`)
}

// convergedWithContainers is converged for a host with containers.
func convergedWithContainers(o *operator, h *rig.Host) {
	o.t.Helper()
	before := containersOn(h)
	o.converged()
	equal(o.t, "containers", containersOn(h), before)
}

// remember writes a key, and returns a check that it and the members' IDs are still there.
func (ms members) remember(t *testing.T) func(*testing.T) {
	t.Helper()
	c := ms.client(t)
	put(t, c, "/kept", "yes")
	ids := memberIDs(t, c)
	return func(t *testing.T) {
		t.Helper()
		ms.serve(t, "/kept", "yes")
		equal(t, "member IDs", memberIDs(t, ms.client(t)), ids)
	}
}

func TestDockerOneMember(t *testing.T) {
	t.Parallel()
	h, o, repo := dockerHost(t)
	ms := membersOn(h, 1)
	m := ms[0]
	const quota = "quota_backend_bytes = 123456789"
	final := func(more ...string) string { return ms.containers(append(more, image(repo, rig.V36), quota)...) }

	o.configure(block("etcd_installation_docker", "default", image(repo, rig.V36Old)), ms.containers(image(repo, rig.V36Old)))
	o.plan().changed()
	equal(t, "images and containers after a plan", h.Sh("docker images -q; docker ps -aq"), "")
	o.apply().changed("etcd_installation_docker.default", dockerManager+"."+m.name)
	ms.run(t, rig.V36Old)
	equal(t, "network", m.inspect("{{.HostConfig.NetworkMode}}"), "host")
	h.Sh("test -d " + m.dataDir() + "/member/wal")
	intact := ms.remember(t)

	step(t, "a second run changes nothing and asks no registry", func(t *testing.T) {
		requests := h.Registry().Requests()
		convergedWithContainers(o.in(t), h)
		equal(t, "requests", h.Registry().Requests(), requests)
	})

	step(t, "the installation removes its own image", func(t *testing.T) {
		o.in(t).run("destroy").exits(1).says(`etcd_installation_docker.default .*\n.*remove the image`)
	})

	step(t, "a changed setting", func(t *testing.T) {
		o.in(t).configure(ms.containers(image(repo, rig.V36Old), quota)).apply().changed()
		h.Sh("docker top " + m.container() + " | grep -e --quota-backend-bytes=123456789")
		intact(t)
	})

	step(t, "a new patch version", func(t *testing.T) {
		o := o.in(t).configure(block("etcd_installation_docker", "default", image(repo, rig.V36)), final())
		o.apply().changed()
		ms.run(t, rig.V36)
		intact(t)
		convergedWithContainers(o, h)
	})

	step(t, "an image that holds another etcd", func(t *testing.T) {
		h.Sh("docker tag " + repo + ":v" + rig.V36Old + " " + repo + ":wrong")
		o, before := o.in(t).configure(final(set("tag", "wrong"))), containersOn(h)
		since := h.Sh("date +%s.%N")
		o.plan().changed()
		equal(t, "containers that the plan made", h.Sh("docker events --filter event=create --since "+since+" --until $(date +%s.%N)"), "")
		o.refuses("holds etcd " + rig.V36Old)
		equal(t, "containers", containersOn(h), before)
		convergedWithContainers(o.configure(final()), h)
	})

	step(t, "restart", func(t *testing.T) {
		before := m.inspect("{{.State.StartedAt}}")
		o.in(t).configure(final(set("action", "restart"))).apply().changed()
		equal(t, "started anew", m.inspect("{{.State.StartedAt}}") != before, true)
		intact(t)
	})

	step(t, "back after a reboot", func(t *testing.T) {
		h.Boot()
		intact(t)
		convergedWithContainers(o.in(t).configure(final()), h)
	})

	step(t, "stop lasts through a reboot", func(t *testing.T) {
		o := o.in(t).configure(final(set("action", "stop")))
		o.apply().changed()
		equal(t, "running", m.inspect("{{.State.Running}}"), "false")
		h.Boot()
		equal(t, "running after a reboot", m.inspect("{{.State.Running}}"), "false")
		convergedWithContainers(o, h)
		o.configure(final()).apply().changed()
		intact(t)
	})

	step(t, "delete keeps the data", func(t *testing.T) {
		o := o.in(t).configure(final(set("action", "delete")))
		o.apply().changed()
		equal(t, "containers", containersOn(h), "")
		convergedWithContainers(o, h)
		o.configure(final()).apply().changed()
		intact(t)
	})

	step(t, "no start on wiped data", func(t *testing.T) {
		o := o.in(t)
		h.Sh("docker stop " + m.container() + "; find " + m.dataDir() + " -mindepth 1 -delete")
		// The engine may refuse the start, or the process may end.
		h.Sh("docker start " + m.container() + " || true")
		rig.Eventually(t, patience, "the container to give up", func() error {
			status := m.inspect("{{.State.Status}}")
			return unless(status != "running", "it is %s", status)
		})
		o.apply().exits(1).says("--recreate-empty")
		equal(t, "logs of a new cluster", h.Sh("find "+m.dataDir()+" -name '*.wal'"), "")

		o.apply("--refound", m.name).changed()
		ms.serve(t, "/kept", absent)
		convergedWithContainers(o, h)
	})
}

func TestDockerThreeMembers(t *testing.T) {
	t.Parallel()
	h, o, repo := dockerHost(t)
	ms := membersOn(h, 3)
	common := set("service_manager", "docker") + "\n" + image(repo, rig.V36)
	o.configure(ms.services(common), ms.key("/k", set("value", "v"))).apply().changed()
	ms.serve(t, "/k", "v")
	for _, m := range ms {
		h.Sh("test -d " + m.dataDir() + "/member/wal")
		equal(t, "image of "+m.name, m.inspect("{{.Config.Image}}"), repo+":v"+rig.V36)
	}
	convergedWithContainers(o, h)

	intact, w := ms.remember(t), startWriter(t, ms.client(t))
	o.configure(ms.services(common, "snapshot_count = 5000")).apply().changed(ms[0].address(), ms[1].address(), ms[2].address())
	w.finish()
	intact(t)
	convergedWithContainers(o, h)

	o.destroy("--delete-data").changed()
	equal(t, "containers", containersOn(h), "")
	equal(t, "data", h.Sh("find /var/lib -path '/var/lib/etcd/*' -name member"), "")
}

func TestDockerContainerOptions(t *testing.T) {
	t.Parallel()
	h, o, repo := dockerHost(t)
	docker := set("install_method", "docker") + "\n" + image(repo, rig.V36)
	// Each check has a name and ports of its own, so that one failure does not hide the others.
	all := membersOn(h, 6)

	for i, form := range []struct{ name, port, container string }{
		{"Docker's form of port", "2379:12379", "12379"},
		{"the cookbook's form of port", "3379/tcp4:3379", "3379"},
	} {
		t.Run(form.name, func(t *testing.T) {
			ms := all[i : i+1]
			ms[0].ip = h.Address
			bridged := func(docker string) string {
				return block("etcd_service", ms[0].name, docker, set("network_mode", "bridge"), "port = ["+quote(form.port)+"]",
					set("listen_client_urls", "http://0.0.0.0:"+form.container), set("advertise_client_urls", ms[0].clientURL()))
			}
			o := o.in(t).configure(bridged(docker))
			o.apply().changed()
			equal(t, "network", ms[0].inspect("{{.HostConfig.NetworkMode}}"), "bridge")
			ms.run(t, rig.V36)
			convergedWithContainers(o, h)
			if i == 0 {
				// Its peer port is on the container's loopback, out of etcdform's reach.
				o.configure(bridged(set("install_method", "docker") + "\n" + image(repo, rig.V37)))
				o.plan().changed().says("pauses")
				o.apply().changed()
				ms.run(t, rig.V37)
			}
			o.destroy().changed()
		})
	}

	t.Run("port on the host network warns", func(t *testing.T) {
		ms := all[2:3]
		o := o.in(t).configure(ms.services(docker, `port = ["2379/tcp4:2379", "4001/tcp4:4001"]`))
		o.apply().changed().says("warning", `\bport\b`, "network")
		convergedWithContainers(o, h)
		o.destroy().changed()
	})

	t.Run("an image with an entrypoint", func(t *testing.T) {
		ms := all[3:4]
		o := o.in(t).configure(ms.services(set("install_method", "docker"), image(h.Registry().Address+"/entry/etcd", rig.V36)))
		o.apply().changed()
		ms.run(t, rig.V36)
		convergedWithContainers(o, h)
		o.destroy().changed()
	})

	t.Run("name, tag, user, data and volumes", func(t *testing.T) {
		ms := all[4:5]
		h.WriteFile("/srv/extra/note", nil, 0o644)
		o := o.in(t).configure(ms.services(set("service_manager", "docker"), set("repo", repo), set("tag", "v"+rig.V36),
			set("container_name", "store"), set("run_user", "ops"), set("host_data_path", "/srv/store"),
			`volumes = ["/srv/extra:/extra:ro"]`))
		o.apply().changed()
		ms.run(t, rig.V36)
		h.Sh("docker cp store:/extra/note /tmp/note")
		equal(t, "owner of the data", h.Sh("find /srv/store -name db -printf %u"), "ops")
		convergedWithContainers(o, h)
		o.destroy().changed()
	})

	t.Run("TLS, wal_dir and config_file are mounted", func(t *testing.T) {
		ms := all[5:6]
		own := selfSigned(t)
		const cert, key = "/srv/tls/cert.pem", "/srv/keys/key.pem"
		h.WriteFile(cert, own.cert, 0o644)
		h.WriteFile(key, own.key, 0o600)
		url := strings.Replace(ms[0].clientURL(), "http:", "https:", 1)
		secure := func(more string) string {
			return strings.ReplaceAll(ms.services(docker, more, set("cert_file", cert), set("key_file", key), set("trusted_ca_file", cert),
				"client_cert_auth = true", set("wal_dir", "/srv/wal/etcd")), ms[0].clientURL(), url)
		}
		config := own.presenting(t, own)

		o := o.in(t)
		o.configure(secure("")).apply().changed()
		put(t, h.EtcdClient(t, config, url), "/kept", "yes")
		h.Sh("find /srv/wal/etcd -name '*.wal' | grep .")
		convergedWithContainers(o, h)

		o.configure(secure(set("config_file", "/etc/etcd/etcd.yml"))).apply().changed()
		h.Sh("docker top " + ms[0].container() + " | grep -e --config-file")
		equal(t, "key", get(t, h.EtcdClient(t, config, url), "/kept"), "yes")
		convergedWithContainers(o, h)
	})
}

func TestDockerPulls(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1, rig.WithDocker)
	h := lab.Hosts[0]
	o, repo := onHost(t, h, "root"), h.Registry().Repo()
	install := func(attributes ...string) string { return block("etcd_installation_docker", "default", attributes...) }
	images := func() string { return h.Sh("docker images --format '{{.Repository}}:{{.Tag}}'") }

	t.Run("pull and delete", func(t *testing.T) {
		o := o.in(t)
		o.configure(install(image(repo, rig.V36))).apply().changed()
		equal(t, "images", images(), repo+":v"+rig.V36)
		o.converged()
		o.configure(block("etcd_installation", "default", set("install_method", "docker"), image(repo, rig.V36))).converged()
		o.configure(install(image(repo, rig.V36), set("action", "delete"))).apply().changed()
		equal(t, "images", images(), "")
		o.converged()
	})

	t.Run("no such image", func(t *testing.T) {
		o.in(t).configure(install(image(repo, "3.6.999"))).refuses(repo+`:v3\.6\.999`, "not found|no such|does not (exist|have)|has no")
	})

	t.Run("logins", func(t *testing.T) {
		const password = "quince-41d7e2"
		private := lab.PrivateRegistry("reader", password)
		o := o.in(t).configure(install(image(private.Repo(), rig.V36)))
		logIn := func(words advice.Words) {
			o.leavesAlone(func() { o.apply().exits(1).advises(words).says("`docker login " + private.Address + "`") })
			h.Sh("echo " + password + " | docker login --username reader --password-stdin " + private.Address)
			o.apply("--verbose").changed().hides(password)
			h.Sh("docker image rm " + private.Repo() + ":v" + rig.V36)
		}
		logIn(advice.Words("the registry refused access without a login"))

		h.WriteFile("/root/.docker/config.json", []byte(`{"auths": {"`+private.Address+`": {"auth": "cmVhZGVyOnN0YWxl"}}}`), 0o600) // reader:stale
		logIn(advice.Words("the registry refused the login"))
	})

	t.Run("no engine", func(t *testing.T) {
		h.Sh("systemctl stop docker.socket docker.service")
		o := o.in(t)
		o.configure(install(image(repo, rig.V36))).refuses("docker", `engine|daemon`)
		o.configure(membersOn(h, 1).containers(image(repo, rig.V36))).refuses("docker", `engine|daemon`)
	})
}

func TestDockerTakeover(t *testing.T) {
	t.Parallel()
	h, o, repo := dockerHost(t)
	ms := cookbookMember(h)
	// The cookbook mounts host_data_path itself, with no directory per member.
	h.Sh("docker run -d --name etcd-default --network host -w / -v /var/lib/etcd:/default.etcd " +
		repo + ":v" + rig.V35 + " etcd " + cookbookFlags)
	intact := ms.remember(t)
	recipe := func(lines ...string) string {
		return block(dockerManager, "default", append(lines, image(repo, rig.V35), cookbookURLs)...)
	}

	before := containersOn(h)
	lines := linesToAdd(o.configure(recipe()))
	equal(t, "lines to add", lines, []string{"enable_v2 = true"})
	equal(t, "containers", containersOn(h), before)

	o.configure(recipe(lines...)).apply().changed()
	intact(t)
	convergedWithContainers(o, h)
	h.Boot()
	intact(t)
}

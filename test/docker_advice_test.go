package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// replacing returns the attributes with others in place of those of the same name. A bare name leaves one out.
func replacing(attributes []string, others ...string) []string {
	attributes = slices.Clone(attributes)
	for _, other := range others {
		name, _, hasValue := strings.Cut(other, " = ")
		attributes = slices.DeleteFunc(attributes, func(a string) bool { return strings.HasPrefix(a, name+" = ") })
		if hasValue {
			attributes = append(attributes, other)
		}
	}
	return attributes
}

func TestDockerAdvice(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1, rig.WithDocker)
	h := lab.Hosts[0]
	o, repo, all := onHost(t, h, "root"), lab.Registry().Repo(), membersOn(h, 3)
	ms := all[:1]
	const tag = "v" + rig.V36
	sound := []string{
		set("repo", repo), set("tag", tag), set("version", rig.V36), set("etcd_bin", "/usr/local/bin/etcd"),
		set("host_data_path", "/srv/data"), `volumes = ["/srv/extra:/extra:ro"]`,
	}
	h.Sh("mkdir /srv/extra")
	o.configure(ms.containers(sound...)).apply().changed()
	intact := ms.remember(t)
	works := func(o *operator) {
		o.t.Helper()
		o.apply().exits(0)
		intact(o.t)
	}

	// Each input is mended by going back to the sound attributes, with those in mended.
	for _, c := range []struct {
		words          advice.Words
		broken, mended []string
	}{
		{words: advice.Words("has a tag or a digest: put that in tag"), broken: []string{set("repo", repo+":"+tag), "tag"}},
		{words: advice.Words("use up to 128 letters"), broken: []string{set("tag", "v 3")}},
		{words: advice.Words("the registry has no such image"), broken: []string{set("tag", "v3.6.17-typo")}},
		{words: advice.Words("the registry has no such image"), broken: []string{set("repo", repo+"x")}},
		{words: advice.Words("correct version or tag"), broken: []string{set("tag", "v"+rig.V36Old)}},
		{words: advice.Words("name the program with etcd_bin"), broken: []string{set("etcd_bin", "/bin/etcd")}},
		{words: advice.Words("is not a port to publish"), broken: []string{`port = ["2379-"]`}, mended: []string{`port = ["2379:2379"]`}},
		{words: advice.Words("is not a volume: write SOURCE:TARGET"), broken: []string{`volumes = ["/srv/extra::/extra"]`}},
		{words: advice.Words("has both"), broken: []string{`volumes = ["/srv/extra:/extra:ro,rw"]`}},
		{words: advice.Words("volumes mounts two things at"), broken: []string{`volumes = ["/srv/extra:/extra:ro", "/srv:/extra"]`}},
		{words: advice.Words("change volumes, and use host_data_path"), broken: []string{`volumes = ["/srv/extra:/srv/data"]`}},
		{
			words:  advice.Words("only root can listen below port 1024"),
			broken: []string{set("run_user", "ops"), set("listen_metrics_urls", "http://127.0.0.1:381")},
			mended: []string{set("listen_metrics_urls", "http://127.0.0.1:381")},
		},
	} {
		step(t, string(c.words), func(t *testing.T) {
			o := o.in(t)
			o.configure(ms.containers(replacing(sound, c.broken...)...)).apply().exits(1).advises(c.words)
			works(o.configure(ms.containers(replacing(sound, c.mended...)...)))
		})
	}
	member := ms.containers(sound...)

	step(t, "a tag without a version", func(t *testing.T) {
		h.Sh("docker tag " + repo + ":v" + rig.V36Old + " " + repo + ":stable")
		stable := func(version string) *operator {
			return o.in(t).configure(member, block("etcd_installation_docker", "old", set("repo", repo), set("tag", "stable"), version))
		}
		stable("").apply().exits(1).advises(advice.Words("does not say which etcd it holds"))
		works(stable(set("version", rig.V36Old)))
	})

	step(t, "another member's container", func(t *testing.T) {
		named := func(name string) *operator {
			return o.in(t).configure(all[1:2].containers(image(repo, rig.V36), set("container_name", name)))
		}
		named(ms[0].container()).apply().exits(1).advises(advice.Words("remove that member, or choose another container_name"))
		o := named("second")
		works(o)
		all[1:2].serve(t, "/kept", absent)
		o.destroy().changed()

		o.configure(member).destroy().changed()
		named(ms[0].container()).apply().changed()
		all[1:2].serve(t, "/kept", absent)
		o.destroy().changed()
		works(o.configure(member))
	})

	remote := overSSH(t, lab, "ops")
	onItsHost := func(t *testing.T, attributes ...string) *operator {
		return remote.in(t).configure(hostBlock(h, attributes...), ms.containers(append(sound, on(h))...))
	}
	step(t, "DOCKER_HOST", func(t *testing.T) {
		o := o.in(t)
		o.env = []string{"DOCKER_HOST=file:///run/docker.sock"}
		o.apply().exits(1).advises(advice.Words("write unix://PATH or tcp://HOST:PORT"))
		o.env = []string{"DOCKER_HOST=unix:///run/absent.sock"}
		o.apply().exits(1).advises(advice.Words("or name its socket in DOCKER_HOST"))
		o.env = []string{"DOCKER_HOST=unix:///run/docker.sock"}
		works(o)

		elsewhere := remote.in(t).configure(ms.containers(image(repo, rig.V36)))
		elsewhere.env = []string{"DOCKER_HOST=ssh://" + h.Address}
		elsewhere.apply().exits(1).advises(advice.Words("unset it, and name that machine in a host block"))
		works(onItsHost(t))
	})

	step(t, "no permission", func(t *testing.T) {
		install := block("etcd_installation_docker", "image", image(repo, rig.V36))
		installThere := block("etcd_installation_docker", "image", image(repo, rig.V36), on(h))
		remote.in(t).configure(hostBlock(h, "sudo = false"), installThere).plan().exits(1).advises(advice.Words("set sudo = true in the host block"))
		works(remote.in(t).configure(hostBlock(h, "sudo = true"), installThere))

		denied := advice.Words("or as a member of the docker group")
		ops := onHost(t, h, "ops").configure(install)
		ops.apply().exits(1).advises(denied)
		works(ops.withSudo())

		guest := onHost(t, h, "guest").configure(all[2:].containers(image(repo, rig.V36)))
		guest.apply().exits(1).advises(denied)
		h.Sh("usermod -aG docker guest")
		guest.apply().changed()
		all[2:].serve(t, "/kept", absent)
		guest.destroy().changed()
	})

	step(t, "a stopped engine", func(t *testing.T) {
		h.Sh("systemctl stop docker.socket docker.service")
		o.in(t).apply().exits(1).advises(advice.Words("install and start Docker, or"))
		onItsHost(t).apply().exits(1).advises(advice.Words("start Docker if it is stopped"))
		h.Sh("rm /run/docker.sock")
		onItsHost(t).apply().exits(1).advises(advice.Words("install and start Docker there"))
		h.Sh("systemctl start docker")
		works(onItsHost(t))
		works(o.in(t))
	})
}

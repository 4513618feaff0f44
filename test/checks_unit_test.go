package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// strayVariables are those of a process that would change what etcd does.
func strayVariables(environ []string) []string {
	return slices.DeleteFunc(environ, func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return !strings.HasPrefix(name, "ETCD_") && name != "HTTP_PROXY" && name != "HTTPS_PROXY"
	})
}

const deadProxy = "http://127.0.0.1:9"

func TestANewUnitWaitsForARestart(t *testing.T) {
	t.Parallel()
	c := newCheckedHost(t)
	ms := membersAt(c.h, 3)
	pair, service := ms[:2], ms[2:]
	files := func(attributes ...string) string {
		etcd := fromMirror(c.lab.Mirror(), rig.V36) + "\n" + quickElections
		return hostBlock(c.h) + pair.cluster(etcd) + service.services(append(attributes, on(c.h), etcd)...)
	}
	old := *c.operator
	old.binary, old.isReleased = rig.Released(t, rig.Releases[0]), true
	old.configure(files()).apply().changed()
	isNew := func(m member) bool { return m.property("DefaultDependencies") == "no" }

	c.sh("systemctl set-environment HTTPS_PROXY=" + deadProxy + " http_proxy=" + deadProxy + " ETCD_HEARTBEAT_INTERVAL=1 ETCD_UNKNOWN=1")
	c.file("/etc/systemd/system/service.d/proxy.conf", "[Service]\nEnvironment=HTTP_PROXY="+deadProxy+"\n")
	c.sh("systemctl daemon-reload")
	c.plan().unchanged()
	c.converged()

	c.run("member restart", "--name", pair[1].name, "--cluster", "main", "--yes").exits(0).says("sets HTTPS_PROXY for its services")
	equal(t, "new units", []bool{isNew(pair[0]), isNew(pair[1]), isNew(service[0])}, []bool{false, true, false})
	equal(t, "the host's variables", strayVariables(pair[1].proc("environ")), []string{})
	c.converged()

	const asked = "http://127.0.0.1:3128"
	c.configure(files(set("https_proxy", asked), `unit_options = { Environment = "http_proxy=`+asked+`", Unit = { After = "ssh.service" } }`)).apply().changed()
	equal(t, "the variables that the files ask for", slices.Sorted(slices.Values(strayVariables(service[0].proc("environ")))),
		[]string{"HTTPS_PROXY=" + asked, "http_proxy=" + asked})
	equal(t, "ordered after the basic system", strings.Contains(service[0].property("After"), "basic.target"), true)
	c.converged()

	// A proxy that the host gains later does not come in with a reboot, and a member without a quorum does not hold up the boot.
	c.file("/etc/systemd/system.conf.d/proxy.conf", "[Manager]\nDefaultEnvironment=https_proxy="+deadProxy+" ETCD_LISTEN_PEER_URLS="+deadProxy+"\n")
	c.sh("systemctl disable " + pair[0].unit())
	c.h.Boot()
	awaitScript(t, c.h, "the boot to end", "systemctl is-active multi-user.target; grep -x etcd /proc/"+pair[1].pid()+"/comm")
	equal(t, "the member", pair[1].property("ActiveState"), "activating")
	equal(t, "the host's variables", strayVariables(pair[1].proc("environ")), []string{})

	c.apply().changed(mainCluster)
	equal(t, "a stopped member's unit is new once it is started", isNew(pair[0]), true)
	c.run("status").exits(0)
}

func TestTheSandboxLeavesRoom(t *testing.T) {
	t.Parallel()
	c := newCheckedHost(t)
	// The rig shares the kernel's limit with this machine, so only what the host shows of it is changed.
	c.sh("echo 0 >/run/none; mount --bind /run/none /proc/sys/user/max_user_namespaces")
	c.asService(`unit_options = { PrivateUsers = "yes" }`).planRefuses(advice.Words("user.max_user_namespaces = 0: remove that directive"))

	c.asService("memory_mlock = true", "enable_log_rotation = true", set("log_outputs", "/var/log/etcd/etcd.log"),
		set("log_rotation_config_json", `{"maxsize": 1}`)).apply().changed()
	equal(t, "LimitMEMLOCK", c.m.property("LimitMEMLOCK"), "infinity")
	equal(t, "the user namespace", c.sh("readlink /proc/"+c.m.pid()+"/ns/user"), c.sh("readlink /proc/1/ns/user"))

	client, pid := members{c.m}.client(t), c.m.pid()
	for _, key := range strings.Split("abcdefghijklmnop", "") {
		put(t, client, key, strings.Repeat(key, 1<<20))
	}
	awaitScript(t, c.h, "more than the default 8 MiB to be locked", `awk '/VmLck/ { exit $2 <= 8192 }' /proc/`+pid+"/status")

	c.sh("truncate -s 2M /var/log/etcd/etcd.log; systemctl restart " + c.m.unit())
	c.sh("ls /var/log/etcd/etcd-*.log; grep 'ready to serve' /var/log/etcd/etcd.log")
}

func TestChecksOfContainersAndProcesses(t *testing.T) {
	t.Parallel()
	c := newCheckedHost(t, rig.WithDocker)
	repo := c.lab.Registry().Repo()
	contained := func(attributes ...string) *operator {
		return c.asService(append(attributes, set("install_method", "docker"), image(repo, rig.V36))...)
	}

	c.step("a container gets a file without the directories above it", func(_ *testing.T, c checkedHost) {
		supplied := c.supplyCertificates("/root/tls")
		c.sh("chmod 600 /root/tls/etcd.key")
		contained(supplied).planPasses()
		c.granted(contained(supplied, set("run_user", "keeper")), "keeper cannot read key_file")
	})

	c.step("an address to publish on", func(_ *testing.T, c checkedHost) {
		bridged := func(address string) *operator {
			return c.asCluster(set("install_method", "docker"), image(repo, rig.V36), set("network_mode", "bridge"), set("listen_address", address))
		}
		bridged("10.77.0.99").planRefuses(natAdvice)
		bridged(c.h.Address).run("plan", "-v").exits(0).says("port 10.77.0.11:2380:2380")
	})

	c.step("an image's variables", func(t *testing.T, c checkedHost) {
		name := repo + ":v" + rig.V36
		c.sh("docker pull " + name + "; docker commit -c 'ENV HTTP_PROXY=" + deadProxy + " HTTPS_PROXY=" + deadProxy + " ETCD_NAME=other' " +
			"$(docker create " + name + ") " + name + "; docker container prune -f")
		contained(set("https_proxy", "http://127.0.0.1:3128"), "memory_mlock = true").apply().changed()
		environ := strings.Split(c.sh("cat /proc/"+c.m.inspect("{{.State.Pid}}")+"/environ"), "\x00")
		equal(t, "variables", strayVariables(environ), []string{"HTTPS_PROXY=http://127.0.0.1:3128"})
		c.converged()
		c.destroy("--delete-data").changed()
	})

	c.step("the variables of whoever starts a plain process", func(t *testing.T, c checkedHost) {
		o := onHost(t, c.h, "ops")
		o.env = []string{"HTTP_PROXY=" + deadProxy, "ETCD_NAME=other"}
		o.configure(membersOn(c.h, 1).services(quickElections)).apply().changed()
		equal(t, "variables", strayVariables(strings.Split(c.sh("cat /proc/$(pgrep -x etcd)/environ"), "\x00")), []string{})
	})
}

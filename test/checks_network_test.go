package test

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestPlanChecksAddresses(t *testing.T) {
	t.Parallel()
	c := newCheckedHost(t)
	const public = "10.88.0.11"
	metrics := func(address string) string { return set("listen_metrics_urls", "http://"+address+":2381") }
	withAddress := func(c checkedHost, attributes ...string) *operator {
		return c.configure(hostBlock(c.h), block("etcd_cluster", "main", c.m.block(attributes...)))
	}
	inURLs := advice.Words("instead. Behind NAT, only the advertised URLs have the public address")

	c.step("on no interface", func(_ *testing.T, c checkedHost) {
		withAddress(c, set("address", public)).planRefuses(natAdvice, public+" is on no interface of host.h1", "10.77.0.11 or 0.0.0.0")
		withAddress(c, set("address", public), set("listen_address", "10.77.0.99")).planRefuses(natAdvice, "10.77.0.99 is on no interface")
		withAddress(c, set("address", public), set("listen_address", "0.0.0.0")).planPasses()
		c.asService(metrics(public)).planRefuses(inURLs, "In listen_metrics_urls")
		c.asService(metrics("127.1.2.3")).planPasses()
	})

	c.step("listen_address that cannot be used", func(_ *testing.T, c checkedHost) {
		withAddress(c, set("listen_address", "h1.lab")).plan().exits(1).says("takes one of the host's IP addresses")
		withAddress(c, set("listen_address", "0.0.0.0"), set("listen_client_urls", "https://0.0.0.0:2379"), set("listen_peer_urls", "https://0.0.0.0:2380")).
			plan().exits(1).says("With both listen_client_urls and listen_peer_urls")
	})

	c.step("ip_nonlocal_bind", func(_ *testing.T, c checkedHost) {
		c.until("sysctl net.ipv4.ip_nonlocal_bind=1", "sysctl net.ipv4.ip_nonlocal_bind=0")
		c.asService(metrics(public)).planPasses()
		withAddress(c, set("address", public)).planRefuses(natAdvice, "no connection would arrive")
	})

	c.step("IPv6 off", func(_ *testing.T, c checkedHost) {
		c.until("sysctl net.ipv6.conf.all.disable_ipv6=1", "sysctl net.ipv6.conf.all.disable_ipv6=0")
		c.asService(metrics("[::1]")).planRefuses(advice.Words("turn it on (the sysctl net.ipv6.conf.all.disable_ipv6)"), "IPv6 is off")
		c.asService(metrics("[::]")).planPasses()
		c.sh("sysctl net.ipv6.conf.all.disable_ipv6=0")
		c.asService(metrics("[::1]")).planPasses()
		c.asService(metrics("[fd00::5]")).planRefuses(inURLs, "fd00::5 is on no interface")
	})

	c.step("a unit without a network", func(_ *testing.T, c checkedHost) {
		c.asService(`unit_options = { PrivateNetwork = "yes" }`).planRefuses(advice.Words("so nothing could reach it: remove that directive"))
		c.asService(`unit_options = { PrivateNetwork = "no" }`).planPasses()
	})

	c.step("a plain process", func(_ *testing.T, c checkedHost) {
		process := set("service_manager", "process")
		c.asService(process, set("listen_metrics_urls", "http://127.0.0.1:381")).planRefuses(advice.Words("cannot listen on port"), "from 1024 on")
		c.asService(process, "memory_mlock = true").planWarns("outgrows").advises(advice.Words("leave memory_mlock out, or run the member under systemd"))
		c.asService(process, metrics("127.0.0.1")).planPasses()
		c.asService("memory_mlock = true").planPasses()
	})

	c.step("a name that the host cannot resolve", func(t *testing.T, c checkedHost) {
		named := members{c.m, {name: "later", ip: "later.lab", peerPort: 2380}}
		c.configure(hostBlock(c.h), named.service(0, on(c.h))).planWarns("cannot resolve the name later.lab")
		o := withAddress(c, set("address", "db.lab"))
		o.leavesAlone(func() {
			o.planRefuses(advice.Words("add the name to DNS or to /etc/hosts on that host"), "host.h1 cannot resolve the name db.lab")
		})
		c.sh("echo " + c.h.Address + " db.lab >>/etc/hosts")
		o.apply().changed()
	})
}

func TestPlanChecksPorts(t *testing.T) {
	t.Parallel()
	c := newCheckedHost(t)
	listening := func(c checkedHost, port int) {
		awaitScript(c.t, c.h, "the port to be taken", fmt.Sprintf("ss -Hltn | grep ':%d '", port))
	}
	inUse, atBoot := advice.Words("stop that program, or choose another port"), advice.Words("there if nothing needs that unit, or choose another port")
	runQuoted := func(c checkedHost, r *result) {
		c.sh("systemctl " + strings.Join(r.quotedCommand("systemctl disable"), " "))
	}
	const atMultiUser = "[Install]\nWantedBy=multi-user.target\n"

	c.step("a program has the peer port or the metrics port", func(_ *testing.T, c checkedHost) {
		c.until("systemd-run -u web "+fmt.Sprintf(portHolder, 2380), "systemctl stop web")
		listening(c, 2380)
		const owner = `is in use by python3 \(process \d+, unit web.service\) on host.h1`
		c.asCluster().planRefuses(inUse, `peer_port\) `+owner)
		c.asCluster(set("listen_peer_urls", "https://"+c.h.Address+":2480")).plan().advises(advice.Words("Unless the host forwards that port")).
			says("listen_peer_urls does not have port 2380.*set peer_port")
		c.m.peerPort = 2480
		c.asService(set("listen_metrics_urls", "http://127.0.0.1:2380")).planRefuses(inUse, `listen_metrics_urls\) `+owner)
		c.asCluster().planPasses()
	})

	c.step("an outgoing connection has the port", func(t *testing.T, c checkedHost) {
		conn, err := c.h.Dial(t.Context(), "tcp", c.h.Address+":22")
		must(t, err)
		defer conn.Close()
		c.m.peerPort = conn.LocalAddr().(*net.TCPAddr).Port
		c.asCluster().planRefuses(advice.Words("choose a port outside the sysctl net.ipv4.ip_local_port_range"))
		c.m.peerPort = 2480
		c.asCluster().planPasses()
	})

	c.step("a socket unit", func(_ *testing.T, c checkedHost) {
		c.file("/etc/systemd/system/agent.socket", "[Socket]\nListenStream=2379\n"+atMultiUser)
		c.file("/etc/systemd/system/agent.service", "[Service]\nExecStart=/bin/true\n")
		c.sh("systemctl enable --now agent.socket")
		c.asCluster().planRefuses(inUse, "unit agent.socket")
		c.sh("systemctl stop agent.socket")
		runQuoted(c, c.planRefuses(atBoot, "agent.socket is enabled"))
		c.planPasses()
	})

	c.step("a stopped unit that names the port", func(_ *testing.T, c checkedHost) {
		c.file("/etc/systemd/system/files.service", "[Service]\nExecStart=/usr/bin/python3 -m http.server 2380\n"+atMultiUser)
		c.file("/etc/systemd/system/client.service", "[Service]\nExecStart=/bin/true --etcd=http://127.0.0.1:2379\n"+atMultiUser)
		c.sh("systemctl enable files client")
		runQuoted(c, c.asCluster().planWarns("files.service is enabled on host.h1, and may take port 2380"))
		c.planPasses()
	})

	// The unit and the script do what those of Debian's etcd-server do.
	c.h.Install(filepath.Join(rig.Etcd(t, rig.V34), "etcd"), "/usr/bin/etcd")
	c.file("/lib/systemd/system/etcd.service", "[Service]\nEnvironment=ETCD_DATA_DIR=/var/lib/etcd/default\nEnvironmentFile=-/etc/default/%p\n"+
		"ExecStart=/usr/bin/etcd $DAEMON_ARGS\n"+atMultiUser+"Alias=etcd2.service\n")

	c.step("a package's etcd", func(_ *testing.T, c checkedHost) {
		c.sh("systemctl enable etcd")
		c.asCluster().planRefuses(atBoot, "etcd.service is enabled on host.h1, and would take port 2379 at the next boot")
		c.file("/etc/default/etcd", "ETCD_LISTEN_CLIENT_URLS=http://127.0.0.1:4001\nETCD_ADVERTISE_CLIENT_URLS=http://127.0.0.1:4001\n")
		c.planPasses()
		c.file("/etc/default/etcd", "DAEMON_ARGS=--config-file /etc/etcd.yml\n")
		c.file("/etc/etcd.yml", "listen-peer-urls: http://0.0.0.0:2380\n")
		c.asService().planRefuses(atBoot, "would take port 2380")

		c.sh("rm /etc/default/etcd; mkdir /var/lib/etcd; systemctl start etcd")
		listening(c, 2379)
		runQuoted(c, c.asCluster().planRefuses(advice.Words("If nothing needs that etcd, stop it"), `by etcd \(process \d+, unit etcd.service\)`))
		c.planPasses()
	})

	c.step("a package that would delete the data", func(_ *testing.T, c checkedHost) {
		c.file("/var/lib/dpkg/info/etcd-server.postrm", "[ \"$1\" != purge ] || rm -rf /var/lib/etcd\n")
		c.asCluster().planWarns("apt purge etcd-server").advises(advice.Words("for that package, or give the member a data_dir outside"))
		c.asCluster(set("data_dir", "/srv/etcd")).planPasses()
	})

	c.step("a member that exists", func(_ *testing.T, c checkedHost) {
		own := set("data_dir", "/srv/etcd")
		c.asCluster(own).apply().changed()
		c.sh("systemctl enable etcd")
		c.converged()
		c.asCluster(own, "max_txn_ops = 200").planWarns("etcd.service is enabled")

		c.sh("systemctl disable etcd")
		c.until("systemd-run -u web "+strings.Replace(fmt.Sprintf(portHolder, 2380), "''", "'127.0.0.1'", 1), "systemctl stop web")
		awaitScript(c.t, c.h, "the port to be taken", "ss -Hltn | grep 127.0.0.1:2380")
		c.asCluster(own, set("listen_address", "0.0.0.0")).planRefuses(inUse, "port 2380 .* unit web.service")
	})
}

// Each host has a public address that only the router knows of, and that the host itself cannot reach.
func TestClusterBehindNAT(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms := membersAcross(lab.Hosts)
	public := func(m member) string { return strings.Replace(m.ip, "10.77.", "10.88.", 1) }
	var rules strings.Builder
	for _, m := range ms {
		m.host.Sh("ip route add 10.88.0.0/24 via " + rig.OperatorAddress)
		fmt.Fprintf(&rules, "add rule ip nat in ip saddr %[1]s ip daddr %[2]s drop\nadd rule ip nat in ip daddr %[2]s dnat to %[1]s\n"+
			"add rule ip nat out ct status dnat ip saddr %[1]s snat to %[2]s\n", m.ip, public(m))
	}
	router := lab.Command("sh", "-ec", `cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 0 | tee conf/*/send_redirects; nft -f -`)
	router.Stdin = strings.NewReader("table ip nat {\nchain in { type nat hook prerouting priority -100; }\n" +
		"chain out { type nat hook postrouting priority 100; }\n}\n" + rules.String())
	succeeds(t, router)

	o := overSSH(t, lab, "ops")
	declare := func(listen []string, attributes ...string) *operator {
		for i, address := range listen {
			own := []string{set("address", public(ms[i]))}
			if address != "" {
				own = append(own, set("listen_address", address))
			}
			attributes = append(attributes, ms[i].block(own...))
		}
		return o.configure(hostBlocks(lab.Hosts), block("etcd_cluster", "main", attributes...), block("etcd_key", "/kept", inCluster, set("value", "yes")))
	}
	declare([]string{"", ""}).refusesAdvising(natAdvice)
	declare([]string{ms[0].ip, "0.0.0.0"}).apply().changed(mainCluster)

	declare([]string{ms[0].ip, "0.0.0.0", ""}).refusesAdvising(natAdvice)
	o.ctl("member", "list").exits(0).says("https://10.88.0.11:2380, https://10.88.0.11:2379").hides(public(ms[2]))
	declare([]string{ms[0].ip, "0.0.0.0", ms[2].ip}, "max_txn_ops = 200").apply().changed(mainCluster)
	o.run("status").exits(0)
	o.converged()
	ms[2].startedWith(t, "cmdline", "--listen-peer-urls=https://"+ms[2].ip+":2380")
	o.ctl("get", "/kept").exits(0).says("yes")
}

// portHolder is a command that listens on a port, and never answers.
const portHolder = `/usr/bin/python3 -c "import socket, time; s = socket.create_server(('', %d)); time.sleep(600)"`

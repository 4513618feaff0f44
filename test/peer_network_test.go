package test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestTheWayBetweenMembers(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 2)
	ca := newAuthority(t, "peers", time.Now().AddDate(1, 0, 0))
	// Each host connects from its first address, and has two more.
	second := func(i int) string { return fmt.Sprint("10.77.0.", 111+i) }
	third := func(i int) string { return fmt.Sprint("10.77.0.", 211+i) }
	name := func(i int) string { return ms[i].name + ".example.test" }
	for i, m := range ms {
		m.host.Sh(fmt.Sprintf(`link=$(ip -o route get %s | cut -d ' ' -f 3); ip address add %s/24 dev $link; ip address add %s/24 dev $link`,
			rig.OperatorAddress, second(i), third(i)))
		m.host.Sh("echo 'hosts: files' >>/etc/nsswitch.conf; sed -i '/^hosts:.*dns/d' /etc/nsswitch.conf")
	}
	declare := func(t *testing.T, address func(int) string, lines ...string) *operator {
		for i, m := range ms {
			lines = append(lines, m.block(set("address", address(i))))
		}
		return c.in(t).configure(hostBlocks(c.lab.Hosts), block("etcd_cluster", "main", lines...))
	}
	supplied := []string{set("peer_cert_file", "/etc/own/peer.crt"), set("peer_key_file", "/etc/own/peer.key"), set("peer_trusted_ca_file", "/etc/own/ca.crt")}
	supply := func(t *testing.T, i int, issuer keyPair, names []string, ips ...string) {
		template := leaf(ms[i].name, ips...)
		template.DNSNames = names
		pair := issuer.issue(t, template)
		for file, content := range map[string][]byte{"peer.crt": pair.cert, "peer.key": pair.key, "ca.crt": issuer.cert} {
			ms[i].host.WriteFile("/etc/own/"+file, content, 0o644)
		}
	}
	translate := func() {
		for i, m := range ms {
			m.host.Sh(fmt.Sprintf(`nft 'add table ip snat_test; add chain ip snat_test out { type nat hook postrouting priority 100; }; `+
				`add rule ip snat_test out oif != lo tcp dport 2380 snat to %s'`, third(i)))
		}
	}
	statusSays := func(o *operator, words string) (r *result) {
		o.t.Helper()
		rig.Eventually(o.t, patience, "status to say "+words, func() error {
			r = o.run("status", "--json")
			return unless(strings.Contains(r.text(), words), "%s", r.text())
		})
		return r
	}
	// Debian gives a host's own name a loopback address, which no certificate has.
	resolve := func() {
		for i, m := range ms {
			m.host.Sh(fmt.Sprintf("printf '127.0.1.1 %s\\n%s %s\\n' >>/etc/hosts", name(i), ms[1-i].ip, name(1-i)))
		}
	}

	step(t, "what plan can see", func(t *testing.T) {
		declare(t, second, set("peer_cert_allowed_cn", "etcd-etcd0")).plan().exits(1).advises(advice.Words("allows none of them"))
		c.in(t).configure(hostBlocks(c.lab.Hosts), block("etcd_cluster", "main",
			ms[0].block(set("tls_min_version", "TLS1.3")), ms[1].block(set("tls_max_version", "TLS1.2")),
		)).plan().exits(1).advises(advice.Words("give the members a TLS version in common"))

		ms[1].host.Sh("ip address add 10.78.0.12/32 dev lo")
		declare(t, func(i int) string { return []string{second(0), "10.78.0.12"}[i] }).plan().exits(1).advises(advice.Words("add a route, or give the members"))

		supply(t, 0, ca, nil, second(0))
		supply(t, 1, newAuthority(t, "other", time.Now().AddDate(1, 0, 0)), nil, second(1))
		declare(t, second, supplied...).plan().exits(1).says("fails against the peer_trusted_ca_file of etcd1")
		supply(t, 1, ca, nil, second(1))
		declare(t, second, supplied...).refuses("connects to etcd1 from " + ms[0].ip + ".*peer_skip_client_san_verification")
		declare(t, second, append(supplied, "peer_skip_client_san_verification = true")...).plan().says("create a new cluster").hides("rejects")
	})

	const proxy = `HTTPS_PROXY = "http://user:marker@127.0.0.1:9"`
	const exempt = "environment = { " + proxy + `, NO_PROXY = "*" }`
	step(t, "a proxy, and a second address", func(t *testing.T) {
		r := declare(t, second, "environment = { "+proxy+" }").apply().exits(1).advises(advice.Words(`set NO_PROXY = "*" in environment`))
		r.hides("marker")
		r.hides("peer port")
		declare(t, second, exempt).apply().changed(mainCluster)
		c.during(t).keeping().converged()
	})

	step(t, "NAT changes the source", func(t *testing.T) {
		translate()
		ms.crashAndStart()
		statusSays(c.in(t), "add it to extra_sans")
		r := c.in(t).plan().exits(1).advises(advice.Words("as behind NAT, add it to extra_sans in tls"))
		r.hides("peer port")
		var sources []string
		for _, found := range regexp.MustCompile(`If ("[\d.]+") is a member's`).FindAllStringSubmatch(r.text(), -1) {
			sources = append(sources, found[1])
		}
		sources = slices.Compact(slices.Sorted(slices.Values(sources)))
		equal(t, "sources", sources, []string{quote(third(0)), quote(third(1))})
		declare(t, second, exempt, tlsBlock("extra_sans = ["+strings.Join(sources, ", ")+"]"))
		c.during(t).isWell()
		for _, m := range ms {
			m.host.Sh("nft delete table ip snat_test")
		}
		c.in(t).destroy("--delete-data").exits(0)
	})

	step(t, "DNS names in ready-made certificates", func(t *testing.T) {
		mirror := c.mirror()
		for i, m := range ms {
			supply(t, i, ca, []string{name(i)})
			m.host.Sh(fmt.Sprintf("cp /etc/hosts /root/hosts; echo 127.0.1.1 %s >>/etc/hosts", name(i)))
		}
		o := declare(t, name, append(supplied, fromMirror(mirror, rig.V35))...)
		o.plan().exits(1).advises(advice.Words("/etc/hosts on every member's host"))
		resolve()
		open := firewall(ms[1].host, "tcp dport 2380 reject with tcp reset", "")
		o.apply().exits(1).says(name(1) + ":2380 at " + ms[1].ip)
		open()
		o.run("status", "--wait", "1m").exits(0)
		o.apply().exits(0)
		c.during(t).keeping()

		declare(t, name, append(supplied, fromMirror(mirror, rig.V36))...).apply().changed(mainCluster)
		for _, m := range ms {
			m.host.Sh("journalctl --sync; journalctl -u " + m.unit() + ` | grep '"updated cluster version".*"to":"3.6"'`)
		}

		for _, m := range ms {
			m.host.Sh("cat /root/hosts >/etc/hosts")
		}
		ms.crashAndStart()
		statusSays(o, "does not resolve").advises(advice.Words("does not resolve on this member's host"))
		r := o.plan().exits(1).says("does not resolve")
		r.hides("open that port")

		// Once the names resolve, NAT is in the way, and its cure is a setting.
		translate()
		resolve()
		statusSays(o, "peer_skip_client_san_verification")
		declare(t, name, append(supplied, fromMirror(mirror, rig.V36), "peer_skip_client_san_verification = true")...)
		r = o.apply().exits(1).advises(advice.Words("which apply makes only with a quorum"))
		for i, command := range hostCommand.FindAllStringSubmatch(r.text(), len(ms)) {
			equal(t, "the host", command[1], "host."+ms[i].host.Name)
			ms[i].host.Sh(command[2])
		}
		c.during(t).isWell()
	})
}

func TestTwoFollowersWithoutALink(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 3)
	c = c.bootstrap(ms).keeping()
	c.lead(ms, ms[1])

	// Each reaches its own peer port in place of the other's, so only the handshake fails.
	divert := func(from, to member) {
		from.host.Sh(fmt.Sprintf(`nft 'add table ip divert; add chain ip divert out { type nat hook output priority -100; }; `+
			`add rule ip divert out ip daddr %s tcp dport 2380 dnat to %s'`, to.ip, from.ip))
	}
	divert(ms[0], ms[2])
	divert(ms[2], ms[0])
	c.onMember("drain", ms[1]).exits(1).says("cannot transfer leadership", "certificate is valid for .* not "+ms[2].ip)
	for _, m := range []member{ms[0], ms[2]} {
		m.host.Sh("nft delete table ip divert")
	}

	reject := func(direction string) string {
		return "ip " + direction + " " + ms[2].ip + " meta l4proto tcp reject with tcp reset"
	}
	mend := firewall(ms[0].host, reject("saddr"), reject("daddr"))
	cause := "member etcd2 on .* cannot reach the peer port of etcd0, " + ms[0].ip + ":2380"

	c.run("status").exits(1).says("etcd0 and etcd2 cannot connect to each other", cause)
	c.onMember("drain", ms[1]).exits(1).says("cannot transfer leadership", cause)
	c.declare(ms, "max_txn_ops = 200").plan().exits(1).says("restart etcd0", "cannot transfer leadership", cause).hides("restart etcd1")
	c.declare(ms)
	equal(t, "the leader", c.leaderOf(ms).name, ms[1].name)

	// A change to a file must not hide that a member does not serve.
	c.lead(ms[1:], ms[2])
	rig.Eventually(t, patience, "etcd0 to stop serving", func() error {
		return unless(c.run("status", "--json").health()["etcd0"] == "unhealthy", "it serves")
	})
	c.run("status", "--json").exits(1).says(cause)
	c.declare(ms, "max_txn_ops = 200").plan().says("restart etcd0", "does not serve", cause)
	c.declare(ms)
	ms[1].host.Sh("rm /usr/local/bin/etcdctl")
	c.plan().changed(mainCluster).says("does not serve", cause)
	c.apply().exits(1).says("does not serve", cause)
	ms[1].host.Sh("test -e /usr/local/bin/etcdctl")

	mend()
	c.run("status", "--wait", "1m").exits(0)
	c.isWell()
	c.onMember("drain", ms[2]).changed(mainCluster)
}

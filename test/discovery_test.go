package test

import (
	"fmt"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

func TestDiscoveryThroughDNS(t *testing.T) {
	t.Parallel()
	const domain = "lab.test"
	hosts := rig.NewLab(t, 3).Hosts
	ms := membersAcross(hosts)

	dnsmasq := "dnsmasq --no-resolv --no-hosts --local=/#/ --bind-interfaces --listen-address=" + hosts[0].Address
	for _, m := range ms {
		dnsmasq += fmt.Sprintf(" --host-record=%[1]s.%[2]s,%[3]s --srv-host=_etcd-server._tcp.%[2]s,%[1]s.%[2]s,%[4]d",
			m.name, domain, m.ip, m.peerPort)
		m.host.WriteFile("/etc/resolv.conf", []byte("nameserver "+hosts[0].Address+"\n"), 0o644)
	}
	hosts[0].Sh("systemd-run --service-type=forking " + dnsmasq)

	var operators []*operator
	for i, m := range ms {
		o := onHost(t, m.host, "root").configure(block("etcd_service", m.name,
			set("discovery_srv", domain),
			set("listen_client_urls", m.clientURL()),
			set("advertise_client_urls", m.clientURL()),
			set("listen_peer_urls", m.peerURL()),
			set("initial_advertise_peer_urls", fmt.Sprintf("http://%s.%s:%d", m.name, domain, m.peerPort)),
			// A run that waited this out would be ended by the harness.
			set("service_timeout", (2*runLimit).String()),
			"ignore_failure = true"))
		operators = append(operators, o)

		began := time.Now()
		r := o.apply().exits(0)
		if took := time.Since(began); took > patience {
			r.fail("the run took %s", took)
		}
		if i == 0 {
			r.has(m.address(), "waiting")
		}
		equal(t, m.name+" runs", m.pid() != "0", true)
	}

	c := ms.client(t)
	put(t, c, "/k", "v")
	ms.serve(t, "/k", "v")
	equal(t, "members", len(memberIDs(t, c)), len(ms))
	for i, o := range operators {
		pid := ms[i].pid()
		// A member that was left waiting gets its guard now, which needs no restart.
		o.apply().exits(0)
		equal(t, "process of "+ms[i].name, ms[i].pid(), pid)
		o.converged()
	}
}

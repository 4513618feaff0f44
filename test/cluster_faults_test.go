package test

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// failsSoon checks that apply gives up in good time, with a message that matches every pattern.
func (o *operator) failsSoon(patterns ...string) {
	o.t.Helper()
	began := time.Now()
	r := o.apply().exits(1).says(patterns...)
	if took := time.Since(began); took > 90*time.Second {
		r.fail("the run took %s", took)
	}
}

func hostKey(t *testing.T, h *rig.Host) ssh.PublicKey {
	t.Helper()
	key, _, _, _, err := ssh.ParseAuthorizedKey(h.ReadFile("/etc/ssh/ssh_host_ed25519_key.pub"))
	must(t, err)
	return key
}

func knownHost(name string, key ssh.PublicKey) string {
	return name + " " + string(ssh.MarshalAuthorizedKey(key))
}

// One host of three has each fault, and none of them may be changed.
func TestClusterWithoutAccess(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms := membersAcross(lab.Hosts)
	h := lab.Hosts[2]
	o := overSSH(t, lab, "ops")
	refused := func(t *testing.T, attribute string, patterns ...string) {
		t.Helper()
		o := o.in(t).configure(hostBlocks(lab.Hosts[:2]), hostBlock(h, attribute), ms.cluster())
		o.leavesAlone(func() { o.failsSoon(append(patterns, h.Name+"|"+h.Address)...) })
	}
	_, stranger, err := ed25519.GenerateKey(nil)
	must(t, err)

	step(t, "an unknown host key", func(t *testing.T) {
		path := o.sshFile("unknown")
		o.put(path, nil)
		refused(t, set("known_hosts_file", path), regexp.QuoteMeta(ssh.FingerprintSHA256(hostKey(t, h))), "accept it with `echo ")
	})

	step(t, "a changed host key", func(t *testing.T) {
		key, err := ssh.NewPublicKey(stranger.Public())
		must(t, err)
		path := o.sshFile("changed")
		o.put(path, []byte(knownHost(h.Address, key)))
		refused(t, set("known_hosts_file", path), "changed|differ|match")
	})

	step(t, "a wrong key", func(t *testing.T) {
		private, err := ssh.MarshalPrivateKey(stranger, "")
		must(t, err)
		path := o.sshFile("stranger")
		must(t, os.WriteFile(path, pem.EncodeToMemory(private), 0o600))
		// This operator's ~/.ssh/config does not offer the right key as well.
		o := overSSH(t, lab, "ops")
		o.put(o.sshFile("config"), []byte("User ops\n"))
		right := set("identity_file", lab.KeyFile)
		o.configure(hostBlock(lab.Hosts[0], right), hostBlock(lab.Hosts[1], right), hostBlock(h, set("identity_file", path)), ms.cluster())
		o.leavesAlone(func() { o.failsSoon(h.Name+"|"+h.Address, "ops", "key") })
	})

	step(t, "sudo wants a password", func(t *testing.T) {
		refused(t, set("user", "guest"), "sudo", "password")
	})

	step(t, "a silent host", func(t *testing.T) {
		h.Silence()
		defer h.Unsilence()
		refused(t, "", "timeout|timed out|answer|unreachable")
	})

	step(t, "a port is taken", func(t *testing.T) {
		listener, err := h.Listen("tcp", h.Address+":2380")
		must(t, err)
		defer listener.Close()
		refused(t, "", "2380")
	})

	// Hosts share this machine's clock, so it is their date command that is set wrong.
	setClock := func(offset string) {
		h.WriteFile("/usr/local/sbin/date", []byte("#!/bin/sh\nexec /bin/date -d '"+offset+"' \"$@\"\n"), 0o755)
	}
	step(t, "a clock that would reject the certificates", func(t *testing.T) {
		for _, offset := range []string{"-2 days", "+30 years"} {
			setClock(offset)
			refused(t, "", string(advice.Words("so it would not accept a certificate issued now: set the one that is wrong")))
		}
	})

	setClock("-2 minutes")
	o.configure(hostBlocks(lab.Hosts), ms.cluster()).apply().changed(mainCluster)
	ms.identity(t)
	o.converged()
}

// cuttingRelay passes port 2222 of a host to its sshd. While cut is set, a connection ends after 4 MiB from the client.
func cuttingRelay(t *testing.T, h *rig.Host, cut *atomic.Bool) {
	t.Helper()
	listener, err := h.Listen("tcp", h.Address+":2222")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := h.Dial(t.Context(), "tcp", "127.0.0.1:22")
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(client, server) }()
		var sent io.Reader = client
		if cut.Load() {
			sent = io.LimitReader(client, 4<<20)
		}
		_, _ = io.Copy(server, sent)
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client)
		}
	}()
}

func TestBootstrapAfterAFault(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms := membersAcross(lab.Hosts)
	h := lab.Hosts[2]
	named := h.Name + "|" + h.Address
	o := overSSH(t, lab, "ops")
	converges := func(o *operator) {
		o.t.Helper()
		o.apply().changed(mainCluster)
		equal(o.t, "members", len(ms.identity(o.t).MemberIDs), 3)
		ms.cannotBootstrapAgain(o.t)
		o.converged()
	}

	step(t, "a cut in mid-upload", func(t *testing.T) {
		var cut atomic.Bool
		cut.Store(true)
		cuttingRelay(t, h, &cut)
		known := o.sshFile("relay")
		o.put(known, []byte(knownHost("["+h.Address+"]:2222", hostKey(t, h))))
		o := o.in(t).configure(hostBlocks(lab.Hosts[:2]), hostBlock(h, "port = 2222", set("known_hosts_file", known)), ms.cluster())
		o.failsSoon(named, "connection")
		equal(t, "half a binary", h.Sh("find /opt/etcdform/etcd/[0-9]*/etcd /usr/local/bin/etcd 2>/dev/null || true"), "")
		cut.Store(false)
		converges(o)
		equal(t, "remains of the upload", h.Sh("find /opt/etcdform -type f -size +1M -size -5M"), "")
	})

	step(t, "a full disk", func(t *testing.T) {
		o := o.in(t).configure(hostBlocks(lab.Hosts), ms.cluster())
		startOver(o, lab)
		h.Sh("mkdir -p /opt/etcdform; mount -t tmpfs -o size=1m,mode=755 tmpfs /opt/etcdform")
		o.failsSoon(named, "space|full", "/opt")
		h.Sh("mount -o remount,size=2g /opt/etcdform")
		converges(o)
	})

	step(t, "a blocked peer port", func(t *testing.T) {
		o := o.in(t).configure(hostBlocks(lab.Hosts), ms.cluster("service_timeout = 15"))
		startOver(o, lab)
		// etcd gets by with connections in one direction only.
		unblock := firewall(h, "tcp dport 2380 drop", "tcp dport 2380 drop")
		either := fmt.Sprintf("(%s|%s)", ms[0].name, ms[1].name)
		o.failsSoon(ms[2].name+".*"+either+"|"+either+".*"+ms[2].name, "2380")
		unblock()
		converges(o.configure(hostBlocks(lab.Hosts), ms.cluster()))
	})
}

func TestBootstrapKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms := membersAcross(lab.Hosts)
	o := overSSH(t, lab, "ops").configure(hostBlocks(lab.Hosts), ms.cluster())
	killedAtSteps(t, o, func(t *testing.T) { startOver(o.in(t), lab) }, func(t *testing.T) {
		// A member that has begun to serve has done so under these.
		inUse := map[string]string{}
		for _, m := range ms {
			if _, err := m.host.Try("test -d " + m.dataDir() + "/member"); err == nil {
				inUse[m.name] = string(m.host.ReadFile(m.file("pki/ca.crt"))) + string(m.host.ReadFile(m.file("pki/peer-ca.crt")))
			}
		}
		o := o.in(t)
		o.apply().exits(0)
		created := ms.identity(t)
		equal(t, "members", len(created.MemberIDs), 3)
		for name, authorities := range inUse {
			equal(t, "CAs of "+name, created.CA+created.PeerCA, authorities)
		}
		ms.cannotBootstrapAgain(t)
		o.converged()
	})
}

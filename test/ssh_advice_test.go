package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// An sshAdvice is an operator with a member on one host.
type sshAdvice struct {
	*operator
	lab    *rig.Lab
	host   *rig.Host
	member members
}

// reach configures the host block with these attributes.
func (s sshAdvice) reach(attributes ...string) *operator {
	return s.configure(hostBlock(s.host, attributes...), s.member.services(on(s.host)))
}

// sshConfig puts text at the top of ~/.ssh/config.
func (s sshAdvice) sshConfig(text string) {
	s.put(s.sshFile("config"), []byte(text+"\nHost *\n  User ops\n  IdentityFile "+s.lab.KeyFile+"\n"))
}

// plainSSH is a command line that needs no configuration, since the ssh program does not go by HOME.
func (s sshAdvice) plainSSH(user, address, options string) string {
	return fmt.Sprintf("ssh -F /dev/null -i %s -o UserKnownHostsFile=%s %s %s@%s", s.lab.KeyFile, s.lab.KnownHostsFile, options, user, address)
}

func (s sshAdvice) fails(words advice.Words, attributes ...string) *result {
	s.t.Helper()
	return s.reach(attributes...).apply().exits(1).advises(words)
}

// works checks that an apply writes a key, and that the earlier data is there.
func (s sshAdvice) works(attributes ...string) {
	s.t.Helper()
	key := s.member.key("/step", on(s.host), set("value", fmt.Sprint(s.t.Name(), attributes)))
	s.configure(hostBlock(s.host, attributes...), s.member.services(on(s.host)), key).apply().changed(`etcd_key["/step"]`)
	s.member.serve(s.t, "/kept", "yes")
}

// paste runs the command that the pattern finds in a message, as the operator would.
func (s sshAdvice) paste(r *result, pattern string) {
	s.t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(r.text())
	if found == nil {
		r.fail("want a command that matches %q", pattern)
	}
	s.shell(found[1])
}

func (s sshAdvice) shell(script string) {
	s.t.Helper()
	cmd := s.command("sh", "-ec", script)
	cmd.Env = append(cmd.Env, s.env...)
	succeeds(s.t, cmd)
}

// startAgent gives the operator an empty SSH agent.
func (s sshAdvice) startAgent() {
	socket := s.sshFile("agent")
	agent := exec.Command("ssh-agent", "-D", "-a", socket)
	must(s.t, agent.Start())
	s.t.Cleanup(func() {
		must(s.t, agent.Process.Signal(os.Interrupt))
		_ = agent.Wait() // it reports the signal
	})
	rig.Eventually(s.t, patience, "the agent's socket", func() error { _, err := os.Stat(socket); return err })
	s.env = []string{"SSH_AUTH_SOCK=" + socket}
}

func TestSSHAdvice(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h := lab.Hosts[0]
	first := sshAdvice{overSSH(t, lab, "ops"), lab, h, membersOn(h, 1)}
	first.reach().apply().changed()
	put(t, first.member.client(t), "/kept", "yes")
	pid := first.member[0].pid()

	for _, c := range []struct {
		name   string
		follow func(*testing.T, sshAdvice)
	}{
		{"the way there", followRouteAdvice},
		{"as ssh does", followSSHConfiguration},
		{"host keys", followHostKeyAdvice},
		{"login keys", followLoginAdvice},
		{"sudo", followSudoAdvice},
		{"programs", followProgramAdvice},
	} {
		step(t, c.name, func(t *testing.T) { c.follow(t, first) })
	}
	equal(t, "the member's process", first.member[0].pid(), pid)
}

// try runs one case, from a working ~/.ssh/config.
func (s sshAdvice) try(t *testing.T, name string, follow func(sshAdvice)) {
	t.Helper()
	step(t, name, func(t *testing.T) {
		s.operator = s.in(t)
		s.sshConfig("")
		follow(s)
	})
}

func followRouteAdvice(t *testing.T, s sshAdvice) {
	// The host is its own jump host.
	gate := "Host gate\n  HostName " + s.host.Address + "\n"
	const match = "Match of-a-newer-ssh yes\n  Port 22"
	through := func(user string) string {
		return "Host 10.*\n  ProxyCommand " + s.plainSSH(user, s.host.Address, "-W %h:%p")
	}
	for _, c := range []struct {
		name                       string
		words                      advice.Words
		config, mendedConfig       string
		attribute, mendedAttribute string
	}{
		{name: "port", words: advice.Words("check the address and port, and that sshd runs"), attribute: "port = 2222", mendedAttribute: "port = 22"},
		{
			name: "form of jump", words: advice.Words("write [user@]host[:port]"),
			attribute: set("jump", s.host.Address+":guest"), mendedAttribute: set("jump", "guest@"+s.host.Address+":22"),
		},
		{
			name: "circle", words: advice.Words("the jump hosts lead in a circle"),
			config: "Host *\n  ProxyJump gate\n" + gate, mendedConfig: "Host gate\n  ProxyJump none\nHost *\n  ProxyJump gate\n" + gate,
		},
		{
			name: "ProxyCommand", words: advice.Words("The command runs without a terminal"),
			config: through("stranger"), mendedConfig: through("guest"),
		},
		{
			name: "Match", words: advice.Words("is set in a Match block that etcdform cannot evaluate"),
			config: match, mendedConfig: "Host " + s.host.Address + "\n  Port 22\n" + match,
		},
	} {
		s.try(t, c.name, func(s sshAdvice) {
			s.sshConfig(c.config)
			s.fails(c.words, c.attribute)
			s.sshConfig(c.mendedConfig)
			s.works(c.mendedAttribute)
		})
	}
	s.try(t, "firewall", func(s sshAdvice) {
		open := firewall(s.host, "tcp dport 22 drop", "")
		s.sshConfig("ConnectTimeout 1")
		s.fails(advice.Words("that the machine is up and lets SSH in"))
		open()
		s.sshConfig("")
		s.works()
	})
}

func followSSHConfiguration(t *testing.T, s sshAdvice) {
	gate := "Host gate\n  HostName " + s.host.Address + "\n"
	s.try(t, "Match, and a jump host with a ProxyCommand", func(s sshAdvice) {
		s.sshConfig("Match exec false\n  Port 1\nMatch user git\n  Port 2\n" + gate + "  ProxyCommand " + s.plainSSH("guest", "%h", "-W %h:%p"))
		s.works(set("jump", "gate"))
	})
	s.try(t, "ProxyUseFdpass", func(s sshAdvice) {
		rig.Need(s.t, "python3")
		const pass = `import socket as s; c = s.create_connection(("%h", %p)); s.send_fds(s.socket(fileno=1), [b"0"], [c.fileno()])`
		s.sshConfig("ProxyUseFdpass yes\nProxyCommand python3 -c '" + pass + "'")
		s.works()
	})
	s.try(t, "a jump host that does not forward", func(s sshAdvice) {
		s.host.Sh("sed -i 's/^/restrict /' ~guest/.ssh/authorized_keys")
		jump := set("jump", "guest@"+s.host.Address)
		s.fails(advice.Words("or use a ProxyCommand that runs a program on the jump host"), jump)
		s.sshConfig("ProxyCommand " + s.plainSSH("guest", "%h", "") + ` 'exec 3<>/dev/tcp/%h/%p; cat <&3 & cat >&3; kill $!'`)
		s.works()
		s.host.Sh("sed -i 's/^restrict //' ~guest/.ssh/authorized_keys")
		s.works(jump)
	})
	s.try(t, "revoked and global keys", func(s sshAdvice) {
		s.put(s.sshFile("revoked"), s.host.ReadFile("/etc/ssh/ssh_host_ed25519_key.pub"))
		global := "UserKnownHostsFile /dev/null\nGlobalKnownHostsFile " + s.lab.KnownHostsFile + "\n"
		s.sshConfig(global + "RevokedHostKeys ~/.ssh/revoked")
		s.reach().plan().exits(1).says("it is revoked in")
		s.sshConfig(global + "MACs umac-128@openssh.com")
		s.reach().plan().exits(0).says("MACs allows none")
	})
}

func followHostKeyAdvice(t *testing.T, s sshAdvice) {
	file := filepath.Join(s.dir, "it's new", "known_hosts")
	known := set("known_hosts_file", file)
	accept := func(s sshAdvice) {
		s.paste(s.fails(advice.Words("If that is the machine's fingerprint, accept it with"), known), "accept it with `(.*?)`")
		s.works(known)
	}
	s.try(t, "unknown", func(s sshAdvice) {
		s.sshConfig("UserKnownHostsFile /dev/null")
		s.fails(advice.Words("set known_hosts_file to a file other than"))
		accept(s)
	})
	s.try(t, "changed", func(s sshAdvice) {
		another := readFile(s.t, s.lab.KeyFile+".pub")
		s.put(file, append([]byte(s.host.Address+" "), another...))
		s.paste(s.reach(known).apply().exits(1).advises(advice.Words("forget the old key")), "forget the old key with `(.*?)`")
		accept(s)
	})
}

func followLoginAdvice(t *testing.T, s sshAdvice) {
	refused := advice.Words("check user and identity_file, or add an authorized key to the agent")
	s.try(t, "user and identity_file", func(s sshAdvice) {
		s.put(s.sshFile("config"), nil)
		key := set("identity_file", s.lab.KeyFile)
		s.fails(refused, set("user", "stranger"), key)
		s.fails(refused, set("user", "ops"))
		s.works(set("user", "ops"), key)
	})
	s.try(t, "agent", func(s sshAdvice) {
		s.put(s.sshFile("config"), []byte("User ops"))
		s.startAgent()
		s.fails(refused)
		s.shell("ssh-add " + s.lab.KeyFile)
		s.works()
	})
	s.try(t, "passphrase", func(s sshAdvice) {
		key, askpass := s.sshFile("my key"), s.sshFile("askpass")
		s.put(s.sshFile("config"), []byte("User ops"))
		s.put(askpass, []byte("#!/bin/sh\necho passphrase\n"))
		s.startAgent()
		s.env = append(s.env, "SSH_ASKPASS="+askpass, "SSH_ASKPASS_REQUIRE=force")
		s.shell(fmt.Sprintf("chmod +x %s; install -m 600 %s '%s'; ssh-keygen -p -a 1 -N passphrase -f '%[3]s'", askpass, s.lab.KeyFile, key))
		s.paste(s.fails(advice.Words("is encrypted, and etcdform asks for no passphrase"), set("identity_file", key)), "`(ssh-add .*?)`")
		s.works(set("identity_file", key))
	})
}

func followSudoAdvice(t *testing.T, s sshAdvice) {
	root, guest := set("user", "root"), set("user", "guest")
	addToSudoers := func(r *result) {
		line := regexp.MustCompile("add `(.*?)` to the end of sudoers").FindStringSubmatch(r.text())[1]
		s.host.Sh("echo '" + line + "' >>/etc/sudoers")
	}
	s.try(t, "turned off", func(s sshAdvice) {
		s.configure(hostBlock(s.host, "sudo = false"), membersOn(s.host, 2)[1:].services(on(s.host))).apply().exits(1).says("log in as root, or use sudo")
		s.works("sudo = false", root)
		s.works("sudo = true")
	})
	s.try(t, "password", func(s sshAdvice) {
		r := s.fails(advice.Words("cannot use sudo without a password"), guest)
		s.works(root)
		s.fails(advice.Words("For a password from a file"), guest, set("sudo_password", "guest\n"))
		s.write("password", "guest\n")
		s.works(guest, `sudo_password = chomp(file("password"))`)
		s.host.Sh("echo guest:tamarind-7 | chpasswd")
		s.reach(guest, set("sudo_password", "mistaken-7")).apply("--verbose").exits(1).says("did not accept the password").hides("mistaken-7")
		s.reach(guest, set("sudo_password", "tamarind-7")).apply("--verbose").exits(0).hides("tamarind-7")
		s.shell("! grep -rs tamarind-7 " + s.dir + "/.etcdform")
		s.reach(root, set("sudo_password", "tamarind-7")).plan().says("sudo_password has no effect")
		addToSudoers(r)
		s.works(guest)
	})
	s.try(t, "terminal", func(s sshAdvice) {
		s.host.Sh("sed -i '1i Defaults requiretty' /etc/sudoers")
		s.works()
		s.host.Sh("mv /usr/bin/script /srv")
		r := s.fails(advice.Words("cannot use sudo without a terminal"))
		s.works(root)
		addToSudoers(r)
		s.works()
	})
	s.try(t, "not installed", func(s sshAdvice) {
		s.host.Sh("mv /usr/bin/sudo /srv")
		s.fails(advice.Words("sudo is not installed"))
		s.works(root)
		s.host.Sh("mv /srv/sudo /usr/bin")
		s.works()
	})
}

func followProgramAdvice(t *testing.T, s sshAdvice) {
	s.try(t, "coreutils", func(s sshAdvice) {
		s.host.Sh("mv /usr/bin/sha256sum /srv")
		s.fails(advice.Words("is missing: install coreutils")).says("sha256sum")
		s.host.Sh("mv /srv/sha256sum /usr/bin")
		s.works()
	})
	s.try(t, "printf", func(s sshAdvice) {
		s.host.WriteFile("/srv/no-printf", []byte("enable -n printf\n"), 0o644)
		s.host.WriteFile("/bin/sh", []byte("#!/bin/dash\nBASH_ENV=/srv/no-printf exec bash \"$@\"\n"), 0o755)
		s.fails(advice.Words("make it dash, bash or busybox"))
		s.host.Sh("ln -sf dash /bin/sh")
		s.works()
	})
	s.try(t, "login shell", func(s sshAdvice) {
		s.host.Sh("usermod --shell /usr/sbin/nologin ops")
		s.reach().apply().exits(1).says("give the user a working login shell")
		s.host.Sh("usermod --shell /bin/bash ops")
		s.works()
	})
}

package ssh

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// servers starts more sshd on a lab's first host. known_hosts lists that host without a port.
type servers struct {
	lab  *rig.Lab
	last int
}

// with returns the edit that leads to a new sshd with these options.
func (s *servers) with(options ...string) func(*Config) {
	s.last++
	port, command := 2200+s.last, "/usr/sbin/sshd"
	for _, option := range options {
		command += " -o " + sh.Quote(option)
	}
	s.lab.Hosts[0].Sh(fmt.Sprintf("%s -p %d -o PidFile=/run/%[2]d.pid; timeout 30 sh -c 'until [ -s /run/%[2]d.pid ]; do sleep 0.02; done'", command, port))
	return func(c *Config) { c.Port = port }
}

func TestLoginRefusals(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	machine, sshd := lab.Hosts[0], &servers{lab: lab}
	try := func(edits ...func(*Config)) error { return second(reach(t, lab, "ops", edits...).Facts(t.Context())) }
	working := advice.Words("and no ForceCommand in sshd_config or command= in authorized_keys")

	for _, c := range []struct {
		name, harm, cure string
		words            advice.Words
		shows            string
	}{
		{"expired account", "chage -E 1 ops", "journalctl -u ssh | grep expired; chage -E -1 ops", advice.Words("see sshd's log on the host"),
			"account has expired"},
		{"expired password", "chage -d 0 ops", "echo ops:new | chpasswd", advice.Words("log in with ssh and change it"), "no TTY"},
		{"nologin", "usermod -s /sbin/nologin ops", "usermod -s /bin/bash ops", advice.Words("give the user a working login shell"), "nologin"},
		{"false", "usermod -s /bin/false ops", "usermod -s /bin/bash ops", working, "status 1"},
		{
			"forced command", `sed -i 's/^/command="echo Please login as the user admin" /' ~ops/.ssh/authorized_keys`,
			`sed -i 's/.*" //' ~ops/.ssh/authorized_keys`, working, "as the user admin",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			machine.Sh(c.harm)
			err := try()
			wantAdvice(t, err, c.words)
			wantError(t, err, c.shows)
			machine.Sh(c.cure)
			must(t, try())
		})
	}
	t.Run("banner and methods", func(t *testing.T) {
		machine.Sh("echo Ask the help desk >/etc/banner")
		wantError(t, try(sshd.with("DenyUsers ops", "Banner /etc/banner")), "Ask the help desk", "publickey or password", "DenyUsers")
		wantError(t, try(sshd.with("PubkeyAuthentication no")), "accepts no keys, only password")
	})
	t.Run("no sessions", func(t *testing.T) {
		wantAdvice(t, try(sshd.with("MaxSessions 0")), advice.Words("set its MaxSessions to 1 or more"))
		must(t, try(sshd.with("MaxSessions 1")))
	})
	t.Run("algorithms", func(t *testing.T) {
		old := sshd.with("Ciphers aes128-cbc")
		err := try(old)
		wantAdvice(t, err, advice.Words("allow one of them on the other side"))
		wantError(t, err, "cipher", "sshd offers aes128-cbc")
		must(t, try(old, withConfig(t, "Ciphers +aes128-cbc")))
		wantError(t, try(withConfig(t, "PubkeyAcceptedAlgorithms -ssh-ed25519")), "PubkeyAcceptedAlgorithms rules out")
	})
	t.Run("too many keys", func(t *testing.T) {
		dir, config := t.TempDir(), ""
		for n := range 6 {
			must(t, second(output(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", fmt.Sprint(dir, "/", n))))
			config += fmt.Sprint("IdentityFile ", dir, "/", n, "\n")
		}
		many := withConfig(t, config+"IdentityFile "+lab.KeyFile)
		wantAdvice(t, try(many, func(c *Config) { c.IdentityFile = "" }), advice.Words("name the right key in identity_file"))
		must(t, try(many))
	})
	t.Run("host certificate", func(t *testing.T) {
		authority := machine.Sh(`cd /etc/ssh; ssh-keygen -q -t ed25519 -N '' -f ca; ssh-keygen -q -s ca -h -I h1 -n ` + machine.Address +
			` ssh_host_ecdsa_key.pub; cat ca.pub`)
		must(t, try(sshd.with("HostCertificate /etc/ssh/ssh_host_ecdsa_key-cert.pub"), func(c *Config) { c.KnownHostsFile = "" },
			withFiles(t, map[string]string{".ssh/known_hosts": "@cert-authority * " + authority})))
	})
	t.Run("second factor", func(t *testing.T) {
		strict := sshd.with("KbdInteractiveAuthentication yes", "AuthenticationMethods publickey,keyboard-interactive")
		err := try(strict)
		wantAdvice(t, err, advice.Words("and run `ssh -fNM HOST` first"))
		wantError(t, err, "second factor", "Password:")

		// A socket's name is too short for t.TempDir.
		dir, err := os.MkdirTemp("", "ssh")
		must(t, err)
		defer os.RemoveAll(dir)
		must(t, os.WriteFile(dir+"/askpass", []byte("#!/bin/sh\necho new\n"), 0o700))
		master := lab.Command("ssh", "-F", "/dev/null", "-NM", "-S", dir+"/%C", "-i", lab.KeyFile, "-o", "UserKnownHostsFile="+lab.KnownHostsFile,
			"-p", fmt.Sprint(2200+sshd.last), "ops@"+machine.Address)
		master.Env = []string{"SSH_ASKPASS=" + dir + "/askpass", "SSH_ASKPASS_REQUIRE=force"}
		must(t, master.Start())
		defer func() { _, _ = master.Process.Kill(), master.Wait() }()
		shared := withConfig(t, "ControlPath "+dir+"/%C")
		rig.Eventually(t, time.Minute, "a login through the master", func() error { return try(strict, shared) })
		h := reach(t, lab, "ops", strict, shared)
		must(t, h.WriteFile(t.Context(), "/srv/large", bytes.NewReader(make([]byte, 1<<20)), host.Access{Mode: 0o600}))
		c, err := h.connect(t.Context())
		must(t, err)
		h.ping(c)
		must(t, echoes(t.Context(), h, "tcp", echoServer(t, machine, "tcp", "127.0.0.1:0")))
		must(t, c.ended())

		// PAM has no question.
		machine.Sh("sed -i '1i auth sufficient pam_permit.so' /etc/pam.d/sshd")
		must(t, try(strict))
	})
}

// echoServer returns its address. It sends back 200 kB, and hangs up.
func echoServer(t *testing.T, machine *rig.Host, network, address string) string {
	listener, err := machine.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.CopyN(struct{ io.Writer }{conn}, conn, echoed)
			}()
		}
	}()
	return listener.Addr().String()
}

const echoed = 200_000

func echoes(ctx context.Context, h *Host, network, address string) error {
	conn, err := h.Dial(ctx, network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	sent := make([]byte, echoed)
	rand.Read(sent)
	// One byte must get through by itself.
	first := make([]byte, 1)
	if _, err := conn.Write(sent[:1]); err != nil {
		return err
	} else if _, err := io.ReadFull(conn, first); err != nil {
		return err
	}
	go func() { _, _ = conn.Write(sent[1:]) }()
	if rest, err := io.ReadAll(conn); err != nil || !bytes.Equal(append(first, rest...), sent) {
		return errors.Join(err, fmt.Errorf("%d bytes came back, or other ones", len(rest)+1))
	}
	return nil
}

func TestStrictServers(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	machine, sshd, ctx := lab.Hosts[0], &servers{lab: lab}, t.Context()
	machine.Sh("usermod -s /bin/dash ops")
	tcp, tcp6 := echoServer(t, machine, "tcp", "127.0.0.1:0"), echoServer(t, machine, "tcp", "[::1]:0")
	const socket = "/srv/echo:1"
	root, err := os.Open(machine.Root + "/srv") // the whole path is too long for a socket
	must(t, err)
	defer root.Close()
	echoServer(t, machine, "unix", fmt.Sprintf("/proc/self/fd/%d/echo:1", root.Fd()))
	machine.Sh("chmod 666 " + socket)

	for _, options := range [][]string{
		{"DisableForwarding yes", "MaxSessions 1"}, {"AllowTcpForwarding no", "MaxSessions 2"}, {"MaxSessions 2"},
		{"PermitOpen 127.0.0.1:9"}, {"AllowStreamLocalForwarding no"},
	} {
		t.Run(strings.Join(options, ", "), func(t *testing.T) {
			h := reach(t, lab, "ops", sshd.with(options...))
			lock, err := h.Lock(ctx, "me")
			must(t, err)
			defer lock.Release()
			bus, err := h.SystemBus(ctx)
			must(t, err)
			defer bus.Close()
			var g errgroup.Group
			for range 3 {
				g.Go(func() error { return echoes(ctx, h, "tcp", tcp) })
			}
			g.Go(func() error { return echoes(ctx, h, "unix", socket) })
			g.Go(func() error {
				return h.WriteFile(ctx, "/srv/large", bytes.NewReader(make([]byte, 1<<20)), host.Access{Mode: 0o600})
			})
			must(t, g.Wait())
		})
	}

	machine.Sh("sed -i 's/^/restrict /' ~ops/.ssh/authorized_keys")
	h := reach(t, lab, "ops")
	carries := func(name string, unix bool) {
		t.Run(name, func(t *testing.T) {
			must(t, echoes(ctx, h, "tcp", tcp))
			must(t, echoes(ctx, h, "tcp", tcp6))
			if unix {
				must(t, echoes(ctx, h, "unix", socket))
			}
			if _, err := h.Dial(ctx, "tcp", "127.0.0.1:1"); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("Dial to a closed port = %v", err)
			}
			must(t, host.CheckDial(ctx, h, "tcp", "127.0.0.1:1"))
			idle, err := h.Dial(ctx, "tcp", tcp)
			must(t, err)
			must(t, idle.Close())
			rig.Eventually(t, 20*time.Second, "the commands end", func() error {
				if left, _ := machine.Try("/usr/bin/pgrep -lu ops | grep -v -e sshd -e sudo -e systemd -e sd-pam"); left != "" {
					return errors.New(left)
				}
				return nil
			})
		})
	}
	carries("perl", true)
	machine.Sh("mkdir -m 700 /root/bin; mv /usr/bin/perl /root/bin")
	carries("python3", true)
	machine.Sh("mv /usr/bin/python3 /root/bin")
	carries("bash", false)
	machine.UseUtilities(rig.Uutils)
	carries("bash with uutils", false)
	// The rig needs bash, so it is hidden from the user alone.
	machine.Sh("mv /usr/bin/bash /root/bin; ln -s /root/bin/bash /usr/bin")
	if err := host.CheckDial(ctx, h, "tcp", tcp); !errors.Is(err, host.ErrDialForbidden) {
		t.Errorf("with no program, CheckDial = %v", err)
	}
	machine.UseUtilities(rig.Busybox)
	carries("busybox", false)
}

func TestSudo(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	machine, ctx := lab.Hosts[0], t.Context()
	const secret = `pass 'word' "$x" \ é`
	machine.Sh("echo " + sh.Quote("guest:"+secret) + ` | chpasswd
		printf '%s\n' 'auth required pam_faillock.so preauth' 'auth sufficient pam_unix.so' 'auth [default=die] pam_faillock.so authfail' \
			'@include common-account' '@include common-session-noninteractive' >/etc/pam.d/sudo`)
	password := func(text string) func(*Config) { return func(c *Config) { c.SudoPassword = text } }
	works := func(t *testing.T, h *Host) {
		t.Helper()
		defer h.Close()
		awaitLock(t, h, 20*time.Second)
		content := bytes.Repeat([]byte("\r\n\x00\x03\x04\xff"), 50_000)
		must(t, h.WriteFile(ctx, "/root/large", bytes.NewReader(content), host.Access{Mode: 0o600}))
		if got, err := h.Run(ctx, "cat", "/root/large"); err != nil || !bytes.Equal(got, content) {
			t.Errorf("read %d bytes of %d: %v", len(got), len(content), err)
		}
	}

	t.Run("password", func(t *testing.T) { works(t, reach(t, lab, "guest", password(secret))) })
	t.Run("sudo does not ask", func(t *testing.T) {
		works(t, reach(t, lab, "ops", password("touch /srv/fed")))
		machine.Sh("test ! -e /srv/fed")
	})
	t.Run("a forced command repeats the prompt", func(t *testing.T) {
		forced := (&servers{lab: lab}).with(`ForceCommand echo "$SSH_ORIGINAL_COMMAND" >&2; timeout 1 cat >/tmp/heard`)
		wantError(t, second(reach(t, lab, "guest", password(secret), forced).Facts(ctx)), "ForceCommand")
		machine.Sh("test -e /tmp/heard && test ! -s /tmp/heard")
	})
	t.Run("wrong password", func(t *testing.T) {
		limits := NewLimits()
		var hosts []*Host
		var g errgroup.Group
		for range 4 {
			h := reach(t, lab, "guest", password("mistaken"), func(c *Config) { c.Limits = limits })
			hosts = append(hosts, h)
			g.Go(func() error { return second(h.Facts(ctx)) })
		}
		wantError(t, g.Wait(), "sudo_password")
		var all error
		for _, h := range hosts {
			all = errors.Join(all, second(h.SystemBus(ctx)))
			if final, err := h.LoginFailure(); !final || err == nil {
				t.Errorf("LoginFailure = %t, %v", final, err)
			}
			h.Close()
		}
		wantAdvice(t, all, advice.Words("correct sudo_password"))
		rig.Eventually(t, 20*time.Second, "sudo ends", func() error { return second(machine.Try("! pgrep -x sudo")) })
		if failures := machine.Sh("faillock --user guest | grep -c ' V$'"); failures != "1" {
			t.Errorf("the account has %s failures", failures)
		}
		works(t, reach(t, lab, "guest", password(secret)))
	})
	t.Run("not allowed", func(t *testing.T) {
		machine.Sh("rm /etc/sudoers.d/guest")
		wantAdvice(t, second(reach(t, lab, "guest", password(secret)).Facts(ctx)), advice.Words("run /bin/sh as root"))
		machine.Sh("echo 'guest ALL=(ALL) ALL' >>/etc/sudoers")
		works(t, reach(t, lab, "guest", password(secret)))
	})
	t.Run("requiretty", func(t *testing.T) {
		machine.Sh("sed -i '1i Defaults requiretty' /etc/sudoers")
		works(t, reach(t, lab, "ops"))
		works(t, reach(t, lab, "guest", password(secret)))
		wantError(t, second(reach(t, lab, "guest").Facts(ctx)), "without a password")
		machine.Sh("sed -i '1i Defaults log_output' /etc/sudoers")
		works(t, reach(t, lab, "ops"))
	})
	machine.Sh("! journalctl --all | grep -e 'pass .word' -e mistaken")
}

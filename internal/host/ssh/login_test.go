package ssh

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestLogin(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 2)
	machine, dir := lab.Hosts[0], t.TempDir()
	file := func(name string, content []byte) string {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	try := func(user string, edits ...func(*Config)) error {
		return second(reach(t, lab, user, edits...).Stat(t.Context(), "/"))
	}
	identity := func(path string) func(*Config) { return func(c *Config) { c.IdentityFile = path } }
	knownHosts := func(path string) func(*Config) { return func(c *Config) { c.KnownHostsFile = path } }
	_, key, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(key)
	block, _ := ssh.MarshalPrivateKey(key, "")
	stranger := file("stranger", pem.EncodeToMemory(block))

	t.Run("wrong key", func(t *testing.T) {
		wantError(t, try("root", identity(stranger)), "host.a", "refused "+stranger, "identity_file")
		wantError(t, try("root", identity(dir+"/absent")), "no key to offer", "absent")
	})
	t.Run("encrypted key and agent", func(t *testing.T) {
		text, _ := os.ReadFile(lab.KeyFile)
		authorized, err := ssh.ParseRawPrivateKey(text)
		must(t, err)
		block, err := ssh.MarshalPrivateKeyWithPassphrase(authorized, "", []byte("secret"))
		must(t, err)
		encrypted := identity(file("encrypted", pem.EncodeToMemory(block)))
		wantError(t, try("root", encrypted), "is encrypted", "ssh-add")

		keys := agent.NewKeyring()
		must(t, keys.Add(agent.AddedKey{PrivateKey: authorized}))
		listener, err := net.Listen("unix", dir+"/agent")
		must(t, err)
		defer listener.Close()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go func() { _ = agent.ServeAgent(keys, conn) }()
			}
		}()
		withAgent := func(c *Config) { c.Getenv = variables(map[string]string{"SSH_AUTH_SOCK": dir + "/agent"}) }
		must(t, try("root", encrypted, withAgent))
		must(t, try("root", identity(""), withAgent))
	})
	t.Run("certificate", func(t *testing.T) {
		certificate := &ssh.Certificate{Key: signer.PublicKey(), CertType: ssh.UserCert, ValidPrincipals: []string{"root"}, ValidBefore: ssh.CertTimeInfinity}
		must(t, certificate.SignCert(rand.Reader, signer))
		file("stranger-cert.pub", ssh.MarshalAuthorizedKey(certificate))
		machine.Sh("printf %s " + sh.Quote("\ncert-authority "+string(ssh.MarshalAuthorizedKey(signer.PublicKey()))) + " >>/root/.ssh/authorized_keys")
		must(t, try("root", identity(stranger)))
	})
	t.Run("unknown host key", func(t *testing.T) {
		fresh := knownHosts(dir + "/new/known_hosts")
		err := try("root", fresh)
		wantError(t, err, "host.a", "not known", "SHA256:")
		command := strings.Split(err.Error(), "`")[1]
		must(t, exec.Command("sh", "-c", command).Run())
		must(t, try("root", fresh))
	})
	t.Run("changed host key", func(t *testing.T) {
		line := knownhosts.Line([]string{machine.Address}, signer.PublicKey())
		wantError(t, try("root", knownHosts(file("changed", []byte(line)))), "has changed", "changed:1", "ssh-keygen -R")
	})
	t.Run("host key of another type", func(t *testing.T) {
		line := machine.Address + " " + machine.Sh("cat /etc/ssh/ssh_host_ecdsa_key.pub")
		must(t, try("root", knownHosts(file("ecdsa", []byte(line)))))
	})
	t.Run("jump", func(t *testing.T) {
		must(t, try("ops", func(c *Config) { c.Jump = "guest@" + lab.Hosts[1].Address }))
		wantError(t, try("ops", func(c *Config) { c.Jump = "guest@" + lab.Hosts[1].Address + ":1" }), "host.a: jump host", "refused")
	})
	t.Run("sudo", func(t *testing.T) {
		wantError(t, try("guest"), "host.a", "sudo_password", "NOPASSWD")
		machine.Sh("rm /usr/bin/sudo")
		wantError(t, try("ops"), "host.a", "sudo is not installed")
	})
}

// sshd drops connections at random while more than ten are logging in, as those of a large run would to a jump host.
func TestManyLoginsToOneServer(t *testing.T) {
	t.Parallel()
	lab, limits := rig.NewLab(t, 1), NewLimits()
	var logins errgroup.Group
	for range 40 {
		h := reach(t, lab, "root", func(c *Config) { c.Limits = limits })
		logins.Go(func() error { return second(h.connect(t.Context())) })
	}
	must(t, logins.Wait())
}

func TestLoginToABusyServer(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	machine := lab.Hosts[0]
	machine.Sh("echo 'MaxStartups 1' >/etc/ssh/sshd_config.d/busy.conf && systemctl restart ssh")
	var other net.Conn
	rig.Eventually(t, time.Minute, "another client to take sshd's only place", func() (err error) {
		if other, err = lab.Dial(t.Context(), "tcp", machine.Address+":22"); err != nil {
			return err
		}
		must(t, other.SetDeadline(time.Now().Add(time.Minute)))
		if line, err := bufio.NewReader(other).ReadString('\n'); !strings.HasPrefix(line, "SSH-") {
			_ = other.Close()
			return fmt.Errorf("sshd said %q: %w", line, err)
		}
		return nil
	})
	defer other.Close()
	wantAdvice(t, second(reach(t, lab, "root").connect(t.Context())), advice.Words("its log for MaxStartups or a ban"))
	rig.Eventually(t, time.Minute, "sshd's log to give the cause", func() error { return second(machine.Try("journalctl -u ssh | grep MaxStartups")) })

	tries := 0
	must(t, second(reach(t, lab, "root", func(c *Config) {
		c.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if tries++; tries == 2 {
				_ = other.Close()
			}
			return lab.Dial(ctx, network, address)
		}
	}).connect(t.Context())))
	if tries < 2 {
		t.Errorf("logged in after %d tries, while sshd had no place", tries)
	}
}

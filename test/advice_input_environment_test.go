package test

import (
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// withEnvironment returns the same operator, with these variables changed.
func (o *operator) withEnvironment(variables ...string) *operator {
	changed := *o
	changed.env = variables
	return &changed
}

func TestAdviceOnAMissingHome(t *testing.T) {
	t.Parallel()
	o := onThisMachine(t).configure(freeMembers(t, 1).services())
	own, command := filepath.Join(filepath.Dir(o.dir), "own"), o.command
	must(t, os.Mkdir(own, 0o755))
	// Root has the system's directories, and needs no home.
	if os.Geteuid() == 0 {
		const nobody = 65534
		must(t, os.Chown(own, nobody, nobody))
		o.command = func(name string, args ...string) *exec.Cmd {
			cmd := command(name, args...)
			cmd.Dir, cmd.SysProcAttr = own, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
			return cmd
		}
	}
	homeless := func(variables ...string) *operator {
		user := o.withEnvironment(append([]string{"HOME=", "XDG_CACHE_HOME=" + own}, variables...)...)
		user.root = ""
		return user
	}
	homeless().plan().exits(1).advises(advice.Words("set HOME or XDG_DATA_HOME, or give --root DIR"))
	homeless("HOME=" + own).plan().changed().says(own + "/.local/share/etcdform/")
	homeless("XDG_DATA_HOME=" + own).plan().changed().says(own + "/etcdform/")
	homeless().plan("--root", own+"/root").changed().says(own + "/root/")
}

func TestAdviceOnTheCacheAndAPrivateCA(t *testing.T) {
	t.Parallel()
	archive, sum := rig.Archive(t, rig.V36)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, archive) }))
	server.Config.ErrorLog = slog.NewLogLogger(slog.NewTextHandler(t.Output(), nil), slog.LevelError)
	server.StartTLS()
	defer server.Close()
	o, temporary := onThisMachine(t), t.TempDir()
	o.configure(block("etcd_installation", "default", set("source", server.URL+"/etcd.tar.gz"), set("checksum", sum)))
	o.write("ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	trust, cache := "SSL_CERT_FILE="+filepath.Join(o.dir, "ca.crt"), "XDG_CACHE_HOME="+t.TempDir()

	shared := filepath.Join(temporary, fmt.Sprint("etcdform-cache-", os.Geteuid()))
	must(t, os.Mkdir(shared, 0o700))
	must(t, os.Chmod(shared, 0o777))
	for words, dir := range map[advice.Words]string{
		advice.Words("set XDG_CACHE_HOME to a directory for downloads"): temporary + "/missing",
		advice.Words("set XDG_CACHE_HOME to one for downloads"):         temporary,
	} {
		o.withEnvironment("HOME=", "TMPDIR="+dir, "XDG_CACHE_HOME=").run("validate").exits(1).advises(words)
		o.withEnvironment("HOME=", "TMPDIR="+dir, cache).run("validate").exits(0)
	}

	o.withEnvironment("XDG_CACHE_HOME=" + filepath.Join(o.dir, "main.hcl")).apply().exits(1).advises(advice.Words("Options.CacheDir) to a writable directory"))
	o.withEnvironment(cache).apply().exits(1).advises(advice.Words("for a private CA, set SSL_CERT_FILE"))
	o.withEnvironment(cache, trust).apply().changed("etcd_installation.default")
}

package bench

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

// A backupArena is a cluster with TLS, and an S3 server on the operator's machine.
type backupArena struct {
	*arena
	s3     *rig.S3
	client *clientv3.Client
	random *rand.ChaCha8
	keys   int
}

func newBackupArena(b *testing.B) *backupArena {
	a := &backupArena{arena: newArena(b, 3), random: rand.NewChaCha8([32]byte{})}
	a.s3 = a.StartS3(b)
	identity, err := age.GenerateX25519Identity()
	must(b, err)
	must(b, os.WriteFile(a.file("backup.key"), []byte(identity.String()), 0o600))
	// A snapshot of 1 GB beside three members on two cores would otherwise cause elections.
	files := strings.Replace(a.hcl(cluster{version: rig.V36, tls: true}), "tls {", "election_timeout = 5000\n  tls {", 1)
	a.etcdform(new(series), files+fmt.Sprintf(`
etcd_certificate "root" {
  cluster   = etcd_cluster.c0
  directory = "client"
}
etcd_backup_store "s3" {
  cluster    = etcd_cluster.c0
  url        = "s3://%s"
  endpoint   = %q
  ca_file    = %q
  access_key = %q
  secret_key = %q
  recipients = [%q]
  keep { hourly = 1 }
}
`, rig.S3Bucket, a.s3.URL, a.s3.CAFile, a.s3.AccessKey, a.s3.SecretKey, identity.Recipient()), changed)
	login, err := transport.TLSInfo{TrustedCAFile: a.file("client/ca.crt"), CertFile: a.file("client/client.crt"), KeyFile: a.file("client/client.key")}.ClientConfig()
	must(b, err)
	a.client = a.EtcdClient(b, login, a.endpoint())
	return a
}

func (a *backupArena) file(name string) string { return filepath.Join(a.home, name) }
func (a *backupArena) endpoint() string        { return "https://" + a.Hosts[0].Address + ":2379" }

// fill adds keys until the database has a size. A value is half random hexadecimal digits, and half repeated text.
func (a *backupArena) fill(size int64, valueSize int) {
	ctx, cancel := context.WithTimeout(a.b.Context(), 30*time.Minute)
	defer cancel()
	noise, text := make([]byte, valueSize/4), strings.Repeat(`{"kind":"Pod"}`, valueSize)[:valueSize/2]
	for {
		status, err := a.client.Status(ctx, a.endpoint())
		if must(a.b, err); status.DbSize >= size {
			return
		}
		var puts []clientv3.Op
		for range min(128, (1<<20)/valueSize) {
			_, _ = a.random.Read(noise) // never fails
			a.keys++
			puts = append(puts, clientv3.OpPut(fmt.Sprintf("/registry/pods/default/web-%09d", a.keys), hex.EncodeToString(noise)+text))
		}
		_, err = a.client.Txn(ctx).Then(puts...).Commit()
		must(a.b, err)
	}
}

// byHand is what an operator's script would do. It proves nothing, encrypts nothing, and needs no SSH.
func (a *backupArena) byHand(s *series) {
	const script = `"$ETCDCTL" --endpoints "$ENDPOINT" --cacert client/ca.crt --cert client/client.crt --key client/client.key snapshot save etcd.db
		zstd -q etcd.db
		curl -sSf --cacert "$CA" --aws-sigv4 aws:amz:us-east-1:s3 --user "$LOGIN" -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -T etcd.db.zst "$OBJECT"
		rm etcd.db etcd.db.zst`
	cmd := a.command("sh", "-ec", script)
	cmd.Dir, cmd.Env = a.home, append(cmd.Env, "ETCDCTL="+filepath.Join(rig.Etcd(a.b, rig.V36), "etcdctl"), "ENDPOINT="+a.endpoint(),
		"CA="+a.s3.CAFile, "LOGIN="+a.s3.AccessKey+":"+a.s3.SecretKey, "OBJECT="+a.s3.URL+"/"+rig.S3Bucket+"/by-hand")
	s.timed(func() { run(a.b, cmd) })
}

// snapshot runs a snapshot command, and adds the peak of its anonymous memory, with that of its scratch etcd.
func (a *backupArena) snapshot(s, peak *series, args ...string) {
	cmd := a.command(rig.Etcdform(a.b), slices.Concat([]string{"snapshot"}, args, []string{a.home})...)
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	var most float64
	s.timed(func() {
		must(a.b, cmd.Start())
		ended := make(chan error)
		go func() { ended <- cmd.Wait() }()
		for {
			select {
			case err := <-ended:
				if err != nil {
					a.b.Fatalf("%s: %v\n%s", cmd, err, &out)
				}
				return
			case <-time.After(20 * time.Millisecond):
				most = max(most, anonymousMemory(strconv.Itoa(cmd.Process.Pid)))
			}
		}
	})
	*peak = append(*peak, most)
}

var anonymousLine = regexp.MustCompile(`RssAnon:\s+(\d+) kB`)

// anonymousMemory returns the megabytes of a process and its descendants. One that has ended has none.
func anonymousMemory(pid string) (megabytes float64) {
	status, _ := os.ReadFile("/proc/" + pid + "/status")
	if found := anonymousLine.FindSubmatch(status); found != nil {
		kibibytes, _ := strconv.ParseFloat(string(found[1]), 64)
		megabytes = kibibytes * 1024 / 1e6
	}
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			megabytes += anonymousMemory(child)
		}
	}
	return megabytes
}

// backupFigures are those of one size of database.
type backupFigures struct{ push, byHand, restore, pushPeak, restorePeak series }

// measure restores only once, since each restore leaves a copy of the data on every host.
func (a *backupArena) measure(runs int, size int64, valueSize int) (f backupFigures) {
	a.fill(size, valueSize)
	for range runs {
		a.snapshot(&f.push, &f.pushPeak, "push")
		a.byHand(&f.byHand)
	}
	a.snapshot(&f.restore, &f.restorePeak, "restore", "--latest", "--identity", a.file("backup.key"), "--yes")
	ctx, cancel := context.WithTimeout(a.b.Context(), time.Minute)
	defer cancel()
	restored, err := a.client.Get(ctx, "/registry/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	if must(a.b, err); restored.Count != int64(a.keys) || min(slices.Min(f.pushPeak), f.restorePeak[0]) < 5 {
		a.b.Fatalf("%d keys of %d were restored, and the memory was read as %v and %v", restored.Count, a.keys, []float64(f.pushPeak), f.restorePeak[0])
	}
	heading(fmt.Sprintf("Push of %d MB in %d keys", size/1e6, a.keys), f.push)
	beside("etcdctl, zstd, curl", f.byHand)
	verdict(f.push.median()/f.byHand.median(), "times as long", atMost(2))
	verdict(slices.Max(f.pushPeak), "MB of anonymous memory in a push", atMost(256))
	verdict(f.restorePeak[0], fmt.Sprintf("MB in a restore onto three hosts, which took %.1f s", f.restore[0]), atMost(256))
	return f
}

// runsOf spends a benchmark's loop, for one whose runs follow each other on a database that grows.
func runsOf(b *testing.B) (runs int) {
	for b.Loop() {
		runs++
	}
	return runs
}

func BenchmarkBackup(b *testing.B) {
	a, runs := newBackupArena(b), runsOf(b)
	const valueSize = 6000
	small, large := a.measure(runs, 100e6, valueSize), a.measure(runs, 1000e6, valueSize)
	fmt.Println("\nTen times the data")
	verdict(large.push.median()/small.push.median(), "times as long to push", atMost(12))
	verdict(large.restore[0]/small.restore[0], "times as long to restore", atMost(12))
}

// The scratch etcd has an index of all keys in memory, so their number counts too.
func BenchmarkSmallKeysBackup(b *testing.B) { newBackupArena(b).measure(runsOf(b), 1000e6, 900) }

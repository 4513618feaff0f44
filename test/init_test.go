package test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// followInit types the commands that init prints, and agrees to any question.
func (o *operator) followInit(hosts ...string) *result {
	o.t.Helper()
	r := o.typed("etcdform init "+strings.Join(hosts, " ")).exits(0).says("etcdform plan", "etcdform apply", "etcdform status")
	o.typeAsTold(r)
	return o.typed("etcdform fmt --check >&2; etcdform validate >&2; etcdform output endpoints --raw").exits(0)
}

func TestInitOnThisMachine(t *testing.T) {
	t.Parallel()
	// In a lab, the ports that init chooses are this test's alone.
	o := inLab(t, rig.NewLab(t, 0))
	endpoints := o.followInit().stdout
	equal(t, "endpoints", endpoints, "https://127.0.0.1:23810,https://127.0.0.1:23812,https://127.0.0.1:23814")
	o.ctl("member", "list").exits(0).says(strings.Split(endpoints, ",")...)

	o.typed("etcdform init").exits(1).advises(advice.Words("These files need no init"))
	o.plan().unchanged()
	// Beside a running cluster, it chooses other ports.
	o.typed("mkdir empty; cd empty; etcdform init; etcdform output").exits(0).says(`"https://127.0.0.1:23816,`)
}

func TestInitWritesValidFiles(t *testing.T) {
	t.Parallel()
	for hosts, want := range map[string][]string{
		`a.example.com ops@b.example.com c`:          {`member "a" { on = host.a }`, `user    = "ops"`, "https://b.example.com:2379,https://c:2379"},
		`db.one.test db.two.test 3com.test`:          {`host "etcd2"`, "https://3com.test:2379"},
		`for null true`:                              {"host.for", "https://true:2379"},
		`fd00::1 'ops@[FD00:0::2]:2222' '[fd00::3]'`: {"port    = 2222", "https://[fd00::1]:2379,https://[fd00::2]:2379,https://[fd00::3]:2379"},
		`'${file("x")}%{if}\@corp@192.0.2.1'`:        {`"$${file(\"x\")}%%{if}\\@corp"`, "https://192.0.2.1:2379"},
		`ssh://192.0.2.1:22 192.0.2.2`:               {"2 members survive no more failures than 1", "confirm = true"},
		`alias`:                                      {`address = "alias"`, "https://192.0.2.9:2379"},
	} {
		o := onThisMachine(t)
		o.put(o.sshFile("config"), []byte("Host alias\n  HostName 192.0.2.9\n"))
		o.write("prod.vars.hcl", "")
		r := o.typed("etcdform init " + hosts + "; etcdform fmt --check; etcdform validate; cat main.hcl; etcdform output").exits(0)
		for _, text := range want {
			r.says(regexp.QuoteMeta(text))
		}
	}
}

func TestInitRefuses(t *testing.T) {
	t.Parallel()
	o := onThisMachine(t)
	o.put(o.sshFile("config"), []byte("Host alias\n  HostName 192.0.2.9\n"))
	for hosts, want := range map[string]string{
		`a b A`: "twice", `fd00::1 '[fd00:0::1]:23'`: "twice", `alias 192.0.2.9`: "share a port", `127.0.0.1 b c`: "loopback",
		`a:0`: "no port", `a:ssh`: "no port", `a:`: "no port", `fe80::1%eth0`: "not an address", `0.0.0.0`: "not an address",
		`''`: "not a host", `.`: "not a host", `prod/`: "not a host", `x.hcl`: "not a host", `192.0.2.300`: "not a host", `a,b`: "not a host",
		`'${a}'`: "not a host", `https://a:2379`: "not a host", `ops@`: "not a host", `-- -oProxyCommand=x`: "not a host",
		`@a`: "not the name of a user", `ops:hunter2@a`: "not the name of a user", `$'o\nps@a'`: "not the name of a user",
	} {
		o.typed("etcdform init " + hosts).exits(1).says(want).hides("hunter2")
		equal(t, "main.hcl exists after init "+hosts, exists(filepath.Join(o.dir, "main.hcl")), false)
	}

	o.write("cluster.hcl", "")
	o.typed("etcdform init").exits(1).says("cluster.hcl is already here")
	must(t, os.Remove(filepath.Join(o.dir, "cluster.hcl")))
	o.typed("ln -s target main.hcl; etcdform init || { rm main.hcl; exit 1; }").exits(1).says("main.hcl is already here")
	equal(t, "the link's target exists", exists(filepath.Join(o.dir, "target")), false)

	o.typed("etcdform init a:2379").exits(1).advises(advice.Words("where that of sshd belongs: leave the port out"))
	o.typed("etcdform init a; etcdform validate").exits(0)
}

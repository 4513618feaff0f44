package test

import (
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

// awkward has what systemd, a shell or HCL would each expand or split.
const awkward = `a b "c" 'd' %n %% $HOME ${HOME} $$ \n \ ; $(touch injected) ` + "`touch injected`" + ` #é世\`

// directive would run a command if it became a line of a unit.
const directive = "x\nExecStartPre=+/usr/bin/touch /injected\n"

func TestTextStaysText(t *testing.T) {
	t.Parallel()
	h := rig.NewLab(t, 1).Hosts[0]
	ms := membersOn(h, 1)
	m := ms[0]
	o := onHost(t, h, "root")
	const dataDir = "/var/lib/etcd/a b %n $HOME é"

	proxies := map[string]string{
		"HTTP_PROXY":  "http://127.0.0.1:3128",
		"HTTPS_PROXY": "http://127.0.0.1:3129",
		"NO_PROXY":    "127.0.0.1,localhost",
	}
	o.configure(
		ms.services(
			set("data_dir", dataDir),
			set("initial_cluster_token", awkward),
			"environment = { "+set("NOTE", awkward)+" }",
			set("http_proxy", proxies["HTTP_PROXY"]),
			set("https_proxy", proxies["HTTPS_PROXY"]),
			set("no_proxy", proxies["NO_PROXY"]),
		),
		ms.key(awkward, set("value", awkward+directive)),
	).apply().changed()
	m.startedWith(t, "cmdline", "--data-dir="+dataDir)
	m.startedWith(t, "cmdline", "--initial-cluster-token="+awkward)
	m.startedWith(t, "environ", "NOTE="+awkward)
	for name, value := range proxies {
		m.startedWith(t, "environ", name+"="+value)
	}
	h.Sh("test -s '" + dataDir + "/member/snap/db'")
	ms.serve(t, awkward, awkward+directive)
	o.converged()
	o.destroy("--delete-data").changed()
	h.Sh("test ! -e '" + dataDir + "'")

	// These may be refused instead, by name and before anything changes.
	for _, c := range []struct{ name, attribute, value, file, entry string }{
		{"newline in the environment", "environment", "{ " + set("NOTE", directive) + " }", "environ", "NOTE=" + directive},
		{"newline in a setting", "initial_cluster_token", quote(directive), "cmdline", "--initial-cluster-token=" + directive},
		{"newline in a path", "data_dir", quote("/srv/" + directive), "cmdline", "--data-dir=/srv/" + directive},
		{"quotes in a path", "data_dir", quote("/srv/" + awkward), "cmdline", "--data-dir=/srv/" + awkward},
		{"newline in an extra flag", "extra_flags", "[" + quote("--host-whitelist="+directive) + "]", "cmdline", "--host-whitelist=" + directive},
	} {
		step(t, c.name, func(t *testing.T) {
			o := o.in(t).configure(ms.services(c.attribute + " = " + c.value))
			if o.plan().code != 0 {
				o.refuses(c.attribute)
				return
			}
			o.apply().changed()
			m.startedWith(t, c.file, c.entry)
			o.converged()
			o.destroy("--delete-data").changed()
		})
	}
	o.configure(ms.services(set("run_user", directive))).refuses("run_user")

	equal(t, "files made by the text", h.Sh("find / /tmp /run -xdev -name injected 2>/dev/null || true"), "")
}

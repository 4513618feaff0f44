package test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

// listMachines prints what Vagrant itself reads from the Vagrantfile.
const listMachines = `
require "vagrant"
require "json"
file = Vagrant::Environment.new.vagrantfile
puts JSON.generate(file.machine_names.map { |name|
  vm = file.machine_config(name, nil, nil)[:config].vm
  {
    address: vm.networks.to_h[:private_network][:ip],
    provisioners: vm.provisioners.map(&:config).map { |c|
      c.respond_to?(:destination) ? { source: c.source, destination: c.destination } : { path: c.path, args: c.args }
    },
  }
})`

func TestVagrantfile(t *testing.T) {
	t.Parallel()
	rig.Need(t, "vagrant")
	project, err := filepath.Abs("..")
	must(t, err)
	state := t.TempDir()
	run := func(name string, args ...string) []byte {
		t.Helper()
		var stderr bytes.Buffer
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Stderr = project, &stderr
		cmd.Env = append(os.Environ(), "VAGRANT_HOME="+state+"/home", "VAGRANT_DOTFILE_PATH="+state+"/dot", "VAGRANT_CHECKPOINT_DISABLE=1",
			"ETCDFORM_BINARY="+rig.Etcdform(t), "ETCDFORM_NETWORK="+strings.TrimSuffix(rig.OperatorAddress, ".1"))
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s%s", name, err, out, &stderr)
		}
		return out
	}
	run("vagrant", "validate", "--ignore-provider")

	var machines []struct {
		Address      string
		Provisioners []struct {
			Source, Destination, Path string
			Args                      []string
		}
	}
	must(t, json.Unmarshal(run("ruby", "-e", listMachines), &machines))
	equal(t, "machines", len(machines), 3)

	hosts := rig.NewLab(t, len(machines)).Hosts
	upload := func(h *rig.Host, source, destination string) {
		if !filepath.IsAbs(source) {
			source = filepath.Join(project, source)
		}
		h.Install(source, destination)
	}
	provision := func(i int) {
		h := hosts[i]
		equal(t, "address", machines[i].Address, h.Address)
		for _, p := range machines[i].Provisioners {
			if p.Path == "" {
				upload(h, p.Source, p.Destination)
				continue
			}
			upload(h, p.Path, "/tmp/vagrant-shell")
			succeeds(t, h.Command("root", "/tmp/vagrant-shell", p.Args...))
		}
	}
	for i := range machines {
		provision(i)
	}

	ms := membersAcross(hosts)
	put(t, ms.client(t), "/test", "from vagrant")
	ms.serve(t, "/test", "from vagrant")
	hosts[0].Sh("etcdctl endpoint health --cluster")

	pid := ms[0].pid()
	provision(0)
	equal(t, "process after provisioning again", ms[0].pid(), pid)
}

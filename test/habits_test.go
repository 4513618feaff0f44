package test

import (
	"testing"

	"github.com/etcdform/etcdform/test/advice"
)

func TestTerraformHabitsGetAPointer(t *testing.T) {
	t.Parallel()
	o, ms := onThisMachine(t), freeMembers(t, 1)
	o.configure(ms.services(), ms.key("/kept", set("value", "1")), block("output", "sum", "value = 1 + 2")).apply().changed()

	o.leavesAlone(func() {
		for typed, pointer := range map[string]string{
			"show":                                     "etcdform status",
			"show -json":                               "etcdform status",
			"state list":                               "etcdform status",
			"refresh":                                  "etcdform plan",
			"apply -refresh-only":                      "etcdform plan",
			"taint etcd_cluster.main":                  "etcdform member replace",
			"apply -replace=etcd_cluster.main":         "etcdform member replace",
			"force-unlock -force 1234":                 "etcdform unlock ID",
			"workspace new staging":                    "--workspace NAME",
			"workspace select -or-create staging":      "--workspace NAME",
			"workspace delete staging":                 "only a record",
			"console":                                  "etcdform output",
			"init -upgrade":                            "needs no init",
			"init -backend-config=password=hunter2":    "needs no init",
			"plan -out=tfplan":                         "write --out",
			"apply -out tfplan":                        "etcdform plan --out FILE",
			"plan -destroy":                            "etcdform destroy",
			"apply --destroy -auto-approve":            "etcdform destroy",
			"destroy -auto-approve":                    "--yes",
			"apply -input=false":                       "--yes",
			"apply -target=etcd_key.a":                 "write --target",
			"plan -var-file=prod.tfvars":               "write --var-file",
			"plan -var=password=hunter2":               "write --var",
			"plan -detailed-exitcode":                  "write --detailed-exitcode",
			"-chdir=prod plan":                         "etcdform plan DIR",
			"plan -lock=false":                         "--lock-timeout",
			"fmt -recursive":                           "etcdform fmt prod staging",
			"import etcd_cluster.main 8e9e05c52164":    "etcdform import --host HOST --out FILE",
			"plan -parallelism=hunter2":                "etcdform plan --help",
			"plan --out tfplan; etcdform apply tfplan": "etcdform apply --plan tfplan",
		} {
			o.typed("etcdform " + typed).exits(1).says("Error: .*" + pointer).hides("hunter2")
		}
	})

	step(t, "the pointers lead somewhere", func(t *testing.T) {
		o := o.in(t)
		o.typed("etcdform apply --plan tfplan; etcdform status; etcdform plan . --lock-timeout 5m; etcdform output sum").exits(0).says("healthy", `(?m)^3$`)
		o.typed("etcdform apply --workspace staging; etcdform workspace list").exits(0).says("default\nstaging\n")

		put(t, ms.client(t), "/found", "old")
		o.typed("etcdform import etcd_key.found /found").exits(1).says("needs only its block and an apply")
		o.write("found.hcl", ms.key("/found", set("value", "old")))
		o.apply().unchanged()
	})
	step(t, "arguments in the wrong place", func(t *testing.T) {
		o := o.in(t)
		o.typed("etcdform import ops@127.0.0.1").exits(1).says("`--host ops@127.0.0.1`")
		o.typed("etcdform ctl get --prefix /kept").exits(1).says("unknown flag --prefix", "go after --")
		o.typed("etcdform ctl -- get --prefix /kept").exits(0).says("/kept")
	})
	step(t, "values of flags", func(t *testing.T) {
		o := o.in(t)
		o.typed("etcdform status --wait").exits(1).advises(advice.Words("needs a value: write")).says("--wait DURATION")
		o.typed("etcdform status --wait 5").exits(1).says("a duration with a unit, such as 30s").hides("time: ")
		o.typed("etcdform status --wait 30s").exits(0)
	})
}

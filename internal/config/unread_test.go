package config

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/etcdform/etcdform/test/advice"
)

const withDefault = `variable "env" { default = "dev" }; etcd_key "k" { value = var.env }`

func inDirectory() Options {
	o := inMemory(withDefault)
	o.Paths = []string{"."}
	return o
}

// loadedKeys returns KEY=VALUE for each key of the files, and the warnings.
func loadedKeys(t *testing.T, o Options) (keys, warnings string) {
	t.Helper()
	c, err := Load(o, byAddress)
	noError(t, err)
	var pairs []string
	for _, k := range c.Keys {
		pairs = append(pairs, k.Spec.Key+"="+string(k.Spec.Value))
	}
	for _, p := range c.Prefixes {
		for _, k := range p.Keys {
			pairs = append(pairs, k.Key+"="+string(k.Value))
		}
	}
	return strings.Join(pairs, " "), c.Warnings()
}

func givesKeys(t *testing.T, o Options, want string) {
	t.Helper()
	if keys, warnings := loadedKeys(t, o); keys != want || warnings != "" {
		t.Errorf("got the keys %q, want %q and no warning\n%s", keys, want, warnings)
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		advice.Words(part).In(t, text)
	}
}

func TestVarFilesThatTerraformWouldRead(t *testing.T) {
	for name, text := range map[string]string{
		"terraform.tfvars": `env = "prod"`, "x.auto.tfvars": utf16File(`env = "prod"`), "x.auto.vars.hcl": "\uFEFFenv = \"prod\"\r\n",
	} {
		for _, o := range []Options{inDirectory(), inMemory(withDefault)} {
			withFile(o, name, text)
			mentions(t, complaints(o), name+" does not set var.env")
			advice.Words("Add the option --var-file").In(t, complaints(o))
			o.VarFiles = []string{name}
			givesKeys(t, o, "k=prod")
		}
	}

	o := withFile(inDirectory(), "terraform.tfvars.json", `{"env": "prod"}`)
	advice.Words("Write its values as lines of NAME = VALUE").In(t, complaints(o))
	o.VarFiles = []string{"terraform.tfvars.json"}
	advice.Words("is JSON. Write it in HCL").In(t, complaints(o))
	o.VarFiles = []string{"prod.vars.hcl"}
	givesKeys(t, withFile(o, "prod.vars.hcl", `env = "prod"`), "k=prod")
	givesKeys(t, withFile(inMemory(`etcd_key "k" { value = jsondecode(file("v.json")).env }`), "v.json", `{"env": "prod"}`), "k=prod")

	// These are Terraform's own, or wait to be chosen.
	givesKeys(t, withFile(inDirectory(), "terraform.tfvars", `region = "eu"`), "k=dev")
	givesKeys(t, withFile(inDirectory(), "prod.vars.hcl", `env = "prod"`), "k=dev")
}

func TestEnvironmentVariablesThatSetNothing(t *testing.T) {
	for _, name := range []string{"TF_VAR_env", "ETCDFORM_VAR_ENV"} {
		for _, text := range []string{withDefault, `variable "env" {}`} {
			told := complaints(withEnv(inMemory(text), name, "quince"))
			advice.Words("instead, or unset").In(t, told)
			mentions(t, told, name+" does not set var.env. Set ETCDFORM_VAR_env")
			if strings.Contains(told, "quince") {
				t.Errorf("the value is shown:\n%s", told)
			}
		}
	}
	givesKeys(t, withEnv(inMemory(withDefault), "ETCDFORM_VAR_env", "prod"), "k=prod")
	advice.Words("save that with LF line ends").In(t, complaints(withEnv(inMemory(withDefault), "ETCDFORM_VAR_env", "prod\r")))
}

func TestFilesThatLookLikeConfiguration(t *testing.T) {
	const more = `etcd_key "more" { value = 1 }`
	for _, name := range []string{"keys.tf", "keys.tf.json", "keys.tofu", "main.hcl.json", "keys.hcl.txt", "KEYS.HCL", "keys.hcl "} {
		o := withFile(inDirectory(), name, more)
		advice.Words("write it in HCL and rename it to NAME.hcl").In(t, complaints(o))
		mentions(t, complaints(o), "Not read: "+name)
		givesKeys(t, withFile(inMemory(withDefault), name, more), "k=dev")

		delete(o.FS.(fstest.MapFS), "main.hcl")
		mentions(t, complaints(o), "there are no configuration files", "Not read: "+name)
	}
	givesKeys(t, withFile(inDirectory(), "keys.hcl", more), "more=1 k=dev")
	for _, name := range []string{"main.hcl~", "main.hcl.bak", ".main.hcl.swp", "#main.hcl#", "._main.hcl", ".terraform.lock.hcl", "keys.json"} {
		givesKeys(t, withFile(inDirectory(), name, "{"), "k=dev")
	}
}

func TestAdviceOnTerraformHabits(t *testing.T) {
	const (
		key    = `etcd_key "k" { value = 1 }`
		value  = `variable "env" { default = "dev" }; etcd_key "k" { value = … }`
		inside = threeHosts + `etcd_key "k" { value = 1; … }`
	)
	followMistakes(t, []mistake{
		{advice.Words("etcdform needs no terraform block"), "", `terraform { backend "local" { path = "/srv/r" } }`, either(`backend "local" { path = "/srv/r" }`)},
		{advice.Words("etcdform has no providers"), "", `provider "etcd" { endpoints = "a:1" }`, either(`etcd_key "k" { value = 1; endpoints = "a:1" }`)},
		{advice.Words("There are no providers to choose from"), inside, `provider = etcd.west`, either("")},
		{advice.Words("etcdform has no modules"), "", `module "keys" { source = "./keys" }`, either(`etcd_key "k" { for_each = toset(["a"]); value = 1 }`)},
		{"etcdform has no modules", value, `module.keys.name`, either("var.env")},
		{advice.Words("etcdform has no data sources"), "", `data "local_file" "f" { filename = "value.txt" }`, either(`etcd_key "k" { value = file("value.txt") }`)},
		{"etcdform has no data sources", value, `data.local_file.f.content`, either("var.env", `env("X", "1")`)},
		{advice.Words("etcdform has no import block"), "", `import { id = "k" }`, either(key)},
		{advice.Words("etcdform has no moved block"), "", `moved { from = etcd_key.a; to = etcd_key.k }`, either(key)},
		{advice.Words("etcdform has no removed block"), "", `removed { from = etcd_key.a }`, either(key)},
		{`there is no type "etcd_kv". The types are: backend,`, "", `resource "etcd_kv" "k" {}`, either(key)},
		{`write TYPE "NAME" {`, "", `resource "etcd_key" {}`, either(key)},
		{advice.Words("The files cannot read the workspace"), value, "terraform.workspace", either("var.env")},
		{advice.Words("There is no count.index"), `etcd_key "k" { for_each = toset(["a"]); value = … }`, "count.index", either("each.key")},
		{advice.Words("Delete it: etcdform keeps data directories"), inside, `lifecycle { prevent_destroy = true }`, either("")},
		{advice.Words("Delete it: etcdform runs no commands"), inside, `provisioner "local-exec" {}`, either("")},
		{advice.Words("Put the address and the user in a host block"), inside, `connection { host = "a" }`, either("on = host.a")},
	})
}

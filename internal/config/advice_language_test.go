package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
)

func TestAdviceOnTheLanguage(t *testing.T) {
	const (
		each    = `etcd_key "k" { value = 1; for_each = … }`
		value   = `etcd_key "k" { value = … }`
		secrets = `variable "s" { sensitive = true; default = { a = "quince" } }; `
	)
	sum := func(terms int) string { return "0" + strings.Repeat("+1", terms) }
	followMistakes(t, []mistake{
		{advice.Words(`is a block, not an attribute: write it without "="`), `etcd_cluster "main" { member "a" {}; tls … { enabled = false } }`, "=", either("")},
		{advice.Words("is an attribute, not a block: write"), `etcd_service "a" { environment … { A = 1 } }`, "", either("=")},
		{advice.Words(`A block begins with its type, without "resource"`), `… "k" { value = 1 }`, `resource "etcd_key"`, either("etcd_key")},
		{advice.Words("A locals block holds only attributes"), `locals { ports … { a = 1 } }; etcd_key "k" { value = local.ports.a }`, "", either("=")},
		{advice.Words("Move parts of it into locals"), value, sum(1200), either("local.a + local.b }; locals { a = " + sum(600) + "; b = " + sum(600))},
		{advice.Words("Delete it, or type a plain space"), `etcd_key "k" { value =…1 }`, "\u00a0", either("", " ")},
		{advice.Words("Save the file as UTF-8"), value, "\"caf\xe9\"", either(`"café"`)},
		{advice.Words("For no instances, use {}"), each, "null", either("{}")},
		{advice.Words("Convert a list of strings with toset"), each, `["a", "b"]`, either(`toset(["a", "b"])`)},
		{advice.Words("Make a map of it with a for expression"), each, "toset([1, 2])", either("{ for n in toset([1, 2]) : n => n }")},
		{advice.Words("use toset(nonsensitive(keys(...))) and index them by each.key"), secrets + inKey,
			"for_each = var.s; value = each.value", either("for_each = toset(nonsensitive(keys(var.s))); value = var.s[each.key]")},
		{advice.Words("repeat a block with for_each"), `etcd_key "k" { value = 1; … }`, "count = 2", either(`for_each = toset(["a", "b"])`)},
		{advice.Words("has no for_each, so name the whole block"), `etcd_key "a" { value = 1 }; etcd_key "b" { value = 1; depends_on = […] }`,
			`etcd_key.a["x"]`, either("etcd_key.a")},
		{"filebase64 reads any file", value, `file("value.bin")`, either(`filebase64("value.bin")`)},
		{advice.Words("Read it with file() instead"), value, "<<END\n" + strings.Repeat("a\n", 20_001) + "END\n", either(`file("value.txt")`)},
		{"Text needs double quotes", value, "live", either(`"live"`)},
	})
}

func withEnv(o Options, name, value string) Options {
	o.Getenv = func(asked string) (string, bool) { return value, asked == name }
	return o
}

func TestAdviceOnVariables(t *testing.T) {
	files := func() Options {
		return withFile(inMemory(`variable "mode" {}; etcd_key "k" { value = var.mode }`), "prod.vars.hcl", `mode = "live"`)
	}
	flag, file, stray := files(), files(), files()
	flag.Vars, file.VarFiles = map[string]string{"mode": "live"}, []string{"prod.vars.hcl"}
	stray.Paths = append(stray.Paths, "prod.vars.hcl")

	told := complaints(files())
	advice.Words("has no default. Set it with --var").In(t, told)
	if !strings.Contains(told, "ETCDFORM_VAR_mode") {
		t.Errorf("another variable is named:\n%s", told)
	}
	advice.Words("To use the values in it, give it as --var-file").In(t, complaints(stray))
	for _, o := range []Options{flag, file, withEnv(files(), "ETCDFORM_VAR_mode", "live")} {
		accepted(t, o)
	}

	unset := inMemory(`etcd_key "k" { value = env("MODE") }`)
	advice.Words("is not set. Set it, or give a default").In(t, complaints(unset))
	accepted(t, withEnv(unset, "MODE", "live"))
	accepted(t, inMemory(`etcd_key "k" { value = env("MODE", "live") }`))
}

func TestAdviceOnAddresses(t *testing.T) {
	c, err := Load(inMemory(`etcd_key "k" { value = 1 }; etcd_key "/a b" { value = 1; for_each = toset(["x"]) }`), byAddress)
	noError(t, err)
	_, err = c.Target([]string{"etcd_key./a b"}, true)
	advice.Words("is not an address: write TYPE.name").In(t, fmt.Sprint(err))
	_, err = c.Target([]string{"etcd_key.k", `etcd_key["/a b"]`, `etcd_key["/a b"]["x"]`}, true)
	noError(t, err)
}

package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/config/schema"
)

func TestEveryBlockHasADecoder(t *testing.T) {
	for _, b := range schema.Blocks {
		if decoders[b.Name] == nil {
			t.Errorf("%s has no decoder", b.Name)
		}
	}
}

func loadPartly(text string) (*Config, error) {
	o := inMemory(`variable "x" {}; ` + text)
	o.Partial = true
	return Load(o, byAddress)
}

func TestPartialLoadGoesWithoutDesiredState(t *testing.T) {
	const with = `etcd_cluster "main" { member "a" {}; %s }`
	cluster := func(more string) string { return strings.Replace(with, "%s", more, 1) }
	for _, text := range []string{
		cluster(`version = var.x; checksum = "` + strings.Repeat("a", 64) + `"`),
		cluster(`quota_backend_bytes = var.x; tag = var.x; environment = var.x`),
		cluster(`username = "ops"; password = var.x`),
		cluster(`tls { ca_cert_file = "gone.crt"; ca_key_file = "gone.key" }`),
		cluster(`client_port = local.both.port`) + `; locals { both = { port = 1, version = var.x }; text = file("gone") }`,
		cluster(`depends_on = [etcd_installation.i]`) + `; etcd_installation "i" { for_each = var.x }`,
		oneCluster + `etcd_key "k" { cluster = etcd_cluster.main; value_file = "gone" }`,
		oneCluster + `etcd_prefix "/p/" { cluster = etcd_cluster.main; directory = "gone" }`,
		oneCluster + `etcd_auth "a" { cluster = etcd_cluster.main; root_password = var.x }`,
		oneCluster + `etcd_auth "a" { endpoints = var.x; root_password = "medlar" }`,
	} {
		c, err := loadPartly(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if members := c.Members(); len(members) != 1 || members[0].Login.Username != "" {
			t.Errorf("%s: want one member without a login, got %+v", text, members)
		}
	}
}

func TestPartialLoadNeedsWhatFindsTheMembers(t *testing.T) {
	for _, text := range []string{
		`host "h" { address = var.x }`,
		`backend "local" { path = var.x }`,
		`etcd_cluster "main" { member "m" { for_each = var.x } }`,
		`etcd_cluster "main" { member "a" { client_port = local.port } }; locals { port = var.x }`,
		`etcd_service "a" { listen_client_urls = var.x }`,
		`etcd_installation "i" { for_each = var.x }; etcd_service "s" { for_each = etcd_installation.i }`,
	} {
		if _, err := loadPartly(text); err == nil || !strings.Contains(err.Error(), "var.x has no default") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestPartialLoadKeepsLoginsAndSecrets(t *testing.T) {
	c, err := loadPartly(`etcd_cluster "main" { version = var.x; member "a" {} }; ` +
		`etcd_auth "a" { cluster = etcd_cluster.main; root_password = "medlar" }; ` +
		`etcd_user "u" { endpoints = var.x; password = "quince" }`)
	if err != nil {
		t.Fatal(err)
	}
	if login := c.Members()[0].Login; login.Password != "medlar" {
		t.Errorf("the member's login is %+v", login)
	}
	if secrets := c.Secrets(); !slices.Contains(secrets, "medlar") || !slices.Contains(secrets, "quince") {
		t.Errorf("the secrets are %q", secrets)
	}
}

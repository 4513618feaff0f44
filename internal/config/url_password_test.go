package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/secret"
	"github.com/etcdform/etcdform/test/advice"
)

func TestNoMessageShowsThePasswordOfAURL(t *testing.T) {
	for _, url := range []string{
		"https://ops:quince@mirror.test:port/etcd", "https://ops:quince/medlar@mirror.test", "https://ops:quince#medlar@mirror.test",
		"https://ops:quince%zz@mirror.test", "https://ops:quince medlar@mirror.test", "https://ops:quince@medlar@mirror.test",
		"htps://ops:quince@mirror.test", "https:/ops:quince@mirror.test", "ops:quince@mirror.test", " https://ops:quince@[mirror",
	} {
		for _, text := range []string{
			`etcd_installation "i" { mirror = %q }`, `etcd_installation "i" { source = %q }`, `etcd_service "s" { https_proxy = %q }`,
			`variable "v" { default = %q }; etcd_installation "i" { mirror = var.v }`,
			oneCluster + `etcd_backup_store "s" { cluster = etcd_cluster.main; url = "s3://bucket"; endpoint = %q }`,
			`etcd_installation "i" { miror = %q }`, `etcd_installation "i" { mirror = %q oops }`,
			`etcd_key "k" { value = 1; endpoints = %q }`, `etcd_service "s" { advertise_client_urls = %q }`, `backend "etcd" { endpoints = %q }`,
			`locals { u = %q; n = local.u + 1 }`, `locals { n = tonumber(%q) }`,
		} {
			text = fmt.Sprintf(text, url)
			c, err := Load(inMemory(text), byAddress)
			var shown string
			if invalid, ok := errors.AsType[*Error](err); ok {
				shown = invalid.Text
				for _, d := range invalid.Diagnostics {
					shown += d.Detail
				}
			} else {
				// A later error may quote the URL.
				shown = c.Warnings() + secret.NewFilter(c.Secrets()).Text(url)
			}
			if strings.Contains(shown, "quince") || strings.Contains(shown, "medlar") {
				t.Errorf("%s shows:\n%s", text, shown)
			}
		}
	}
}

func TestAdviceOnAPasswordInAURL(t *testing.T) {
	followMistakes(t, []mistake{
		{advice.Words("pass the password through urlencode()"), `etcd_installation "i" { mirror = "https://ops:…@mirror.test" }`,
			"a/b", either(`${urlencode("a/b")}`)},
	})
}

func TestAnAtSignInAPathIsNoPassword(t *testing.T) {
	for _, url := range []string{"https://mirror.test:8443/etcd@v3", "https://mirror.test/a:b@c", "http://[::1]/a@b", "/srv/a:b@c"} {
		c, err := Load(inMemory(fmt.Sprintf(`etcd_installation "i" { mirror = %q }`, url)), byAddress)
		if noError(t, err); len(c.Secrets()) > 0 {
			t.Errorf("%s has the secrets %q", url, c.Secrets())
		}
	}
}

package config

import (
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/test/advice"
)

const inStore = oneCluster + `etcd_backup_store "s" { cluster = etcd_cluster.main; … }`

func TestMistakesInAStore(t *testing.T) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	hybrid, err := age.GenerateHybridIdentity()
	if err != nil {
		t.Fatal(err)
	}
	public := key.Recipient().String()
	onS3, recipients := strings.Replace(inStore, "…", `url = "s3://bucket"; …`, 1), strings.Replace(inStore, "…", `url = "/b"; recipients = …`, 1)
	urls := either(`url = "s3://bucket/etcd/"`, `url = "/backups"`, `url = "file:///backups"`)
	followMistakes(t, []mistake{
		{advice.Words("Name the cluster whose backups go there"), oneCluster + `etcd_backup_store "s" { url = "/b"; … }`, "", either("cluster = etcd_cluster.main")},
		{"Missing url", inStore, "", urls},
		{"address goes in endpoint", inStore, `url = "https://s3.example.com/bucket"`, urls},
		{"address goes in endpoint", inStore, `url = "s3:/bucket"`, urls},
		{"not the name of a bucket", inStore, `url = "s3://s3.example.com:9000/bucket"`, urls},
		{"not the name of a bucket", inStore, `url = "s3://"`, urls},
		{"must not have an empty part", inStore, `url = "s3://bucket/a//b"`, urls},
		{"must not be empty", inStore, `url = ""`, urls},
		{"region does not apply to a directory", inStore, `url = "/bucket"; region = "eu"`, urls},
		{"no login and no path", onS3, `endpoint = "https://s3.example.com/bucket"`, either(`endpoint = "https://s3.example.com/"`, `endpoint = "s3.example.com:9000"`)},
		{"needs secret_key beside it", onS3, `access_key = "id"`, either(`access_key = "id"; secret_key = "medlar"`)},
		{"trimspace() removes those", onS3, `access_key = "id"; secret_key = "medlar\n"`, either(`access_key = "id"; secret_key = trimspace("medlar\n")`)},
		{"access_key or instance_role", onS3, `access_key = "id"; secret_key = "medlar"; instance_role = true`, either("instance_role = true")},
		{"has no certificate in PEM form", onS3, `ca_file = "value.txt"`, either("")},
		{"on does not apply to a store", threeHosts + onS3, "on = host.a", either("")},
		{"Duplicate store", inStore, `url = "/b" }; etcd_backup_store "t" { cluster = etcd_cluster.main; url = "/b/"`, urls},
		{"This is a private key", recipients, `"` + key.String() + `"`, either(`"`+public+`"`, `["# a comment\r\n`+public+`\r\n"]`)},
		{"has a typing error", recipients, `["` + public[:len(public)-1] + `"]`, either(`["` + public + `"]`)},
		{"has a typing error", recipients, `[""]`, either(`[]`)},
		{"post-quantum", recipients, `["` + public + `", "` + hybrid.Recipient().String() + `"]`, either(`["` + hybrid.Recipient().String() + `"]`)},
	})
	for secret, lines := range map[string]string{
		key.String(): `url = "/b"; recipients = ["` + key.String() + `"]`,
		"medlar":     `url = "s3://id:medlar@bucket"`,
		"quince":     `url = "s3://bucket"; endpoint = "https://id:quince@s3.example.com"`,
	} {
		if text := complaints(inMemory(strings.Replace(inStore, "…", lines, 1))); text == "" || strings.Contains(text, secret) {
			t.Errorf("want an error without the secret, got:\n%s", text)
		}
	}
}

func TestTheDefaultsOfKeep(t *testing.T) {
	for lines, want := range map[string]spec.Keep{
		"":                     {Hourly: 24, Daily: 7, Weekly: 4},
		"; keep { daily = 0 }": {Hourly: 24, Weekly: 4},
	} {
		c, err := Load(inMemory(strings.Replace(inStore, "…", `url = "/b"`+lines, 1)), byAddress)
		if err != nil {
			t.Fatal(err)
		} else if got := c.Stores[0].Spec.Keep; got != want {
			t.Errorf("%q: got %+v, want %+v", lines, got, want)
		}
	}
}

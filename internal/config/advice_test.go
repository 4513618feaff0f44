package config

import (
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/test/advice"
)

// A mistake is an error in a file. Its text has a gap, "…", which is filled first with what is wrong, and then with each
// thing that the message tells the user to write. Without a text, the gap is the whole file.
type mistake struct {
	// words are a plain string where package advice does not take the message for advice.
	words       advice.Words
	text, wrong string
	right       []string
}

func either(texts ...string) []string { return texts }

// unfold lets a table hold a block on one line.
var unfold = strings.NewReplacer("{ ", "{\n", " }", "\n}", "; ", "\n").Replace

func inMemory(text string) Options {
	return Options{Paths: []string{"main.hcl"}, FS: fstest.MapFS{
		"main.hcl":    {Data: []byte(unfold(text) + "\n")},
		"value.txt":   {Data: []byte("text")},
		"value.bin":   {Data: []byte{0xff, 0xfe, 0xfd}},
		"full/a":      {Data: []byte("1")},
		"empty/.keep": {},
	}}
}

// complaints returns the errors and warnings about the files, with those that a plan adds for a service's version.
func complaints(o Options) string {
	c, err := Load(o, byAddress)
	if err != nil {
		return err.Error()
	}
	for _, s := range c.Services {
		if v := s.Spec.Installation.Version; v != nil {
			_, diags := s.Spec.Settings.Render(*v, s.Spec.ConfigFile != "")
			c.warnings = append(c.warnings, diags...)
		}
	}
	return c.Warnings()
}

func accepted(t *testing.T, o Options) {
	t.Helper()
	if text := complaints(o); text != "" {
		t.Errorf("the input was mended as told, and gives:\n%s", text)
	}
}

func followMistakes(t *testing.T, mistakes []mistake) {
	for _, s := range mistakes {
		t.Run(string(s.words), func(t *testing.T) {
			with := func(gap string) Options {
				if s.text == "" {
					return inMemory(gap)
				}
				return inMemory(strings.Replace(s.text, "…", gap, 1))
			}
			s.words.In(t, complaints(with(s.wrong)))
			if len(s.right) == 0 {
				t.Fatal("nothing follows the advice")
			}
			for _, right := range s.right {
				accepted(t, with(right))
			}
		})
	}
}

const (
	oneCluster = `etcd_cluster "main" { member "a" {} }; `
	threeHosts = `host "a" { address = "192.0.2.1" }; host "b" { address = "192.0.2.2" }; host "c" { address = "192.0.2.3" }; `
	inService  = `etcd_service "a" { … }`
	inKey      = `etcd_key "k" { … }`
)

func TestAdviceOnUsersAndRoles(t *testing.T) {
	const permission = `etcd_role "r" { permission { … } }`
	followMistakes(t, []mistake{
		{advice.Words("The user root comes from etcd_auth"), "", `etcd_user "root" { password = "medlar" }`,
			either(`etcd_auth "main" { root_password = "medlar" }`)},
		{advice.Words("The role root is built in: grant it"), `etcd_user "u" { … }`, ` }; etcd_role "root" { `, either(`roles = ["root"]`)},
		{advice.Words(`To allow both, give access = "readwrite"`), permission,
			`key = "k"; access = "read" }; permission { key = "k"; access = "write"`, either(`key = "k"; access = "readwrite"`)},
		{advice.Words("Give access: read, write or readwrite"), permission, `key = "k"`,
			either(`key = "k"; access = "read"`, `key = "k"; access = "write"`, `key = "k"; access = "readwrite"`)},
		{advice.Words("Give a key or a prefix"), `etcd_role "r" { permission { access = "read"; … } }`, "",
			either(`key = "k"`, `prefix = "/app/"`, `prefix = ""`)},
		{advice.Words("Give this block the same"), `etcd_role "r" { endpoints = "a:1,b:1" }; etcd_user "u" { … }`,
			`endpoints = "a:1"`, either(`endpoints = "a:1,b:1"`)},
		{advice.Words("Take it out of roles"), `etcd_role "old" { action = "delete" }; etcd_user "u" { roles = … }`,
			`["old", "root"]`, either(`["root"]`)},
	})
}

func TestAdviceOnKeys(t *testing.T) {
	const prefix = `etcd_prefix "/app/" { … }`
	followMistakes(t, []mistake{
		{advice.Words("Give value or value_file;"), inKey, "", either(`value = "v"`, `value_file = "value.txt"`, `value = ""`)},
		{advice.Words(", not both."), inKey, `value = "v"; value_file = "value.txt"`, either(`value = "v"`, `value_file = "value.txt"`)},
		{advice.Words("Give values, a map from the rest of each key"), prefix, "", either(`values = { a = 1 }`, `directory = "full"`)},
		{advice.Words("Leave it to one of them"), `etcd_prefix "/app/" { values = { a = 1; … }`, `b = 1 } }; etcd_key "/app/b" { value = 1`,
			either(`b = 1 }`, ` } }; etcd_key "/app/b" { value = 1`)},
		{advice.Words("in place of any host, port or endpoints"), oneCluster + `etcd_key "k" { value = 1; … }`,
			`port = 2379`, either(`cluster = etcd_cluster.main`)},
		{advice.Words(`End the prefix in "/"`), `etcd_prefix "…" { values = { a = 1 }; prune = true }`, "/app", either("/app/")},
	})

	// The way out keeps a warning, as it empties the prefix.
	const pruning = `etcd_prefix "/app/" { prune = true; `
	advice.Words("write values = {} instead").In(t, complaints(inMemory(pruning+`directory = "empty" }`)))
	_, err := Load(inMemory(pruning+`values = {} }`), byAddress)
	noError(t, err)
}

func TestAdviceOnBackends(t *testing.T) {
	const backend = `backend "etcd" { endpoints = "http://192.0.2.9:2379"; … }`
	followMistakes(t, []mistake{
		{advice.Words("to resolve it against: give an absolute path"), `backend "local" { path = "…" }`, "records", either("/srv/records")},
		{advice.Words("prefix must not be empty. Leave it out"), backend, `prefix = ""`, either("")},
		{advice.Words("Keep the record in another cluster, or in a local backend"), oneCluster + "…",
			`backend "etcd" { endpoints = "https://127.0.0.1:2379" }`,
			either(`backend "etcd" { endpoints = "https://192.0.2.9:2379" }`, `backend "local" { path = "/srv/records" }`)},
		{advice.Words("Give the backend another prefix"),
			backend + `; etcd_prefix "/app/" { endpoints = "http://192.0.2.9:2379"; values = { a = 1 }; prune = true }`,
			`prefix = "/app/record/"`, either(`prefix = "/record/"`)},
		{advice.Words("must hold no login: set username and password"), `backend "etcd" { … }`, `endpoints = "http://ops:quince@192.0.2.9:2379"`,
			either(`endpoints = "http://192.0.2.9:2379"; username = "ops"; password = "quince"`)},
		{advice.Words("which would not use the TLS files: write https://"), `backend "etcd" { endpoints = "…://192.0.2.9:2379"; ca_file = "/ca.crt" }`,
			"http", either("https")},
	})
}

func TestAdviceOnMembers(t *testing.T) {
	const (
		secret = `variable "s" { sensitive = true; default = "quince" }; `
		// second is a service that can share a host with one that has the defaults.
		second = `etcd_service "a" {}; etcd_service "b" { listen_peer_urls = "http://127.0.0.1:3380"; ` +
			`initial_advertise_peer_urls = "http://127.0.0.1:3380"; advertise_client_urls = "http://127.0.0.1:3379"; `
		pair = `initial_cluster = "a=http://192.0.2.1:2380,b=http://192.0.2.2:2380"; initial_advertise_peer_urls = `
	)
	sum := `checksum = "` + strings.Repeat("a", 64) + `"; `
	followMistakes(t, []mistake{
		{advice.Words("Give each member a directory of its own"), second + `listen_client_urls = "http://127.0.0.1:3379"; data_dir = "…" }`,
			"/var/lib/etcd/a/b", either("/var/lib/etcd/b")},
		{advice.Words("both listen on port"), second + `listen_client_urls = "http://127.0.0.1:…" }`, "2379", either("3379")},
		{advice.Words("Give install_method or service_manager, and the other follows"), inService,
			`install_method = "docker"; service_manager = "systemd"`, either(`install_method = "docker"`, `service_manager = "systemd"`)},
		{advice.Words(`Remove port, or set network_mode = "bridge"`), `etcd_service "a" { service_manager = "docker"; … }`,
			`port = "2379:2379"`, either("", `port = "2379:2379"; network_mode = "bridge"`)},
		{advice.Words("give version or source too"), `etcd_installation "a" { ` + sum + `… }`, "", either(`version = "3.6.17"`, `source = "/etcd.tar.gz"`)},
		{advice.Words("Rename the block, and set node_name"), "", `etcd_service "a@b" {}`, either(`etcd_service "a" { node_name = "a@b" }`)},
		{advice.Words("pass a sensitive value as an ETCD_ variable in environment"), secret + inService,
			`extra_flags = ["--new-token=${var.s}"]`, either(`environment = { ETCD_NEW_TOKEN = var.s }`)},
		{advice.Words(": give it as an attribute"), inService, `extra_flags = ["--data-dir=/srv/a"]`, either(`data_dir = "/srv/a"`)},
		{advice.Words("is not a variable's name: use letters, digits and _"), `etcd_service "a" { environment = { "…" = 1 } }`, "MY-NAME", either("MY_NAME", "NAME_1")},
		{advice.Words("start with ETCDFORM_ are reserved: choose another name"), `etcd_service "a" { environment = { "…" = 1 } }`, "ETCDFORM_SITE", either("SITE")},
		{advice.Words("can read a unit: pass a sensitive value in environment"), secret + inService,
			`unit_options = { SyslogIdentifier = var.s }`, either(`environment = { TOKEN = var.s }`)},
		{advice.Words("Force only the member with the newest data"), threeHosts +
			`etcd_service "a" { on = host.a; force_new_cluster = true; ` + pair + `"http://192.0.2.1:2380" }; ` +
			`etcd_service "b" { on = host.b; …; ` + pair + `"http://192.0.2.2:2380" }`, "force_new_cluster = true", either("")},
	})
}

func TestAdviceOnClusters(t *testing.T) {
	const (
		cluster = threeHosts + `etcd_cluster "main" { … }`
		a, b, c = `member "a" { on = host.a }; `, `member "b" { on = host.b }; `, `member "c" { on = host.c }; `
		own     = `cert_file = "/a.crt"; key_file = "/a.key"; trusted_ca_file = "/ca.crt"`
	)
	followMistakes(t, []mistake{
		{advice.Words("yourself, use etcd_service"), "", `etcd_cluster "main" { initial_cluster_token = "blue"; member "a" {} }`,
			either(`etcd_service "a" { initial_cluster_token = "blue" }`)},
		{advice.Words(`Add a block such as member "a" { on = host.a }`), cluster, "", either(a)},
		{advice.Words("Use an odd number"), cluster, a + b, either(a+b+c, a)},
		{advice.Words("Give each its own host, or its own client_port and peer_port"), cluster, a + b + `member "c" { on = host.a }`,
			either(a+b+c, a+b+`member "c" { on = host.a; client_port = 3379; peer_port = 3380 }`)},
		{advice.Words("Give it an address that the other can reach"), cluster, a + b + `member "c" {}`, either(a + b + `member "c" { address = "192.0.2.4" }`)},
		{advice.Words("to every member, or to none"), cluster, a + b + `member "c" { on = host.c; ` + own + ` }`, either(a+b+c+own, a+b+c)},
		{advice.Words(`for days, write one such as "90d"`), `etcd_cluster "main" { member "a" {}; tls { validity = … } }`, "90", either(`"90d"`)},
		{advice.Words("Name the cluster to back up"), oneCluster + `etcd_backup "b" { … }`, "", either("cluster = etcd_cluster.main")},
		{advice.Words("Name one inside it"), oneCluster + `etcd_backup "b" { cluster = etcd_cluster.main; directory = "…" }`, "/var/backups", either("/var/backups/main")},
	})
}

func TestAdviceOnCertificates(t *testing.T) {
	const certificate = oneCluster + `etcd_certificate "app" { cluster = etcd_cluster.main; … }`
	followMistakes(t, []mistake{
		{advice.Words("Give the directory for ca.crt"), certificate, "", either(`directory = "/etc/app"`)},
		{advice.Words("to resolve it against: give an absolute path"), certificate, `directory = "app"`, either(`directory = "/etc/app"`)},
		{advice.Words("writes the same files. Give each a directory"),
			certificate + `; etcd_certificate "web" { cluster = etcd_cluster.main; directory = "/etc/web" }`,
			`directory = "/etc/web"`, either(`directory = "/etc/app"`)},
		{advice.Words("Name the cluster whose CA signs it"), oneCluster + `etcd_certificate "app" { directory = "/etc/app"; … }`,
			"", either("cluster = etcd_cluster.main")},
	})

	const own = `etcd_certificate "app" { cluster = etcd_cluster.main; directory = "/etc/app" }; ` +
		`etcd_cluster "main" { member "a" {}; cert_file = "/a.crt"; key_file = "/a.key"; trusted_ca_file = "/ca.crt"; `
	advice.Words("Give their CA as ca_cert_file and ca_key_file").In(t, complaints(inMemory(own+"}")))
	ca, err := pki.NewAuthority("own", time.Now())
	noError(t, err)
	o := inMemory(own + `tls { ca_cert_file = "ca.crt"; ca_key_file = "ca.key" } }`)
	accepted(t, withFile(withFile(o, "ca.crt", string(ca.Cert)), "ca.key", string(ca.Key)))
}

func withFile(o Options, name, text string) Options {
	o.FS.(fstest.MapFS)[name] = &fstest.MapFile{Data: []byte(text)}
	return o
}

func byAddress(h *spec.Host) (string, error) { return h.Address, nil }

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

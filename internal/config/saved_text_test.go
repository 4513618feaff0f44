package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/test/advice"
)

// utf16File is what PowerShell's > writes.
func utf16File(text string) string {
	raw, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	return raw
}

func csvKeys(text string) Options {
	return withFile(inMemory(`etcd_prefix "/" { prune = true; values = {for r in csvdecode(file("k.csv")) : r.key => r.value} }`), "k.csv", text)
}

func yamlKeys(text string) Options {
	return withFile(inMemory(`etcd_prefix "/" { values = yamldecode(file("k.yaml")) }`), "k.yaml", text)
}

func jsonKeys(text string) Options {
	return withFile(inMemory(`etcd_prefix "/" { values = jsondecode(file("k.json")) }`), "k.json", text)
}

func TestDocumentsAsProgramsSaveThem(t *testing.T) {
	for name, o := range map[string]Options{
		"CSV with a mark":        csvKeys("\xef\xbb\xbfkey,value\r\nmode,live\r\n"),
		"CSV with quotes":        csvKeys("\xef\xbb\xbf\"key\",\"value\"\r\n\"mode\",\"live\""),
		"CSV with CR":            csvKeys("key,value\rmode,live\r"),
		"CSV with CR, then LF":   csvKeys("key,value\rmode,live\r\n"),
		"CSV with blank lines":   csvKeys("\nkey,value\n\nmode,live\n  \n"),
		"CSV with sep=;":         csvKeys("\xef\xbb\xbfsep=;\r\nkey;value\r\nmode;live\r\n"),
		"CSV with sep=,":         csvKeys("sep=,\nkey,value\nmode,live\n"),
		"CSV with empty columns": csvKeys("key,value,,\nmode,live,,\n"),
		"JSON with a mark":       jsonKeys("\xef\xbb\xbf{\r\n\"mode\": \"live\"\r\n}\r\n"),
		"YAML with a mark":       yamlKeys("\xef\xbb\xbf---\r\nmode: live\r\n"),
		"YAML with CR":           yamlKeys("# a comment\rmode: live\r"),
	} {
		t.Run(name, func(t *testing.T) { givesKeys(t, o, "/mode=live") })
	}
	givesKeys(t, csvKeys("key,value\ra,\"1\n2\r3\"\rb,\" x\"\r"), "/a=1\n2\r3 /b= x")
	givesKeys(t, csvKeys("key,value\na,01.10\nb,NO\n"), "/a=01.10 /b=NO")
	givesKeys(t, jsonKeys(`{"a": 12345678901234567890123, "b": 0.5}`), "/a=12345678901234567890123 /b=0.5")
	givesKeys(t, yamlKeys("a: 12345678901234567890123\nb: 10.0.0.1\nc: -0.5\nd: true\ne: 3.6.17\nf: null\ng: # none\nh: !!str 010\n"),
		"/a=12345678901234567890123 /b=10.0.0.1 /c=-0.5 /d=true /e=3.6.17 /h=010")
}

func TestYAMLThatIsNotReadAsTyped(t *testing.T) {
	keys, warnings := loadedKeys(t, yamlKeys("version: 1.10\ncountry: NO\nzip: 01234\nn: 5\nday: 2024-01-02\nsha: 12e3\nmode: live\n"))
	if want := "/country=false /day=2024-01-02T00:00:00Z /false=5 /sha=12000 /version=1.1 /zip=1234"; strings.Replace(keys, " /mode=live", "", 1) != want {
		t.Errorf("got %s, want %s", keys, want)
	}
	advice.Words("Put the text in quotes. For a number or a bool").In(t, warnings)
	mentions(t, warnings, `In k.yaml, line 1 ("version"), line 2 ("country"), line 3 ("zip"), line 4 ("n"), line 5 ("day"), line 6 ("sha").`)
	givesKeys(t, yamlKeys("version: '1.10'\ncountry: \"NO\"\nzip: '01234'\n'n': 5\n"), "/country=NO /n=5 /version=1.10 /zip=01234")
}

func TestAdviceOnDocuments(t *testing.T) {
	for _, c := range []struct {
		words        advice.Words
		wrong, right Options
		keys         string
	}{
		{advice.Words("Save the file with commas"), csvKeys("key;value\na;1\n"), csvKeys("key,value\na,1\n"), "/a=1"},
		{"or put the line sep=; above", csvKeys("key;value\na;1,5\n"), csvKeys("sep=;\nkey;value\na;1,5\n"), "/a=1,5"},
		{"semicolons or tabs", csvKeys("\"key\";\"value\"\n"), csvKeys("sep=;\n\"key\";\"value\"\na;1"), "/a=1"},
		{"semicolons or tabs", csvKeys("key\tvalue\r\na\t1\r\n"), csvKeys("key,value\na,1\n"), "/a=1"},
		{advice.Words("Delete these rows"), csvKeys("key,value\na,1\n,\n"), csvKeys("key,value\na,1\n"), "/a=1"},
		{advice.Words("delete any title above the names"), csvKeys("Keys,\nkey,value\na,1\n"), csvKeys("key,value\na,1\n"), "/a=1"},
		{"the header and line 2 have different numbers of cells: 1 and 2", csvKeys("Keys\nkey,value\n"), csvKeys("key,value\na,1\n"), "/a=1"},
		{"a value in column 3, which has no name", csvKeys("key,value,,\na,1,x,\n"), csvKeys("key,value,note,\na,1,x,\n"), "/a=1"},
		{`two columns named "key"`, csvKeys("key,value,key\n"), csvKeys("key,value\na,1\n"), "/a=1"},
		{advice.Words("or put the cell in double quotes"), csvKeys("key,value\na, 1\n"), csvKeys("key,value\na,\" 1\"\n"), "/a= 1"},
		{advice.Words("not UTF-8 text: save it as UTF-8"), csvKeys(utf16File("key,value\n")), csvKeys("key,value\na,é\n"), "/a=é"},
		{advice.Words("as a UTF-16 file does: save it as UTF-8"), csvKeys(utf16File("key,value\n")[2:]), csvKeys("key,value\na,1\n"), "/a=1"},
		{"as a UTF-16 file does", jsonKeys(utf16File(`{"a": 1}`)[2:]), jsonKeys(`{"a": 1}`), "/a=1"},
		{advice.Words("Delete or rename one of the two"), jsonKeys("{\"a\": 1,\n\"a\": 2}"), jsonKeys(`{"a": 1, "b": 2}`), "/a=1 /b=2"},
		{`k.yaml, line 2 ("a"). Only its last value`, yamlKeys("a: 1\n'a': 2\n"), yamlKeys("a: 1\n"), "/a=1"},
		{"This key is also in line 2", inMemory(`etcd_prefix "/" { values = {a = 1, "a" = 2} }`), inMemory(`etcd_prefix "/" { values = {a = 1} }`), "/a=1"},
		{`k.json, line 2 ("v"). Without quotes`, jsonKeys("{\n\"v\": 1.10}"), jsonKeys(`{"v": "1.10"}`), "/v=1.10"},
		{"not valid JSON near line 2", jsonKeys("{\n\"v\": “a”}"), jsonKeys(`{"v": "a"}`), "/v=a"},
		{advice.Words("or keep each document in a file of its own"), yamlKeys("a: 1\n---\n"), yamlKeys("a: 1\n"), "/a=1"},
		{advice.Words("Put the value in quotes, or write null"), yamlKeys("a: #fff\nb: 1\n"), yamlKeys("a: '#fff'\nb: null #x\n"), "/a=#fff"},
		{advice.Words("Replace it with a plain space"), yamlKeys("a:\u00a01\nb: 2\n"), yamlKeys("a: 1\nb: 2\n"), "/a=1 /b=2"},
		{advice.Words("or put the key in quotes"), yamlKeys("\u00a0a: 1\n"), yamlKeys("'\u00a0a': 1\n"), "/\u00a0a=1"},
		{advice.Words("Move << to the top of its mapping"), yamlKeys("a: 1\n<<: {a: 2}\n"), yamlKeys("<<: {a: 2}\na: 1\n"), "/a=1"},
		{advice.Words("If it is text, put it in quotes"), yamlKeys("a: 1e99999999\n"), yamlKeys("a: '1e99999999'\n"), "/a=1e99999999"},
	} {
		t.Run(string(c.words), func(t *testing.T) {
			c.words.In(t, complaints(c.wrong))
			givesKeys(t, c.right, c.keys)
		})
	}
}

func TestWarningsOnDocumentsKeepSecrets(t *testing.T) {
	const document = "quince: 0077665\n"
	told := complaints(withFile(inMemory(`etcd_user "u" { password = yamldecode(file("k.yaml")).quince }`), "k.yaml", document))
	told += complaints(withFile(inMemory(`locals { all = yamldecode(sensitive(file("k.yaml"))) }`), "k.yaml", document))
	if strings.Count(told, "not read as typed") != 2 || strings.Contains(told, "quince") || strings.Contains(told, "77665") {
		t.Error(told)
	}
}

func TestValuesAndPasswordsFromFiles(t *testing.T) {
	for _, block := range []string{
		`etcd_key "/a" { value = file("d/a") }`, `etcd_key "/a" { value_file = "d/a" }`, `etcd_prefix "/" { directory = "d" }`,
	} {
		keys, warnings := loadedKeys(t, withFile(inMemory(block), "d/a", "\uFEFFlive\r\n"))
		if advice.Words("Save the file that the value comes from").In(t, warnings); keys != "/a=\uFEFFlive\r\n" {
			t.Errorf("%s: got %q", block, keys)
		}
		givesKeys(t, withFile(inMemory(block), "d/a", "live\r\n"), "/a=live\r\n")
	}
	mentions(t, complaints(withFile(inMemory(`etcd_key "/a" { value_file = "a" }`), "a", utf16File("live"))), "byte order mark")

	user := func(password, content string) Options {
		return withFile(inMemory(`etcd_user "u" { password = `+password+` }`), "p", content)
	}
	advice.Words("Remove it, as in chomp(file(...))").In(t, complaints(user(`file("p")`, "quince\r\n")))
	advice.Words("Save the password's file as").In(t, complaints(user(`chomp(file("p"))`, "\uFEFFquince\r\n")))
	c, err := Load(user(`chomp(file("p"))`, "quince\r\n"), byAddress)
	if noError(t, err); c.AuthBlocks[0].User.Password != "quince" || c.Warnings() != "" {
		t.Errorf("got %q\n%s", c.AuthBlocks[0].User.Password, c.Warnings())
	}
}

func TestLeftoversInADirectory(t *testing.T) {
	with := func(name string) Options {
		return withFile(inMemory(`etcd_prefix "/" { directory = "full" }`), "full/"+name, "x")
	}
	for _, name := range []string{"a~", "#a#", "a.bak", "a.orig", "sub/Thumbs.db", "desktop.ini", "a:Zone.Identifier", "~$a.xlsx"} {
		told := complaints(with(name))
		advice.Words("or start their names with a dot").In(t, told)
		mentions(t, told, name)
	}
	for _, name := range []string{".a~", ".DS_Store", "._a", ".a.swp"} {
		givesKeys(t, with(name), "/a=1")
	}
}

func TestAuthorityFilesFromWindows(t *testing.T) {
	ca, err := pki.NewAuthority("own", time.Now())
	noError(t, err)
	o := inMemory(`etcd_cluster "main" { member "a" {}; tls { ca_cert_file = "ca.crt"; ca_key_file = "ca.key" } }`)
	c, err := Load(withFile(withFile(o, "ca.crt", "\uFEFF"+string(ca.Cert)), "ca.key", utf16File(string(ca.Key))), byAddress)
	if noError(t, err); c.Clusters[0].Spec.TLS.ClientCA.ID() != ca.ID() {
		t.Error("another CA was read")
	}
}

func TestAdviceOnSyntax(t *testing.T) {
	const heredoc = "etcd_key \"k\" { value = …\n  it's text\n  EOT\n}"
	followMistakes(t, []mistake{
		{advice.Words("Delete any space, quote or comment around the name"), heredoc, "<<-EOT ", either("<<-EOT", "<<EOT")},
		{"Invalid start of a heredoc", heredoc, "<<'EOT'", either("<<EOT")},
		{"Invalid start of a heredoc", heredoc, "<< EOT", either("<<EOT")},
		{"Invalid start of a heredoc", heredoc, "<<EOT # text", either("<<EOT")},
		{advice.Words("Save the file with LF or CRLF line ends"), `# a key…etcd_key "k" {value = 1}`, "\r", either("\n", "\r\n", "\r\r\n")},
	})
}

func TestListsWithSpacesAndALastComma(t *testing.T) {
	const urls = "http://192.0.2.1:2379,http://192.0.2.2:2379"
	for _, list := range []string{`"http://192.0.2.1:2379, http://192.0.2.2:2379,"`, `split(",", ",` + urls + `,\n")`, `"` + urls + `,,"`} {
		c, err := Load(inMemory(fmt.Sprintf(`etcd_service "a" { listen_client_urls = %s; advertise_client_urls = %[1]s }; `+
			`etcd_key "k" { endpoints = %[1]s; value = 1 }; backend "etcd" { endpoints = "http://192.0.2.9:2379, " }; `+
			`etcd_cluster "c" { version = "3.6.17\n"; member "b" { peer_port = 3380; client_port = 3379 }; tls { extra_sans = "a.test, b.test," } }`, list)), byAddress)
		noError(t, err)
		got := []string{
			c.Services[0].Spec.Settings.Text("listen_client_urls"), c.Keys[0].Connection.URLs, strings.Join(c.Backend.Etcd.Endpoints, ","),
			strings.Join(c.Clusters[0].Spec.TLS.ExtraSANs, ","), c.Members()[1].Installation.Version.String(),
		}
		if want := []string{urls, urls, "http://192.0.2.9:2379", "a.test,b.test", "3.6.17"}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", list, got, want)
		}
	}
}

func TestConfigFileNeedsNoAdvertisedURL(t *testing.T) {
	const service = `etcd_service "a" { version = "3.6.17"; listen_client_urls = "http://127.0.0.1:12379"; `
	accepted(t, inMemory(service+`config_file = "/etc/etcd/etcd.yml" }`))
	mentions(t, complaints(inMemory(service+"}")), "Missing advertise_client_urls")
}

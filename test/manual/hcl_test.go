package manual

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"filippo.io/age"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/etcdform/etcdform"
)

const cluster = `etcd_cluster "main" {
  version = "3.6.17"
  member "a" {}
  %s
}
`

// surroundings has a place for each kind of fragment that the manual shows, by the fragment's first word.
var surroundings = map[string]string{
	"ca_generation": fmt.Sprintf(cluster, "tls {\n%s\n}"),
	"maintenance":   cluster,
	"generation":    "etcd_certificate \"a\" {\ncluster = etcd_cluster.main\ndirectory = \"/a\"\n%s}\n",
	"dynamic":       "etcd_role \"a\" {\n%s}\n",
	"unit_options":  "etcd_service \"a\" {\n%s}\n",
	"depends_on":    "etcd_service \"a\" {}\netcd_key \"/ready\" { value = 1 }\netcd_key \"/a\" {\nvalue = 1\n%s}\n",
}

// complete adds what a block of the manual takes for granted: a block around it, a cluster, and variables.
func complete(code string) string {
	if around, ok := surroundings[strings.Fields(code)[0]]; ok {
		code = fmt.Sprintf(around, code)
	}
	if strings.Contains(code, "etcd_cluster.main") && !strings.Contains(code, `etcd_cluster "main"`) {
		code += fmt.Sprintf(cluster, "")
	}
	for _, used := range regexp.MustCompile(`\bvar\.(\w+)`).FindAllStringSubmatch(code, -1) {
		if declaration := fmt.Sprintf("variable %q", used[1]); !strings.Contains(code, declaration) {
			code += declaration + " {}\n"
		}
	}
	return code
}

func TestHCLLoads(t *testing.T) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	passwords := func(name string) (string, bool) {
		return "medlar-7c1e", strings.HasPrefix(name, "ETCDFORM_VAR_") && strings.HasSuffix(name, "_password")
	}
	for _, name := range pageNames(t) {
		for _, b := range slices.DeleteFunc(Read(t, name).Blocks, func(b Block) bool { return b.Language != "hcl" }) {
			t.Run(name+"/"+b.heading, func(t *testing.T) {
				if _, problems := hclsyntax.ParseConfig([]byte(b.Text), name, hcl.InitialPos); problems.HasErrors() {
					t.Fatal(problems)
				}
				if formatted := string(hclwrite.Format([]byte(b.Text))); formatted != b.Text {
					t.Errorf("etcdform fmt would write:\n%s", formatted)
				}
				files := fstest.MapFS{
					"main.hcl":   {Data: []byte(complete(b.Text))},
					"backup.pub": {Data: []byte(identity.Recipient().String() + "\n")},
					"token.bin":  {Data: []byte{0xff}},
				}
				if _, err := etcdform.Load(etcdform.Options{FS: files, Paths: []string{"main.hcl"}, LookupEnv: passwords}); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

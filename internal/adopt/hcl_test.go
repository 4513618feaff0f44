package adopt

import (
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// Text from a host stays a value or a comment.
func FuzzHCL(f *testing.F) {
	for _, seed := range []string{"", `a "b" \c`, "${file(\"/etc/shadow\")} %{ if x }", "a\nconfirm = false\r\n}", "*/ <<EOT", "$${a} $$${b}", "\u2028"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, found string) {
		if !utf8.ValidString(found) {
			return
		}
		a := text("a", found, 0)
		a.comment = found
		written := hclwrite.Format([]byte(block("member", "m", lines([]attribute{a, {name: "b", value: list([]string{found, found})}}))))
		file, problems := hclsyntax.ParseConfig(written, "", hcl.InitialPos)
		if problems.HasErrors() {
			t.Fatalf("%v in:\n%s", problems, written)
		}
		attributes := file.Body.(*hclsyntax.Body).Blocks[0].Body.Attributes
		want := cty.StringVal(found)
		for name, want := range map[string]cty.Value{"a": want, "b": cty.TupleVal([]cty.Value{want, want})} {
			if got, _ := attributes[name].Expr.Value(nil); len(attributes) != 2 || !got.RawEquals(want) {
				t.Fatalf("got %#v from:\n%s", got, written)
			}
		}
	})
}

func TestHoist(t *testing.T) {
	set := func(name, value string) attribute { return attribute{name: name, value: value, group: settingsGroup} }
	on := attribute{name: "on", value: "host.a"}
	own := [][]attribute{
		{on, set("all", "1"), set("most", "1"), set("some", "1"), set("each", "1")},
		{on, set("all", "1"), set("most", "1"), set("some", "1"), set("each", "2")},
		{on, set("all", "1"), set("most", "2"), set("each", "3")},
	}
	got := []string{lines(hoist(own)), lines(own[0]), lines(own[2])}
	// A member without a setting has etcd's default, which a shared line would change.
	want := []string{"all = 1\nmost = 1\n", "on = host.a\nsome = 1\neach = 1\n", "on = host.a\nmost = 2\neach = 3\n"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

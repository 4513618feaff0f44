package report

import (
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
)

func TestWrapKeepsWordsAndIndent(t *testing.T) {
	for _, color := range []bool{false, true} {
		var out strings.Builder
		Stream{Writer: &out, Color: color, Columns: 20}.hanging(4, dim, "# ", dim, "one two three four /a/path/that/is/too/long end")
		want := "    # one two three\n      four\n      /a/path/that/is/too/long\n      end\n"
		if got := ansi.Strip(out.String()); got != want {
			t.Errorf("got\n%s", got)
		}
	}
}

func TestWhatWrapKeepsWhole(t *testing.T) {
	for line, want := range map[string]string{
		"one two three (a b c) end":                "one two three\n(a b c) end",
		"one two three (a b c d":                   "one two three (a b c\nd",
		"one two three --lock-timeout":             "one two three\n--lock-timeout",
		"or run `etcdform plan --out FILE` again":  "or run\n`etcdform plan --out FILE`\nagain",
		`the value is "a \" b  c d" now`:           "the value is\n" + `"a \" b  c d" now`,
		"长长长长 长长长长 长长":                             "长长长长 长长长长\n长长",
		"twenty columns in it, and then some more": "twenty columns in\nit, and then some\nmore",
	} {
		if got := (Stream{Columns: 20}).wrap(line, 0); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestListsWrapAndCommandsDoNot(t *testing.T) {
	var out strings.Builder
	Stream{Writer: &out, Columns: 20}.Say("text\n  - an item that is too long\n  a command that is too long")
	expect(t, out.String(), "text\n  - an item that is\n    too long\n  a command that is too long\n")
}

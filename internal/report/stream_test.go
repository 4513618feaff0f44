package report

import (
	"strings"
	"testing"
)

func TestWrapKeepsWordsAndIndent(t *testing.T) {
	for _, color := range []bool{false, true} {
		var out strings.Builder
		Stream{Writer: &out, Color: color, Columns: 20}.hanging(4, dim, "# ", dim, "one two three four /a/path/that/is/too/long end")
		want := "    # one two three\n      four\n      /a/path/that/is/too/long\n      end\n"
		if got := escape.ReplaceAllString(out.String(), ""); got != want {
			t.Errorf("got\n%s", got)
		}
	}
}

func TestWrapKeepsParenthesesWhole(t *testing.T) {
	for line, want := range map[string]string{
		"one two three (a b c) end":                  "one two three\n(a b c) end",
		"one two three (far too long to keep whole)": "one two three (far\ntoo long to keep\nwhole)",
		"one two three (a b c d":                     "one two three (a b c\nd",
	} {
		if got := (Stream{Columns: 20}).wrap(line, 0); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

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

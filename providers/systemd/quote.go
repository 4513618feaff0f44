package systemd

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var plainWord = regexp.MustCompile(`^[\w/.,:=@+-]+$`)

// bare writes a path where a directive takes the rest of the line as it is,
// apart from specifiers.
func bare(path string) string { return strings.ReplaceAll(path, "%", "%%") }

// word writes one item of a list. Lists of paths know no C escapes, so checkPath
// keeps out what would need one.
func word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(text) + `"`
}

// argument writes one word of a command line, where variables are expanded too.
func argument(text string) string {
	var out strings.Builder
	for _, r := range word(text) {
		switch {
		case r == '$':
			out.WriteString("$$")
		case unicode.IsControl(r):
			for _, b := range []byte(string(r)) {
				fmt.Fprintf(&out, `\x%02x`, b)
			}
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

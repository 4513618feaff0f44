package systemd

import (
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/etcdform/etcdform/providers"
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

// blanks are all that systemd takes for white space.
const blanks = " \t\r\n"

// lineEnd is any one of the three terminators, or several different ones.
var lineEnd = regexp.MustCompile(`(?:\r\n?|\n\r?)\x00?|\x00`)

// directives yields the names and values in a unit file, whatever their section.
func directives(text string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		joined := ""
		for _, line := range append(lineEnd.Split(text, -1), "") {
			if start := strings.TrimLeft(line, blanks); strings.HasPrefix(start, "#") || strings.HasPrefix(start, ";") {
				continue
			}
			joined += strings.TrimPrefix(line, "\ufeff")
			if backslashes := len(joined) - len(strings.TrimRight(joined, `\`)); backslashes%2 == 1 {
				joined = joined[:len(joined)-1] + " "
				continue
			}
			if name, value, ok := strings.Cut(joined, "="); ok && !yield(strings.Trim(name, blanks), strings.Trim(value, blanks)) {
				return
			}
			joined = ""
		}
	}
}

// specifiers resolves those that follow from the unit's name, or are the same on
// every host.
func specifiers(s providers.Service) *strings.Replacer {
	return strings.NewReplacer("%%", "%", "%n", unitName(s), "%N", s.Unit, "%p", s.Unit, "%i", "", "%I", "",
		"%j", s.Unit[strings.LastIndex(s.Unit, "-")+1:], "%E", "/etc", "%S", "/var/lib", "%t", "/run", "%h", "/root")
}

// words splits a list at the blanks outside quotes. A backslash takes the next
// character as it is, unless cEscapes is set and the two start one of C's escapes.
func words(text string, cEscapes bool) (list []string) {
	for text = strings.TrimLeft(text, blanks); text != ""; text = strings.TrimLeft(text, blanks) {
		var item []byte
		for quote := byte(0); text != "" && (quote != 0 || strings.IndexByte(blanks, text[0]) < 0); {
			switch c := text[0]; {
			case c == '\\':
				item, text = appendEscaped(item, text, cEscapes)
				continue
			case quote == 0 && (c == '"' || c == '\''):
				quote = c
			case quote != 0 && c == quote:
				quote = 0
			default:
				item = append(item, c)
			}
			text = text[1:]
		}
		list = append(list, string(item))
	}
	return list
}

// appendEscaped takes the escape at the start of text.
func appendEscaped(item []byte, text string, cEscapes bool) (longer []byte, rest string) {
	r, multibyte, rest, err := strconv.UnquoteChar(text, 0)
	switch {
	case !cEscapes || err != nil:
		end := min(2, len(text))
		return append(item, text[1:end]...), text[end:]
	case multibyte:
		return append(item, string(r)...), rest
	}
	return append(item, byte(r)), rest
}

var (
	wholeVariable = regexp.MustCompile(`^\$(?:[^{$]|$)`)
	innerVariable = regexp.MustCompile(`\$\$|\$\{[^:}]*[:}]?`)
)

// expand does to a loaded command what systemd does when it runs it.
func expand(command, env []string) (argv []string) {
	values := map[string]string{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	substitute := func(reference string) string {
		if name, closed := strings.CutSuffix(reference[2:], "}"); closed {
			return values[name]
		} else if reference == "$$" {
			return "$"
		}
		return reference
	}
	for _, arg := range command {
		if wholeVariable.MatchString(arg) {
			argv = append(argv, words(values[arg[1:]], false)...)
		} else {
			argv = append(argv, innerVariable.ReplaceAllStringFunc(arg, substitute))
		}
	}
	return argv
}

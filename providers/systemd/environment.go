package systemd

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/etcdform/etcdform/internal/host"
)

var (
	escapeValue   = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", `$`, `\$`)
	unescapeValue = strings.NewReplacer(`\\`, `\`, `\"`, `"`, "\\`", "`", `\$`, `$`, "\\\n", "")
	// assignment captures a name, and a value in double, single or no quotes.
	assignment = regexp.MustCompile(`(?ms)^[ \t]*(\w+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|((?:[^\n\\]|\\.)*))`)
)

// renderEnvironment writes an EnvironmentFile. Unlike a unit, it has no
// specifiers or C escapes, and a quoted value may span lines.
func renderEnvironment(env []string) []byte {
	out := []byte(header + "\n")
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		out = fmt.Appendf(out, "%s=\"%s\"\n", name, escapeValue.Replace(value))
	}
	return out
}

// parseEnvironment reads renderEnvironment's files exactly, and the usual forms
// in those that others wrote.
func parseEnvironment(file []byte) []string {
	var env []string
	for _, found := range assignment.FindAllStringSubmatch(string(file), -1) {
		env = append(env, found[1]+"="+unescapeValue.Replace(found[2]+strings.TrimSpace(found[4]))+found[3])
	}
	return env
}

// showNames stands in for the file in a diff, since values may be secrets.
func showNames(file []byte) string {
	var out strings.Builder
	for _, entry := range parseEnvironment(file) {
		if name, _, _ := strings.Cut(entry, "="); !strings.HasPrefix(name, "ETCDFORM_") {
			out.WriteString(name + "=(hidden)\n")
		}
	}
	return out.String()
}

func (m *Manager) readEnvironment(ctx context.Context, path string) ([]string, error) {
	file, err := m.host.ReadFile(ctx, path)
	return parseEnvironment(file), host.UnlessAbsent(err)
}

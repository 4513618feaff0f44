package backup

import (
	"context"
	"encoding/csv"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
)

// The real sh reads the script's settings as they were given, and a mount is the CSV that Docker expects.
// Only the assignments and one function that prints are run.
func FuzzBackupScript(f *testing.F) {
	for _, seed := range []string{"/srv/backup", "'", `a,"b" \c`, "$HOME `a` $(b) *", "a\nkeep=0", "%s é"} {
		f.Add(seed)
	}
	// Only literal words reach the shell, so that a fault in the quoting cannot run the input.
	settings := regexp.MustCompile(`\n\n((?:[a-z]+=(?:'[^']*'|\\'|\d)+\n)+)work=\$directory`)
	var template strings.Builder
	if err := backupScript.Execute(&template, backupScriptData{Docker: true}); err != nil {
		f.Fatal(err)
	}
	bind := regexp.MustCompile(`(?m)^bind\(\).*\n`).FindString(template.String())
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "\x00") || len(text) > 1000 {
			return
		}
		var script strings.Builder
		err := backupScript.Execute(&script, backupScriptData{
			backupAccess: backupAccess{Endpoint: text, CA: text, Cert: text, Key: text},
			Cluster:      text, Directory: text, Prefix: text, Member: text, Keep: 7,
		})
		found := settings.FindStringSubmatch(script.String())
		if err != nil || found == nil {
			t.Fatalf("the settings are more than literal words (%v):\n%s", err, script.String())
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		const show = `printf '%s\0' "$keep" "$cluster" "$directory" "$prefix" "$member" "$endpoint" "$ca" "$cert" "$key"; bind "$ca" /ca.crt`
		out, err := exec.CommandContext(ctx, "sh", "-c", "export LC_ALL=C\n"+bind+found[1]+show).Output()
		mount, ok := strings.CutPrefix(string(out), "7\x00"+strings.Repeat(text+"\x00", 8))
		if err != nil || !ok {
			t.Fatalf("%q is read as %q, %v", text, out, err)
		}
		// Settings refuse a path with a control character.
		fields, err := csv.NewReader(strings.NewReader(mount)).Read()
		if !strings.ContainsFunc(text, unicode.IsControl) && !slices.Equal(fields, []string{"type=bind", "source=" + text, "target=/ca.crt"}) {
			t.Errorf("the mount of %q is read as %q, %v", text, fields, err)
		}
	})
}

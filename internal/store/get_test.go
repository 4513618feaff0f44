package store

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
)

func TestAKeyAsPeoplePasteIt(t *testing.T) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "backup.key")
	for _, form := range []string{"KEY", "\uFEFFKEY", "# a comment\r\nKEY\r\n", "# a comment\rKEY\r", "  # a comment \n \n\tKEY  \n \n"} {
		if err := os.WriteFile(file, []byte(strings.Replace(form, "KEY", key.String(), 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		if ids, err := ReadIdentities([]string{file}); err != nil || !slices.Equal(ids.publicKeys(), []string{key.Recipient().String()}) {
			t.Errorf("%q: got %q, %v", form, ids.publicKeys(), err)
		}
	}
}

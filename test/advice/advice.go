// Package advice ties each message that tells the user to do something to a test that does it.
//
// Such a test provokes the message, checks for it with Words.In, does what the message says, and then checks that the
// run succeeds and the data is intact. TestEveryAdviceIsFollowed reads the source, and fails for a message that no test
// names.
package advice

import (
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/hint"
)

// Words are a part of one message's text in the source, with no formatting verb, that no other message has. Only a
// conversion of a literal counts: advice.Words("mount the disk").
type Words string

// In ends the test unless the output has the words. Line breaks and indentation do not count.
func (w Words) In(t testing.TB, output string) {
	t.Helper()
	if w == "" {
		t.Fatal("empty words would match any output")
	}
	if !strings.Contains(flat(spell(output)), flat(string(w))) {
		t.Fatalf("want the advice %q in:\n%s", w, output)
	}
}

// spell is for the output of an inner package, which has hints in place of commands and flags.
var spell = hint.Speller(true)

func flat(text string) string { return strings.Join(strings.Fields(text), " ") }

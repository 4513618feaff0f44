package advice

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// notAdvice reads the texts that only look like advice. A line has a part of one, and # starts a comment.
func notAdvice(t *testing.T) (words []literal) {
	t.Helper()
	files, err := filepath.Glob("testdata/not-advice*.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for i, line := range strings.Split(string(text), "\n") {
			if line != "" && !strings.HasPrefix(line, "#") {
				words = append(words, literal{text: line, file: "test/advice/" + file, line: i + 1})
			}
		}
	}
	return words
}

// With -v, this lists every message with the tests that follow it.
func TestEveryAdviceIsFollowed(t *testing.T) {
	all := readSource(t, "../..")
	messages, words := all.messages, all.words
	followers := map[string][]string{}
	for _, w := range append(words, notAdvice(t)...) {
		var texts []string
		for _, m := range messages {
			if strings.Contains(flat(m.text), flat(w.text)) && !slices.Contains(texts, m.text) {
				texts = append(texts, m.text)
			}
		}
		if len(texts) != 1 {
			t.Errorf("%s:%d: %q must name one message, and is in %d: %q", w.file, w.line, w.text, len(texts), texts)
			continue
		}
		followers[texts[0]] = append(followers[texts[0]], strings.TrimSpace(w.file+" "+w.function))
	}
	for _, m := range messages {
		if tests := slices.Compact(followers[m.text]); len(tests) == 0 {
			t.Errorf("%s:%d: no test follows the advice in %q", m.file, m.line, m.text)
		} else if testing.Verbose() {
			t.Logf("%s:%d: %q\n\t%s", m.file, m.line, m.text, strings.Join(tests, ", "))
		}
	}
}

func TestWhatCountsAsAdvice(t *testing.T) {
	for text, want := range map[string]bool{
		"the disk is full: free some space":       true,
		"It is gone. Bring it back, then apply":   true,
		"Give each member its own port.":          true,
		"its timer is off: etcdform apply starts": true,
		"create directory %s":                     false,
		"read the clock: %w":                      false,
		"member %s does not serve":                false,
	} {
		if got := givesAdvice(text, false); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}

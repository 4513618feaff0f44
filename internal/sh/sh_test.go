package sh

import "testing"

func TestQuote(t *testing.T) {
	if got, want := Quote("a", "", "it's $x"), `'a' '' 'it'\''s $x'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for word, want := range map[string]string{"/var/lib/a-1": "/var/lib/a-1", "": "''", "a b": "'a b'", "a\n": "'a\n'", "~": "'~'"} {
		if got := QuoteIfNeeded(word); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

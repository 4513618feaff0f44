package textfile

import "testing"

func TestDecode(t *testing.T) {
	for raw, want := range map[string]string{
		"é\r\n": "é\r\n", "\xef\xbb\xbfé": "é", "\xff\xfe\xe9\x00": "é", "\xfe\xff\x00\xe9": "é", "\x00\xff": "\x00\xff", "": "",
	} {
		if got := string(Decode([]byte(raw))); got != want {
			t.Errorf("%q: got %q, want %q", raw, got, want)
		}
	}
}

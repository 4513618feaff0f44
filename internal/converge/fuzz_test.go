package converge

import (
	"bytes"
	"testing"
)

// A sealed text comes back intact, and no longer is with a byte changed, added or removed.
func FuzzSeal(f *testing.F) {
	for _, text := range []string{"", "a\n", "no line end", string(Seal([]byte("sealed twice\n")))} {
		f.Add([]byte(text), uint16(0), byte('#'))
		f.Add([]byte(text), uint16(len(Seal([]byte(text)))-1), byte(' '))
	}
	f.Fuzz(func(t *testing.T, text []byte, at uint16, to byte) {
		sealed := Seal(text)
		if got, intact := Unseal(sealed); !intact || !bytes.Equal(got, text) {
			t.Errorf("%q comes back as %q, %t", text, got, intact)
		}
		i := int(at) % len(sealed)
		for _, parts := range [][][]byte{{sealed[:i], {to}, sealed[i+1:]}, {sealed[:i+1], {to}, sealed[i+1:]}, {sealed[:i], sealed[i+1:]}} {
			edited := bytes.Join(parts, nil)
			if _, intact := Unseal(edited); intact != bytes.Equal(edited, sealed) {
				t.Errorf("%q: intact is %t", edited, intact)
			}
		}
	})
}

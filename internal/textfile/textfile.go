// Package textfile reads text files that an editor or PowerShell may have saved with a byte order mark.
package textfile

import (
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns UTF-8 without a byte order mark. Bytes that start with no mark are returned as they are.
func Decode(raw []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw) // neither decoder fails
	return text
}

// Read returns the decoded content of a file.
func Read(name string) ([]byte, error) {
	raw, err := os.ReadFile(name)
	return Decode(raw), err
}

package lang

import (
	"bytes"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	charset "golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

var (
	utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	utf16BE = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
)

// encoding is how a file differs from UTF-8 with LF line ends.
type encoding struct {
	utf16     charset.Encoding
	bom, crlf bool
}

// decode returns raw as UTF-8 with LF line ends and no byte order mark.
func decode(name string, raw []byte) ([]byte, encoding, *hcl.Diagnostic) {
	text, e := raw, encoding{utf16: detectUTF16(raw)}
	if e.utf16 != nil {
		// The decoder never fails: it writes U+FFFD for an invalid unit, which then does not encode as it was.
		text, _ = e.utf16.NewDecoder().Bytes(raw)
		if again := e.encode(text); !bytes.Equal(again, raw) {
			same := 0
			for same < min(len(again), len(raw)) && again[same] == raw[same] {
				same++
			}
			valid, _ := e.utf16.NewDecoder().Bytes(raw[:same])
			return nil, e, encodingError(name, valid, "UTF-16")
		}
	}
	if !utf8.Valid(text) {
		valid, _, _ := transform.Bytes(charset.UTF8Validator, text)
		return nil, e, encodingError(name, valid, "UTF-8")
	}
	text, e.bom = bytes.CutPrefix(text, []byte(byteOrderMark))
	if crlf := bytes.Count(text, []byte("\r\n")); crlf > 0 {
		e.crlf = 2*crlf >= bytes.Count(text, []byte("\n"))
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	} else if !bytes.Contains(text, []byte("\n")) {
		// With CR alone as the line end, a first comment would swallow the file.
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return text, e, nil
}

func (e encoding) encode(text []byte) []byte {
	if e.crlf {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	if e.bom {
		text = append([]byte(byteOrderMark), text...)
	}
	if e.utf16 != nil {
		text, _ = e.utf16.NewEncoder().Bytes(text) // UTF-16 can encode any text
	}
	return text
}

// detectUTF16 recognises UTF-16 by its byte order mark, or by the zero half of
// the ASCII character that a configuration starts with.
func detectUTF16(raw []byte) charset.Encoding {
	switch {
	case len(raw) < 2:
		return nil
	case raw[0] == 0xFF && raw[1] == 0xFE, raw[0] != 0 && raw[1] == 0:
		return utf16LE
	case raw[0] == 0xFE && raw[1] == 0xFF, raw[0] == 0 && raw[1] != 0:
		return utf16BE
	}
	return nil
}

func encodingError(name string, valid []byte, expected string) *hcl.Diagnostic {
	return errorAt(hcl.Range{}, "Invalid character encoding", "%s line %d is not valid %s. Save the file as UTF-8.",
		name, 1+bytes.Count(valid, []byte("\n")), expected)
}

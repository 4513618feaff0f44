package lang

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
)

const byteOrderMark = "\uFEFF"

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// encoding is how a file differs from UTF-8 with LF line ends.
type encoding struct {
	utf16     byteOrder
	bom, crlf bool
}

// decode returns raw as UTF-8 with LF line ends and no byte order mark.
func decode(name string, raw []byte) ([]byte, encoding, *hcl.Diagnostic) {
	text, e := raw, encoding{utf16: utf16Order(raw)}
	if e.utf16 != nil {
		var ok bool
		if text, ok = fromUTF16(raw, e.utf16); !ok {
			return nil, e, encodingError(name, text, "UTF-16")
		}
	}
	if !utf8.Valid(text) {
		return nil, e, encodingError(name, validPrefix(text), "UTF-8")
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
	if e.utf16 == nil {
		return text
	}
	var raw []byte
	for _, unit := range utf16.Encode(bytes.Runes(text)) {
		raw = e.utf16.AppendUint16(raw, unit)
	}
	return raw
}

// utf16Order recognises UTF-16 by its byte order mark, or by the zero half of
// the ASCII character that a configuration starts with.
func utf16Order(raw []byte) byteOrder {
	switch {
	case len(raw) < 2:
		return nil
	case raw[0] == 0xFF && raw[1] == 0xFE, raw[0] != 0 && raw[1] == 0:
		return binary.LittleEndian
	case raw[0] == 0xFE && raw[1] == 0xFF, raw[0] == 0 && raw[1] != 0:
		return binary.BigEndian
	}
	return nil
}

// fromUTF16 returns the text up to the first invalid unit, if there is one.
func fromUTF16(raw []byte, order byteOrder) (text []byte, ok bool) {
	for len(raw) >= 2 {
		r := rune(order.Uint16(raw))
		raw = raw[2:]
		if utf16.IsSurrogate(r) {
			if len(raw) < 2 {
				return text, false
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(raw))); r == utf8.RuneError {
				return text, false
			}
			raw = raw[2:]
		}
		text = utf8.AppendRune(text, r)
	}
	return text, len(raw) == 0
}

func validPrefix(text []byte) []byte {
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && size == 1 {
			return text[:i]
		}
		i += size
	}
	return text
}

func encodingError(name string, before []byte, charset string) *hcl.Diagnostic {
	return errorAt(hcl.Range{}, "Invalid character encoding", "%s line %d is not valid %s. Save the file as UTF-8.",
		name, 1+bytes.Count(before, []byte("\n")), charset)
}

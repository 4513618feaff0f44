package record

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Format is the version of the stored form.
const Format = 1

// The reasons for which a stored record cannot be used, or replaced.
var (
	ErrDamaged = errors.New("it is damaged: restore a copy, or move it away and apply, which writes a new one" +
		" (but creates a new, empty cluster in place of one that no host has)")
	ErrNewer = errors.New("it was written by a newer etcdform")
)

// An envelope keeps the checksum independent of the fields that a version knows.
type envelope struct {
	Format   int             `json:"format"`
	Checksum string          `json:"checksum"`
	Record   json.RawMessage `json:"record"`
}

// readableSize is the size up to which a record is indented for people.
const readableSize = 1 << 20

// Encode returns the stored form of r.
func Encode(r *Record) ([]byte, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	stored := slices.Concat(compactHead(body), body, []byte(compactTail))
	if len(body) > readableSize {
		return stored, nil
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, stored, "", "  ")
	return indented.Bytes(), err
}

// compactHead and compactTail are the envelope around a body, without spaces.
func compactHead(body []byte) []byte {
	return fmt.Appendf(nil, `{"format":%d,"checksum":%q,"record":`, Format, checksum(body))
}

const compactTail = "}\n"

// Decode reads the stored form, or returns ErrDamaged or ErrNewer.
func Decode(stored []byte) (*Record, error) {
	body, err := unwrap(stored)
	if err != nil {
		return nil, err
	}
	var r Record
	if json.Unmarshal(body, &r) != nil {
		return nil, ErrDamaged
	}
	return &r, nil
}

// unwrap returns the body of an envelope, if its format and checksum are right.
func unwrap(stored []byte) ([]byte, error) {
	// The body of a compact one is found without parsing it.
	if rest, size := bytes.TrimSuffix(stored, []byte(compactTail)), len(compactHead(nil)); len(rest) > size && len(rest) < len(stored) {
		if body := rest[size:]; bytes.Equal(rest[:size], compactHead(body)) {
			return body, nil
		}
	}
	var e envelope
	// A newer format may give the other fields other types.
	err := json.Unmarshal(stored, &e)
	if e.Format > Format {
		return nil, fmt.Errorf("%w (format %d; this one reads %d): upgrade etcdform", ErrNewer, e.Format, Format)
	}
	var body bytes.Buffer
	if err != nil || e.Format < 1 || json.Compact(&body, e.Record) != nil || checksum(body.Bytes()) != e.Checksum {
		return nil, ErrDamaged
	}
	return body.Bytes(), nil
}

func checksum(body []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(body)) }

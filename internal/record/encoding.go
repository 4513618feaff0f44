package record

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
)

// Format is the version of the stored form.
const Format = 1

// The reasons for which a stored record cannot be used, or replaced.
var (
	ErrDamaged = errors.New("it is damaged")
	ErrNewer   = errors.New("it was written by a newer etcdform")
)

// An envelope keeps the checksum independent of the fields that a version knows.
type envelope struct {
	Format   int             `json:"format"`
	Checksum string          `json:"checksum"`
	Record   json.RawMessage `json:"record"`
}

func encode(r *Record) ([]byte, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	stored, err := json.MarshalIndent(envelope{Format, checksum(body), body}, "", "  ")
	return append(stored, '\n'), err
}

func decode(stored []byte) (*Record, error) {
	var e envelope
	// A newer format may give the other fields other types.
	err := json.Unmarshal(stored, &e)
	if e.Format > Format {
		return nil, fmt.Errorf("%w (format %d; this one reads %d): upgrade etcdform", ErrNewer, e.Format, Format)
	}
	var body bytes.Buffer
	var r Record
	if err != nil || e.Format < 1 || json.Compact(&body, e.Record) != nil ||
		checksum(body.Bytes()) != e.Checksum || json.Unmarshal(e.Record, &r) != nil {
		return nil, damaged()
	}
	return &r, nil
}

func damaged() error {
	return fmt.Errorf("%w: restore a copy, or move it away and apply, which writes a new one"+
		" (but founds anew any cluster that no host has)", ErrDamaged)
}

func checksum(body []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(body)) }

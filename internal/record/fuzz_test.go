package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func mustEncode(t *testing.T, r *Record) []byte {
	stored, err := Encode(r)
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

// A record comes back as it was stored. Cut short, or with a byte changed, it is refused or still the same.
func FuzzDamage(f *testing.F) {
	for at := range uint16(12) {
		f.Add(uint64(1)<<63+1, "<a> & \u2028\"é\\", []byte("\xff\x00/key"), at*59+14, byte('2'))
	}
	f.Fuzz(func(t *testing.T, serial uint64, text string, key []byte, at uint16, to byte) {
		text = strings.ToValidUTF8(text, "")
		want := &Record{Serial: serial, Files: []string{text}, Clusters: []Cluster{{Address: text, Local: true}}, Resources: []Resource{
			{Address: text, Key: &Key{Name: key}}, {Prefix: &Prefix{Key: Key{Name: key, Cluster: text}, Keys: [][]byte{key}}},
		}}
		stored := mustEncode(t, want)
		changed, i := slices.Clone(stored), int(at)%len(stored)
		changed[i] = to
		for _, file := range [][]byte{stored, changed, stored[:i], slices.Delete(slices.Clone(stored), i, i+1)} {
			got, err := Decode(file)
			if refused := errors.Is(err, ErrDamaged) || errors.Is(err, ErrNewer); refused && !bytes.Equal(file, stored) {
				continue
			}
			if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("%v\n%s\nfrom\n%s", err, diff, file)
			}
		}
	})
}

// Any content that decodes is stored again without loss. The checksum is made right, so that the content is reached.
func FuzzContent(f *testing.F) {
	for _, seed := range []string{
		`{}`, `null`, `[]`, `{"serial":-1}`, `{"serial":7,"later":true,"files":["\ud800"]}`,
		`{"resources":[{"address":"a","prefix":{"name":"/w==","keys":[null,""]},"members":[{"name":"m","installation":{}}]}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		var compact bytes.Buffer
		_ = json.Compact(&compact, content)
		r, err := Decode(fmt.Appendf(nil, `{"format": 1, "checksum": %q, "record": %s}`, checksum(compact.Bytes()), content))
		if err != nil {
			if json.Unmarshal(content, new(Record)) == nil && len(content) < 5000 {
				t.Errorf("%s is refused: %v", content, err)
			}
			return
		}
		again, err := Decode(mustEncode(t, r))
		if diff := cmp.Diff(r, again, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	})
}

func TestLargeRecordIsChecked(t *testing.T) {
	stored, _ := Encode(&Record{Files: []string{strings.Repeat("a", readableSize)}})
	if r, err := Decode(stored); err != nil || len(r.Files[0]) != readableSize {
		t.Fatal(err)
	}
	for _, c := range []struct {
		old, new string
		want     error
	}{{"aaa", "aba", ErrDamaged}, {"}\n", "", ErrDamaged}, {`"format":1`, `"format":2`, ErrNewer}, {`"files":`, `"files": `, nil}} {
		if _, err := Decode([]byte(strings.Replace(string(stored), c.old, c.new, 1))); !errors.Is(err, c.want) {
			t.Errorf("with %q for %q: got %v, want %v", c.new, c.old, err, c.want)
		}
	}
}

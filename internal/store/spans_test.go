package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/spec"
)

const lastRevision = 60

// timeOf has a write every ten minutes.
func timeOf(revision int64) time.Time {
	return time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(revision) * 10 * time.Minute)
}

// drawStore has segments that overlap and have gaps, and backups, newest first, of which some are of no use.
func drawStore(t *rapid.T) (backups []Backup, segments []Segment) {
	revision, cluster := rapid.Int64Range(1, lastRevision), rapid.SampledFrom([]string{"a1", "a1", "a1", "b2"})
	for i := range rapid.IntRange(1, 6).Draw(t, "backups") {
		b := Backup{Manifest: Manifest{ID: fmt.Sprint(i), ClusterID: cluster.Draw(t, "cluster"), Revision: revision.Draw(t, "revision")}}
		if b.Time = timeOf(b.Revision).Add(time.Minute); rapid.IntRange(0, 5).Draw(t, "fault") == 5 {
			b.Fault = errNoManifest
		}
		backups = append(backups, b)
	}
	for range rapid.IntRange(0, 25).Draw(t, "segments") {
		s := Segment{ClusterID: cluster.Draw(t, "cluster"), First: revision.Draw(t, "first")}
		s.Last = min(lastRevision, s.First+rapid.Int64Range(0, 8).Draw(t, "length"))
		s.Time = timeOf(s.Last)
		segments = append(segments, s)
	}
	slices.SortFunc(segments, func(a, b Segment) int { return cmp.Compare(a.First, b.First) })
	return newestFirst(backups), segments
}

// restorable is the manual's rule, one revision at a time.
func restorable(backups []Backup, segments []Segment, revision int64) bool {
	if slices.ContainsFunc(backups, func(b Backup) bool { return b.ClusterID == "a1" && b.Fault == nil && b.Revision == revision }) {
		return true
	}
	logged := slices.ContainsFunc(segments, func(s Segment) bool { return s.ClusterID == "a1" && s.First <= revision && revision <= s.Last })
	return logged && restorable(backups, segments, revision-1)
}

func TestSpansHaveExactlyWhatCanBeRestored(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		backups, segments := drawStore(t)
		spans := Spans(backups, segments)
		for revision := int64(1); revision <= lastRevision; revision++ {
			at := slices.IndexFunc(spans, func(s Span) bool {
				return s.ClusterID == "a1" && s.From.Revision <= revision && revision <= s.To.Revision
			})
			if (at >= 0) != restorable(backups, segments, revision) {
				t.Fatalf("revision %d is in a span: %t", revision, at >= 0)
			} else if at < 0 {
				continue
			}
			for _, target := range []Target{{Revision: revision}, {Time: timeOf(revision).Add(5 * time.Minute)}} {
				reached := spans[at].Base(target).Revision
				for _, s := range spans[at].Between(reached, target) {
					for next := reached + 1; s.ClusterID == "a1" && s.First <= next && next <= s.Last && target.Includes(next, timeOf(next)); next++ {
						reached = next
					}
				}
				if reached != revision {
					t.Fatalf("the way to %+v ends at revision %d", target, reached)
				}
			}
		}
	})
}

func TestPruningTheLogKeepsTheLastHours(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		backups, segments := drawStore(t)
		pushed := Manifest{ID: "pushed", ClusterID: "a1", Revision: lastRevision, Time: timeOf(lastRevision).Add(time.Minute)}
		backups, keep := append([]Backup{{Manifest: pushed}}, backups...), drawKeep(t)
		expired := ExpiredSegments(segments, backups, pushed, keep)
		left := slices.DeleteFunc(slices.Clone(segments), func(s Segment) bool { return slices.Contains(expired, s) })
		if slices.ContainsFunc(expired, func(s Segment) bool { return s.ClusterID != "a1" }) {
			t.Fatal("another cluster's log is deleted")
		}
		for revision := lastRevision - 6*int64(keep.Hourly); revision <= lastRevision; revision++ {
			if restorable(backups, segments, revision) && !restorable(backups, left, revision) {
				t.Fatalf("revision %d can no longer be restored", revision)
			}
		}
	})
}

var fixtureRevisions = []snapshot.Revision{
	{Number: 7, Time: timeOf(7), Late: true, Changes: []snapshot.KeyChange{{Key: []byte("/a\xff"), Value: []byte("\x00v"), Lease: 1<<62 + 1, TTL: 30}}},
	{Number: 8, Time: timeOf(8), Changes: []snapshot.KeyChange{{Key: []byte("/a\xff"), Deleted: true}, {Key: []byte("/empty")}}},
}

func logIn(t *testing.T, dir string) (Log, []Segment) {
	t.Helper()
	log, err := OpenLog(t.Context(), &spec.Store{URL: dir}, "main")
	if err != nil {
		t.Fatal(err)
	}
	segments, err := log.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return log, segments
}

func TestAChangeLogOfFormat1(t *testing.T) {
	ids, err := ReadIdentities([]string{"../../test/testdata/backup/format-1/backup.key"})
	if err != nil {
		t.Fatal(err)
	}
	log, segments := logIn(t, "testdata/format-1")
	if len(segments) != 2 {
		t.Fatalf("want an encrypted and a plain segment: %+v", segments)
	}
	for _, s := range segments {
		got, err := log.Get(t.Context(), s, ids)
		if diff := gocmp.Diff(fixtureRevisions, got); err != nil || diff != "" || !s.Time.Equal(timeOf(8)) {
			t.Errorf("%s: %v\n%s", s.Name, err, diff)
		}
	}
}

func TestASegmentThatIsNotWhatItsNameSays(t *testing.T) {
	const name = "a1-0000000000000000007-0000000000000000008-20270101T012000.000Z.jsonl.zst"
	const header = `{"format":1,"cluster_id":"a1","first":7,"last":8}`
	for text, want := range map[string]error{
		header + `{"revision":7}{"revision":8}`:                                 nil,
		header + `{"revision":7}`:                                               ErrDamaged,
		header + `{"revision":7}{"revision":9}`:                                 ErrDamaged,
		strings.Replace(header, "a1", "b2", 1) + `{"revision":7}{"revision":8}`: ErrDamaged,
		`{"format":2,"first":"seven"}`:                                          ErrNewer,
		"":                                                                      ErrDamaged,
	} {
		var compressed bytes.Buffer
		dir := filepath.Join(t.TempDir(), "main/changes")
		err := errors.Join(Compress(&compressed, strings.NewReader(text)), os.MkdirAll(dir, 0o700),
			os.WriteFile(filepath.Join(dir, name), compressed.Bytes(), 0o600))
		if err != nil {
			t.Fatal(err)
		}
		log, segments := logIn(t, filepath.Join(dir, "../.."))
		if _, err := log.Get(t.Context(), segments[0], nil); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", text, err, want)
		}
	}
}

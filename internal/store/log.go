package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/spec"
)

// A Log is the change log of all clusters of one name, in a folder beside their backups.
type Log struct{ folder Store }

// OpenLog sends nothing to the store yet. Close the result.
func OpenLog(ctx context.Context, s *spec.Store, cluster string) (Log, error) {
	folder, err := Open(ctx, s, cluster+"/changes")
	return Log{folder}, err
}

// Close ends the connections. The zero Log has none.
func (l Log) Close() { l.folder.Close() }

// A Segment is an object of the log, with every revision from First to Last. Its name says all of this, so that a machine
// without the private key can tell what can be restored.
type Segment struct {
	Name, ClusterID string
	First, Last     int64
	// Time is when the revision Last was received.
	Time time.Time
}

const (
	segmentFormat = 1
	segmentStamp  = "20060102T150405.000Z"
	ageSuffix     = ".age"
)

var segmentName = regexp.MustCompile(`^([0-9a-f]{1,16})-(\d{19})-(\d{19})-(\d{8}T\d{6}\.\d{3}Z)\.jsonl\.zst(\.age)?$`)

// segmentHeader is the first line. Each later one is a snapshot.Revision.
type segmentHeader struct {
	Format    int    `json:"format"`
	ClusterID string `json:"cluster_id"`
	First     int64  `json:"first"`
	Last      int64  `json:"last"`
}

// List returns the segments by their first revision, and ignores other objects.
func (l Log) List(ctx context.Context) (segments []Segment, err error) {
	objects, err := l.folder.Bucket.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", l.folder.URL, err)
	}
	for _, o := range objects {
		name := segmentName.FindStringSubmatch(o.Name)
		if name == nil {
			continue
		}
		first, firstErr := strconv.ParseInt(name[2], 10, 64)
		last, lastErr := strconv.ParseInt(name[3], 10, 64)
		ended, timeErr := time.Parse(segmentStamp, name[4])
		if cmp.Or(firstErr, lastErr, timeErr) == nil && first <= last {
			segments = append(segments, Segment{Name: o.Name, ClusterID: name[1], First: first, Last: last, Time: ended})
		}
	}
	slices.SortFunc(segments, func(a, b Segment) int { return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(b.Last, a.Last)) })
	return segments, nil
}

// Put stores revisions that follow one another, as one segment.
func (l Log) Put(ctx context.Context, clusterID string, revisions []snapshot.Revision, publicKeys []string) error {
	recipients, err := parseRecipients(publicKeys)
	if err != nil {
		return err
	}
	last := revisions[len(revisions)-1]
	header := segmentHeader{Format: segmentFormat, ClusterID: clusterID, First: revisions[0].Number, Last: last.Number}
	name := fmt.Sprintf("%s-%019d-%019d-%s.jsonl.zst", clusterID, header.First, header.Last, last.Time.UTC().Format(segmentStamp))
	if recipients != nil {
		name += ageSuffix
	}
	object, err := encodeSegment(header, revisions, recipients)
	if err != nil {
		return err
	}
	if err := l.folder.Bucket.Put(ctx, name, object, int64(object.Len())); err != nil {
		return fmt.Errorf("upload to %s: %w", l.folder.URL, err)
	}
	return nil
}

func encodeSegment(header segmentHeader, revisions []snapshot.Revision, recipients []age.Recipient) (*bytes.Reader, error) {
	var compressed, object bytes.Buffer
	compressor, err := zstd.NewWriter(&compressed, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10))
	if err != nil {
		return nil, err
	}
	lines := json.NewEncoder(compressor)
	err = lines.Encode(header)
	for _, revision := range revisions {
		err = cmp.Or(err, lines.Encode(revision))
	}
	if err := cmp.Or(err, compressor.Close()); err != nil {
		return nil, err
	}
	err = encrypt(&object, recipients, &compressed)
	return bytes.NewReader(object.Bytes()), err
}

// Get returns all of a segment's revisions, or an error.
func (l Log) Get(ctx context.Context, s Segment, ids Identities) (revisions []snapshot.Revision, err error) {
	owner := Backup{Manifest: Manifest{ID: "segment " + s.Name}}
	if !strings.HasSuffix(s.Name, ageSuffix) {
		ids = nil
	} else if len(ids) == 0 {
		return nil, wrongIdentity(owner, ids)
	}
	var header segmentHeader
	err = l.folder.getPart(ctx, owner, s.Name, Part{}, ids, func(from io.Reader) error {
		var text bytes.Buffer
		if err := decompress(&text, from); err != nil {
			return err
		}
		lines := json.NewDecoder(&text)
		if err := lines.Decode(&header); header.Format > segmentFormat {
			return nil
		} else if err != nil || header != (segmentHeader{segmentFormat, s.ClusterID, s.First, s.Last}) {
			return errors.New("its first line does not match its name")
		}
		for number := s.First; number <= s.Last; number++ {
			var revision snapshot.Revision
			if err := lines.Decode(&revision); err != nil || revision.Number != number {
				return fmt.Errorf("it lacks revision %d", number)
			}
			revisions = append(revisions, revision)
		}
		return nil
	})
	if header.Format > segmentFormat {
		return nil, fmt.Errorf("%s/%s is in format %d, and %w", l.folder.URL, s.Name, header.Format, ErrNewer)
	}
	return revisions, err
}

// Delete removes segments in order, so that a run that is killed leaves no hole among the rest.
func (l Log) Delete(ctx context.Context, segments []Segment) error {
	l.folder.Bucket.Sweep(ctx, segmentName.MatchString)
	for _, s := range segments {
		if err := l.folder.remove(ctx, s.Name); err != nil {
			return err
		}
	}
	return nil
}

package snapshot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

// CompactionKey is where the bucket "meta" has the revision of the last compaction, which may have removed the last write.
const CompactionKey = "scheduledCompactRev"

// MainRevision decodes a revision as etcd stores it. It is zero for nil.
func MainRevision(stored []byte) int64 {
	if len(stored) < 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(stored))
}

// RevisionOf finds a snapshot's revision in a few small reads, so that a list need not download it. Package bolt opens
// only files on this machine.
func RevisionOf(file io.ReaderAt) (revision int64, err error) {
	defer func() {
		// An offset or a length in a damaged page leads out of it.
		if recover() != nil {
			err = errNotBolt
		}
	}()
	// A snapshot begins with two copies of one description: the size of a page, and the page with the buckets.
	const pageSizeAt, rootAt = 24, 32
	head := make([]byte, rootAt+8)
	if _, err := file.ReadAt(head, 0); err != nil {
		return 0, err
	} else if !HasMagic(bytes.NewReader(head)) {
		return 0, errNotBolt
	}
	db := boltFile{file, int64(native.Uint32(head[pageSizeAt:]))}
	buckets, err := db.lastLeaf(native.Uint64(head[rootAt:]))
	if err != nil {
		return 0, err
	}
	keys, keysErr := db.lastLeafOf(buckets.get("key"))
	meta, metaErr := db.lastLeafOf(buckets.get("meta"))
	if err := errors.Join(keysErr, metaErr); err != nil {
		return 0, err
	}
	revision = max(1, MainRevision(meta.get(CompactionKey)))
	if keys.count() > 0 {
		last, _ := keys.entry(keys.count() - 1)
		revision = max(revision, MainRevision(last))
	}
	return revision, nil
}

// HasMagic reports whether a file begins as every snapshot does.
func HasMagic(file io.ReaderAt) bool {
	const magic, offset = 0xED0CDAED, 16
	var found [4]byte
	_, err := file.ReadAt(found[:], offset)
	return err == nil && native.Uint32(found[:]) == magic
}

var errNotBolt = errors.New("it is not a snapshot of etcd")

// native is the byte order of every machine that etcd has releases for.
var native = binary.LittleEndian

type boltFile struct {
	io.ReaderAt
	pageSize int64
}

// A page has a header, and then an element for each entry. The header and each element have 16 bytes.
type page []byte

const elementSize = 16

func (p page) isLeaf() bool         { return native.Uint16(p[8:]) == 2 }
func (p page) count() int           { return int(native.Uint16(p[10:])) }
func (p page) overflow() int64      { return int64(native.Uint32(p[12:])) }
func (p page) element(i int) []byte { return p[elementSize*(i+1):] }

// entry is for a leaf.
func (p page) entry(i int) (key, value []byte) {
	e := p.element(i)
	content := e[native.Uint32(e[4:]):]
	key, value = content[:native.Uint32(e[8:])], content[native.Uint32(e[8:]):]
	return key, value[:native.Uint32(e[12:])]
}

func (p page) get(name string) []byte {
	for i := range p.count() {
		if key, value := p.entry(i); string(key) == name {
			return value
		}
	}
	return nil
}

// lastLeafOf takes a bucket's header, which has the number of its root, or zero and then the only page itself.
func (f boltFile) lastLeafOf(bucket []byte) (page, error) {
	if root := native.Uint64(bucket); root != 0 {
		return f.lastLeaf(root)
	}
	return bucket[elementSize:], nil
}

func (f boltFile) lastLeaf(number uint64) (page, error) {
	const deepest, longest = 32, 64 << 20
	for range deepest {
		p, at := make(page, min(f.pageSize, longest)), int64(number)*f.pageSize
		_, err := f.ReadAt(p, at)
		if err == nil && p.overflow() > 0 {
			p = make(page, min((p.overflow()+1)*f.pageSize, longest))
			_, err = f.ReadAt(p, at)
		}
		if err != nil || p.isLeaf() {
			return p, err
		}
		number = native.Uint64(p.element(p.count() - 1)[8:])
	}
	return nil, errNotBolt
}

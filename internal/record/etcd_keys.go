package record

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"path"
)

const (
	etcdRecords = "records"
	etcdLocks   = "locks"
)

func (b *etcdBackend) recordKey(workspace string) string {
	return b.prefix + etcdRecords + "/" + workspace
}

func (b *etcdBackend) lockKey(workspace string) string { return b.prefix + etcdLocks + "/" + workspace }

// KeptIn reports whether a key of an etcd cluster holds the record or the lock of
// some configuration, whose backend may have any prefix.
func KeptIn(key string, value []byte) bool {
	switch path.Base(path.Dir(key)) {
	case etcdRecords:
		r, err := gzip.NewReader(bytes.NewReader(value))
		if err != nil {
			return false
		}
		// A record that is damaged further on, or of a newer format, is still one.
		head, _ := io.ReadAll(io.LimitReader(r, 64))
		return bytes.Contains(head, []byte(`"format"`))
	case etcdLocks:
		var h Holder
		return json.Unmarshal(value, &h) == nil && h.ID != "" && h.Operation != "" && h.PID != 0
	}
	return false
}

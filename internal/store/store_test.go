package store

import (
	"testing"

	"github.com/etcdform/etcdform/internal/spec"
)

// Callers keep the result, and open the log again only if that result is zero.
func TestALogThatFailsToOpenIsZero(t *testing.T) {
	noCredentials := &spec.S3{Bucket: "bucket", Endpoint: "http://127.0.0.1:1", Getenv: func(string) string { return "" }}
	log, err := OpenLog(t.Context(), &spec.Store{URL: "s3://bucket", S3: noCredentials}, "main")
	if err == nil || log != (Log{}) {
		t.Errorf("got %+v, %v", log, err)
	}
}

// Package bucket keeps named objects in a directory or on S3-compatible storage. It knows nothing of backups.
package bucket

import (
	"context"
	"io"
)

// A Bucket is one directory, or one prefix of an S3 bucket. Names have no slash. Its errors do not name its place.
type Bucket interface {
	// List has no entry for a subdirectory, and none for an upload that has not ended.
	List(ctx context.Context) ([]Object, error)
	// Get wraps fs.ErrNotExist only if the store itself says that the object is absent.
	Get(ctx context.Context, name string) (io.ReadCloser, error)
	// Put stores all of content or nothing. size is -1 if it is not known.
	Put(ctx context.Context, name string, content io.Reader, size int64) error
	// Delete succeeds for an object that is absent.
	Delete(ctx context.Context, name string) error
	// Sweep removes the partial uploads of killed runs, if ours accepts their names. Nothing depends on its success.
	Sweep(ctx context.Context, ours func(name string) bool)
	// Close ends idle connections.
	Close()
}

// Object is one entry of a listing.
type Object struct {
	Name string
	Size int64
}

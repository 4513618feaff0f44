package change

import (
	"context"
	"io"
)

// Interruptible returns a reader that fails with the context's cause once ctx has ended.
func Interruptible(ctx context.Context, from io.Reader) io.Reader {
	return Meter{From: from, Count: func(int) error { return context.Cause(ctx) }}
}

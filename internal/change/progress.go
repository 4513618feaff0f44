package change

import "context"

// Progress describes work that is under way. Total is zero where there is no
// amount to count, or it is unknown.
type Progress struct {
	Text        string
	Done, Total int64
	// Warning is set, in place of the other fields, by Warn.
	Warning string
}

type progressKey struct{}

// WithProgress returns a context whose Report calls go to listen.
func WithProgress(ctx context.Context, listen func(Progress)) context.Context {
	return context.WithValue(ctx, progressKey{}, listen)
}

// Report tells the operator what a long step is doing. It is cheap enough to
// call for each buffer of a transfer.
func Report(ctx context.Context, p Progress) {
	if listen, ok := ctx.Value(progressKey{}).(func(Progress)); ok {
		listen(p)
	}
}

// Warn tells the operator something before the run's first change. A Note is shown only at the end.
func Warn(ctx context.Context, text string) { Report(ctx, Progress{Warning: text}) }

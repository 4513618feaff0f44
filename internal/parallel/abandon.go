package parallel

import "context"

// Abandonable is for a call that takes no context. If ctx ends first, it returns the cause and leaves f running.
func Abandonable[T any](ctx context.Context, f func() (T, error)) (T, error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = f()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		var zero T
		return zero, context.Cause(ctx)
	}
}

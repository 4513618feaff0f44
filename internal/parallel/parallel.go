// Package parallel runs calls in goroutines, and waits for their results.
package parallel

import (
	"cmp"
	"sync"
)

// Each calls f with every item and its index.
func Each[T any](items []T, f func(int, T)) {
	var calls sync.WaitGroup
	for i, item := range items {
		calls.Go(func() { f(i, item) })
	}
	calls.Wait()
}

// Map returns the results of f in the order of the items.
func Map[In, Out any](items []In, f func(In) Out) []Out {
	results := make([]Out, len(items))
	Each(items, func(i int, item In) { results[i] = f(item) })
	return results
}

// Try returns the error of the first item, in the order of the list, for which f fails. A failure stops no other call.
func Try[T any](items []T, f func(T) error) error { return cmp.Or(Map(items, f)...) }

// TryMap is Map with the error of Try. The results are complete even if there is an error.
func TryMap[In, Out any](items []In, f func(In) (Out, error)) ([]Out, error) {
	results, errs := make([]Out, len(items)), make([]error, len(items))
	Each(items, func(i int, item In) { results[i], errs[i] = f(item) })
	return results, cmp.Or(errs...)
}

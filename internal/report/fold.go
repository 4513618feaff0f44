package report

import (
	"fmt"
	"strings"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/config/lang"
)

// Of more than foldAbove similar things, only the first foldTo are shown.
const (
	foldAbove = 50
	foldTo    = 10
)

// Of more than skipsAbove blocks that one reason has skipped, only the first is shown.
const skipsAbove = 3

// A sample is an item to show, and how many like it are left out after it.
type sample[T any] struct {
	item    T
	omitted int
}

// fold thins out items of the same kind. The empty kind is never thinned.
func fold[T any](items []T, verbose bool, kind func(T) string) []sample[T] {
	return foldWithin(items, verbose, kind, func(T) (int, int) { return foldAbove, foldTo })
}

// foldResources also lets one block stand for those skipped for the same reason.
func foldResources(resources []etcdform.Resource, verbose bool) []sample[etcdform.Resource] {
	skip := func(r etcdform.Resource) string { return lang.TypeOf(r.Address) + ": " + r.Reason }
	onlySkipped := func(r etcdform.Resource) bool { return r.Status == etcdform.Skipped && len(r.Changes) == 0 }
	skips := map[string]int{}
	for _, r := range resources {
		if onlySkipped(r) {
			skips[skip(r)]++
		}
	}
	repeats := func(r etcdform.Resource) bool { return onlySkipped(r) && skips[skip(r)] > skipsAbove }
	return foldWithin(resources, verbose, func(r etcdform.Resource) string {
		if repeats(r) {
			return skip(r)
		}
		return resourceKind(r)
	}, func(r etcdform.Resource) (int, int) {
		if repeats(r) {
			return skipsAbove, 1
		}
		return foldAbove, foldTo
	})
}

func foldWithin[T any](items []T, verbose bool, kind func(T) string, limits func(T) (above, to int)) []sample[T] {
	kinds := make([]string, len(items))
	total := map[string]int{}
	for i, item := range items {
		kinds[i] = kind(item)
		total[kinds[i]]++
	}
	var samples []sample[T]
	seen := map[string]int{}
	for i, item := range items {
		k := kinds[i]
		seen[k]++
		above, to := limits(item)
		switch {
		case verbose || k == "" || total[k] <= above || seen[k] < to:
			samples = append(samples, sample[T]{item: item})
		case seen[k] == to:
			samples = append(samples, sample[T]{item, total[k] - to})
		}
	}
	return samples
}

func (s Stream) omitted(indent, n int) {
	if n > 0 {
		s.hanging(indent, plain, "", dim, fmt.Sprintf("… and %s more like this (--verbose shows all)", number(n)))
	}
}

func changeKind(c etcdform.Change) string {
	if c.Disruption > 0 {
		return ""
	}
	return c.Kind
}

// resourceKind keeps a few deletions from hiding among many other changes.
func resourceKind(r etcdform.Resource) string {
	kind := lang.TypeOf(r.Address) + " " + string(r.Status)
	for _, c := range r.Changes {
		if c.Disruption > 0 {
			return ""
		}
		if word := " " + c.Kind; !strings.Contains(kind, word) {
			kind += word
		}
	}
	return kind
}

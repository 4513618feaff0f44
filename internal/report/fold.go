package report

import (
	"fmt"
	"strings"

	"github.com/etcdform/etcdform"
)

// Of more than foldAbove similar things, only the first foldTo are shown.
const (
	foldAbove = 50
	foldTo    = 10
)

// A sample is an item to show, and how many like it are left out after it.
type sample[T any] struct {
	item    T
	omitted int
}

// fold thins out items of the same kind. The empty kind is never thinned.
func fold[T any](items []T, verbose bool, kind func(T) string) []sample[T] {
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
		switch {
		case verbose || k == "" || total[k] <= foldAbove || seen[k] < foldTo:
			samples = append(samples, sample[T]{item: item})
		case seen[k] == foldTo:
			samples = append(samples, sample[T]{item, total[k] - foldTo})
		}
	}
	return samples
}

func (s Stream) omitted(indent, n int) {
	if n > 0 {
		s.hanging(indent, plain, "", dim, fmt.Sprintf("… and %s more like this (--verbose shows all)", number(n)))
	}
}

func blockType(address string) string {
	if end := strings.IndexAny(address, ".["); end >= 0 {
		return address[:end]
	}
	return address
}

func verb(summary string) string {
	word, _, _ := strings.Cut(summary, " ")
	return word
}

func changeKind(c etcdform.Change) string {
	if c.Disruption > 0 {
		return ""
	}
	return verb(c.Summary)
}

// resourceKind keeps a few deletions from hiding among many other changes.
func resourceKind(r etcdform.Resource) string {
	kind := blockType(r.Address) + " " + string(r.Status)
	for _, c := range r.Changes {
		if c.Disruption > 0 {
			return ""
		}
		if word := " " + verb(c.Summary); !strings.Contains(kind, word) {
			kind += word
		}
	}
	return kind
}

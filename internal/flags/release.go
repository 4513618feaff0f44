package flags

import (
	"fmt"
	"strings"

	"github.com/coreos/go-semver/semver"
)

// A release is an etcd version as one ordered number, so that v34+10 is 3.4.10.
type release int

const (
	nextSeries release = 1000
	nextMajor          = 1000 * nextSeries
)

const (
	v32 = 3*nextMajor + (iota+2)*nextSeries
	v33
	v34
	v35
	v36
	v37

	oldest = v32
	newest = v37
)

// releaseOf counts a pre-release as the release that it leads to.
func releaseOf(v semver.Version) release {
	part := func(n int64) release { return release(min(max(n, 0), 999)) }
	return part(v.Major)*nextMajor + part(v.Minor)*nextSeries + part(v.Patch)
}

func (r release) series() release { return r - r%nextSeries }

// String leaves out a patch number of zero.
func (r release) String() string {
	text := fmt.Sprintf("%d.%d", r/nextMajor, r%nextMajor/nextSeries)
	if r != r.series() {
		text += fmt.Sprintf(".%d", r%nextSeries)
	}
	return text
}

// A lifetime is the releases that have something. The zero value is all of them.
type lifetime struct {
	// first is ascending. etcd backports flags, so each entry but the last
	// speaks for its own series only; the last holds for later series too.
	first []release
	// gone is the first series without it, or zero. etcd removes nothing in a patch.
	gone release
}

func since(first ...release) lifetime { return lifetime{first: first} }

func before(gone release) lifetime { return lifetime{gone: gone} }

func (l lifetime) before(gone release) lifetime {
	l.gone = gone
	return l
}

func (l lifetime) has(r release) bool {
	if l.gone != 0 && r >= l.gone {
		return false
	}
	for i, first := range l.first {
		if r >= first && (r.series() == first.series() || i == len(l.first)-1) {
			return true
		}
	}
	return len(l.first) == 0
}

// String reads like "3.4.20 and later 3.4, 3.5.2 to 3.6".
func (l lifetime) String() string {
	var parts []string
	from := oldest
	for i, first := range l.first {
		from = first
		if i < len(l.first)-1 {
			parts = append(parts, fmt.Sprintf("%s and later %s", first, first.series()))
		}
	}
	switch last := l.gone - nextSeries; {
	case l.gone == 0:
		parts = append(parts, fmt.Sprintf("%s and later", from))
	case from == last:
		parts = append(parts, from.String())
	case from.series() == last:
		parts = append(parts, fmt.Sprintf("%s and later %s", from, last))
	default:
		parts = append(parts, fmt.Sprintf("%s to %s", from, last))
	}
	return strings.Join(parts, ", ")
}

package lang

import (
	"errors"
	"fmt"

	"github.com/zclconf/go-cty/cty"
)

// HCL's parser and evaluator, and most of cty, recurse, and Go cannot recover
// from a stack overflow. These limits are checked before they run.
const (
	maxFileSize = 16 << 20
	// Each token takes about 100 bytes of memory.
	maxTokens  = 4_000_000
	maxNesting = 200
	maxChain   = 1000
	// HCL joins the lines of a heredoc or a template in quadratic time.
	maxTextPieces = 20_000
	maxTextSize   = 1 << 20
	// maxElements bounds what one function call generates.
	maxElements = 1_000_000
	// A few locals that each double the last would fill the memory.
	maxValueParts = 20_000_000
	maxValueBytes = 256 << 20
)

var (
	errTooLarge      = errors.New("larger than the limit of 16 MiB")
	errTooDeep       = fmt.Errorf("nested more than %d levels deep", maxNesting)
	errValueTooLarge = fmt.Errorf("larger than the limit of %d elements or 256 MiB of text", maxValueParts)
)

// valueSize measures a value against the limits.
type valueSize struct{ parts, bytes int }

// count adds one part, with that much text, at a depth.
func (s *valueSize) count(text, depth int) error {
	s.parts, s.bytes = s.parts+1, s.bytes+text
	switch {
	case depth > maxNesting:
		return errTooDeep
	case s.parts > maxValueParts || s.bytes > maxValueBytes:
		return errValueTooLarge
	}
	return nil
}

func checkSize(v cty.Value) (err error) {
	var size valueSize
	anyPart(v, 0, func(part cty.Value, depth int) bool {
		err = size.count(textLength(part), depth)
		return err != nil
	})
	return err
}

// textLength is 0 for anything but a string.
func textLength(v cty.Value) int {
	if v, _ = v.Unmark(); v.Type() == cty.String && v.IsKnown() && !v.IsNull() {
		return len(v.AsString())
	}
	return 0
}

package lang

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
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
	// Numbers have arbitrary size, and writing out a huge one takes hours.
	maxNumberLength   = 1000
	maxExponentDigits = 4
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

type lexer func(src []byte, filename string, start hcl.Pos) (hclsyntax.Tokens, hcl.Diagnostics)

// checkSyntaxLimits lexes growing prefixes, because the tokens of 16 MiB of
// brackets take gigabytes and the first few already show the problem.
func checkSyntaxLimits(name string, text []byte, lex lexer) *hcl.Diagnostic {
	for size := 16 << 10; ; size *= 4 {
		whole := 2*size >= len(text)
		if whole {
			size = len(text)
		}
		tokens, _ := lex(text[:size], name, hcl.InitialPos)
		if !whole {
			tokens = beforeOpenComment(tokens)
		}
		if problem := checkTokens(tokens); problem != nil || whole {
			return problem
		}
	}
}

// beforeOpenComment drops a comment whose end was cut off, which lexes as code.
func beforeOpenComment(tokens hclsyntax.Tokens) hclsyntax.Tokens {
	for i := 1; i < len(tokens); i++ {
		if a, b := &tokens[i-1], &tokens[i]; a.Type == hclsyntax.TokenSlash && b.Type == hclsyntax.TokenStar &&
			a.Range.End.Byte == b.Range.Start.Byte {
			return tokens[:i-1]
		}
	}
	return tokens
}

func checkTokens(tokens hclsyntax.Tokens) *hcl.Diagnostic {
	n := nesting{levels: []level{{lines: true}}}
	for i := range tokens {
		token := &tokens[i]
		n.step(token, tokens[i+1:])
		top := n.top()
		switch {
		case len(n.levels)-1+n.directives > maxNesting:
			return errorAt(token.Range, "Nesting too deep",
				"Blocks, brackets and templates may be nested at most %d levels deep.", maxNesting)
		case top.operators+top.inner > maxChain:
			return errorAt(token.Range, "Expression too long",
				"An expression may chain at most %d operators. Move parts of it into locals.", maxChain)
		case i >= maxTokens:
			return errorAt(token.Range, "File too large", "A file may hold at most %d names, values and symbols. Split it up.", maxTokens)
		case n.pieces > maxTextPieces || n.pieces > 100 && n.size > maxTextSize:
			return errorAt(token.Range, "Text too long",
				"A heredoc or a template may hold at most %d lines and 1 MiB of plain text in a row. Read it with file() instead.", maxTextPieces)
		case token.Type == hclsyntax.TokenNumberLit && hugeNumber(token.Bytes):
			return errorAt(token.Range, "Number too large",
				"A number may have at most %d digits, and %d in its exponent.", maxNumberLength, maxExponentDigits)
		}
	}
	return nil
}

func hugeNumber(text []byte) bool {
	e := bytes.IndexAny(text, "eE")
	return len(text) > maxNumberLength || e >= 0 && len(bytes.TrimLeft(text[e+1:], "+-0")) > maxExponentDigits
}

// valueSize measures a value against the limits.
type valueSize struct{ parts, bytes int }

func (s *valueSize) add(v cty.Value, depth int) error {
	v, _ = v.Unmark()
	s.parts++
	switch {
	case depth > maxNesting:
		return errTooDeep
	case v.IsNull() || !v.IsKnown():
	case v.Type() == cty.String:
		s.bytes += len(v.AsString())
	case v.CanIterateElements():
		for _, element := range v.Elements() {
			if err := s.add(element, depth+1); err != nil {
				return err
			}
		}
	}
	if s.parts > maxValueParts || s.bytes > maxValueBytes {
		return errValueTooLarge
	}
	return nil
}

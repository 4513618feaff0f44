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
	maxNesting  = 200
	maxChain    = 1000
	// Numbers have arbitrary size, and writing out a huge one takes hours.
	maxNumberLength   = 1000
	maxExponentDigits = 4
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

// level is an open bracket, string or interpolation.
type level struct {
	closer hclsyntax.TokenType
	// lines says that a line end finishes an expression.
	lines bool
	// directives counts the open %{ if } and %{ for } of a template.
	directives int
	// operators counts those of the current expression, inner is the longest
	// chain inside its brackets, and longest that of any expression so far.
	operators, inner, longest int
}

type nesting struct {
	levels     []level
	directives int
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

func (n *nesting) top() *level { return &n.levels[len(n.levels)-1] }

func (n *nesting) step(token *hclsyntax.Token, rest hclsyntax.Tokens) {
	top := n.top()
	switch token.Type {
	case hclsyntax.TokenOBrace:
		n.levels = append(n.levels, level{closer: hclsyntax.TokenCBrace, lines: keyword(rest) != "for"})
	case hclsyntax.TokenOBrack:
		top.operators++
		n.open(hclsyntax.TokenCBrack)
	case hclsyntax.TokenOParen:
		n.open(hclsyntax.TokenCParen)
	case hclsyntax.TokenOQuote:
		n.open(hclsyntax.TokenCQuote)
	case hclsyntax.TokenOHeredoc:
		n.open(hclsyntax.TokenCHeredoc)
	case hclsyntax.TokenTemplateInterp:
		n.open(hclsyntax.TokenTemplateSeqEnd)
	case hclsyntax.TokenTemplateControl:
		n.directive(keyword(rest))
		n.open(hclsyntax.TokenTemplateSeqEnd)
	case hclsyntax.TokenComma, hclsyntax.TokenEqual:
		top.endExpression()
	case hclsyntax.TokenNewline, hclsyntax.TokenComment:
		if top.lines && bytes.HasSuffix(token.Bytes, []byte("\n")) {
			top.endExpression()
		}
	case hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
		hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
		hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq, hclsyntax.TokenAnd, hclsyntax.TokenOr,
		hclsyntax.TokenBang, hclsyntax.TokenQuestion, hclsyntax.TokenDot:
		top.operators++
	case top.closer:
		n.close()
	}
}

func (n *nesting) open(closer hclsyntax.TokenType) {
	n.levels = append(n.levels, level{closer: closer})
}

func (n *nesting) close() {
	if len(n.levels) == 1 {
		return
	}
	closed := n.top()
	closed.endExpression()
	n.directives -= closed.directives
	n.levels = n.levels[:len(n.levels)-1]
	n.top().inner = max(n.top().inner, closed.longest)
}

func (n *nesting) directive(name string) {
	switch top := n.top(); {
	case name == "if" || name == "for":
		top.directives++
		n.directives++
	case (name == "endif" || name == "endfor") && top.directives > 0:
		top.directives--
		n.directives--
	}
}

func (l *level) endExpression() {
	l.longest = max(l.longest, l.operators+l.inner)
	l.operators, l.inner = 0, 0
}

// keyword returns the identifier that tokens start with, if any.
func keyword(tokens hclsyntax.Tokens) string {
	for i := range tokens {
		switch tokens[i].Type {
		case hclsyntax.TokenNewline, hclsyntax.TokenComment:
		case hclsyntax.TokenIdent:
			return string(tokens[i].Bytes)
		default:
			return ""
		}
	}
	return ""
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

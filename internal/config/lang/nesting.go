package lang

import (
	"bytes"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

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

// nesting follows, token by token, how deep HCL's parser would be.
type nesting struct {
	levels     []level
	directives int
	tokens     int
	// pieces and size measure the current run of literal text.
	pieces, size int
}

func (n *nesting) top() *level { return &n.levels[len(n.levels)-1] }

func (n *nesting) step(token *hclsyntax.Token, rest hclsyntax.Tokens) {
	n.tokens++
	if token.Type == hclsyntax.TokenStringLit || token.Type == hclsyntax.TokenQuotedLit {
		n.pieces, n.size = n.pieces+1, n.size+len(token.Bytes)
		return
	}
	n.pieces, n.size = 0, 0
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

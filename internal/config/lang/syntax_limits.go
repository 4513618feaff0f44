package lang

import (
	"bytes"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

type lexer func(src []byte, filename string, start hcl.Pos) (hclsyntax.Tokens, hcl.Diagnostics)

// checkSyntaxLimits lexes a piece at a time, because the tokens of 16 MiB of
// brackets take gigabytes and the first few already show the problem. With resumes
// set, the next piece starts at a line of this one, which is six times as fast for a
// large file. Otherwise the piece grows.
func checkSyntaxLimits(name string, text []byte, lex lexer, resumes bool) *hcl.Diagnostic {
	const piece = 4 << 10
	before, start := nesting{levels: []level{{lines: true}}}, hcl.InitialPos
	for size := piece; ; {
		rest := text[start.Byte:]
		whole := 2*size >= len(rest)
		if whole {
			size = len(rest)
		}
		tokens, _ := lex(rest[:size], name, start)
		end := 0
		if !whole {
			tokens = beforeOpenComment(tokens)
			if resumes {
				end = lastPlainLine(tokens)
			}
		}
		if end > 0 {
			if problem := before.check(tokens, end); problem != nil {
				return problem
			}
			start, size = tokens[end-1].Range.End, piece
			continue
		}
		trial := before
		trial.levels = slices.Clone(before.levels)
		if problem := trial.check(tokens, len(tokens)); problem != nil || whole {
			return problem
		}
		size *= 4
	}
}

// lastPlainLine returns the index of the last token that starts a line outside all
// strings and heredocs, where the lexer is as it is at the start of a file, or 0.
func lastPlainLine(tokens hclsyntax.Tokens) (last int) {
	open := 0
	// The end of the piece may have cut the token before it short.
	for i := range len(tokens) - 3 {
		switch next := tokens[i+1].Type; tokens[i].Type {
		case hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc:
			open++
		case hclsyntax.TokenCQuote, hclsyntax.TokenCHeredoc:
			open--
		case hclsyntax.TokenNewline:
			// What an earlier bracket means depends on the first word after it.
			if open == 0 && next != hclsyntax.TokenNewline && next != hclsyntax.TokenComment {
				last = i + 1
			}
		}
	}
	return last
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

// check follows the tokens before end.
func (n *nesting) check(tokens hclsyntax.Tokens, end int) *hcl.Diagnostic {
	for i := range end {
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
		case n.tokens > maxTokens:
			return errorAt(token.Range, "File too large", "A file may hold at most %d names, values and symbols. Split it up.", maxTokens)
		case n.pieces > maxTextPieces || n.pieces > 100 && n.size > maxTextSize:
			return errorAt(token.Range, "Text too long",
				"A heredoc or a template may hold at most %d lines and 1 MiB of plain text in a row. Read it with file() instead.",
				maxTextPieces)
		case token.Type == hclsyntax.TokenNumberLit && hugeNumber(token.Bytes):
			return errorAt(token.Range, "Number too large",
				"A number may have at most %d digits, and %d in its exponent.", maxNumberLength, maxExponentDigits)
		}
	}
	return nil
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

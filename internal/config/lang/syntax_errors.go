package lang

import (
	"bytes"
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// explainSyntaxError replaces HCL's error where the cause is elsewhere, or cannot be seen in a snippet.
func explainSyntaxError(d *hcl.Diagnostic, text []byte) *hcl.Diagnostic {
	if d.Subject == nil {
		return d
	}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return errorAt(hcl.Range{}, "JSON is not supported", "%s is JSON. Write it in HCL, or read it in an expression with jsondecode(file(...)).",
			d.Subject.Filename)
	}
	if at, found := malformedHeredoc(text, *d.Subject); found {
		return errorAt(at, "Invalid start of a heredoc",
			"A heredoc starts with <<NAME or <<-NAME at the very end of a line. Delete any space, quote or comment around the name.")
	}
	c, _ := utf8.DecodeRune(text[d.Subject.Start.Byte:])
	if d.Summary == "Invalid character" && !unicode.IsPrint(c) {
		d.Detail = fmt.Sprintf("Column %d holds the invisible character %U, which may have come with pasted text. "+
			"Delete it, or type a plain space.", d.Subject.Start.Column, c)
	}
	return d
}

// malformedHeredoc finds a << up to the line of an error. HCL lexes it as two operators, and the heredoc's text as code.
func malformedHeredoc(text []byte, problem hcl.Range) (hcl.Range, bool) {
	text = text[:lineEnd(text, problem.Start.Byte)]
	if !bytes.Contains(text, []byte("<<")) {
		return hcl.Range{}, false
	}
	tokens, _ := hclsyntax.LexConfig(append(bytes.Clone(text), '\n'), problem.Filename, hcl.InitialPos)
	for _, token := range tokens {
		if token.Type == hclsyntax.TokenLessThan && bytes.HasPrefix(text[token.Range.Start.Byte:], []byte("<<")) {
			return token.Range, true
		}
	}
	return hcl.Range{}, false
}

// checkLineEnds refuses a comment that ends in CR alone. An editor shows the next line as code, and HCL takes it for comment.
func checkLineEnds(name string, text []byte) *hcl.Diagnostic {
	if !bytes.ContainsRune(text, '\r') {
		return nil
	}
	tokens, _ := hclsyntax.LexConfig(text, name, hcl.InitialPos)
	for _, token := range tokens {
		if token.Type != hclsyntax.TokenComment || bytes.HasPrefix(token.Bytes, []byte("/*")) {
			continue
		}
		for line := range bytes.SplitSeq(token.Bytes, []byte("\r")) {
			if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' && !bytes.HasPrefix(line, []byte("//")) {
				return errorAt(hcl.Range{}, "Mixed line ends",
					"%s line %d ends in CR alone, so its comment hides the lines after it. Save the file with LF or CRLF line ends.",
					name, token.Range.Start.Line)
			}
		}
	}
	return nil
}

package main

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// formatDiff shows what formatting changes. fmt evaluates nothing and so cannot
// tell which strings are secrets: in a file that may hold one, it hides them all.
// Formatting never changes a string, so nothing of interest is lost.
func formatDiff(name string, before, after []byte) string {
	if !utf8.Valid(before) {
		return ""
	}
	lower := bytes.ToLower(before)
	if strings.HasSuffix(name, ".vars.hcl") || bytes.Contains(lower, []byte("password")) || bytes.Contains(lower, []byte("sensitive")) {
		before, after = hideStrings(before), hideStrings(after)
	}
	return udiff.Unified(name, name, string(before), string(after))
}

// hideStrings leaves only the labels of blocks.
func hideStrings(src []byte) (hidden []byte) {
	tokens, _ := hclsyntax.LexConfig(src, "", hcl.InitialPos)
	end, lineStart := 0, 0
	for i, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenNewline:
			lineStart = i + 1
		case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit:
			if i == lineStart+2 && tokens[lineStart].Type == hclsyntax.TokenIdent {
				continue
			}
			hidden = append(append(hidden, src[end:token.Range.Start.Byte]...), "..."...)
			end = token.Range.Start.Byte + len(bytes.TrimRight(token.Bytes, "\r\n"))
		}
	}
	return append(hidden, src[end:]...)
}

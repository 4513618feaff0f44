package lang

import (
	"fmt"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/etcdform/etcdform/test/advice"
)

// Millions of tokens take too long to read, so each file's count starts just below the limit.
func TestAdviceOnAHugeFile(t *testing.T) {
	check := func(text string) *hcl.Diagnostic {
		tokens, _ := hclsyntax.LexConfig([]byte(text), "main.hcl", hcl.InitialPos)
		n := nesting{levels: []level{{lines: true}}, tokens: maxTokens - 10}
		return n.check(tokens, len(tokens))
	}
	first, second := "key \"a\" {}\n", "key \"b\" {}\n"
	advice.Words("names, values and symbols. Split it up").In(t, fmt.Sprint(check(first+second)))
	for _, part := range []string{first, second} {
		if problem := check(part); problem != nil {
			t.Error(problem)
		}
	}
}

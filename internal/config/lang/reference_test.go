package lang

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/manual"
)

const functionsIntroduction = `# Functions

<!-- Generated from internal/config/lang by: go test ./internal/config/lang -run ReferencePage -update -->

An argument that ends in ... can be left out. See also [the notes on functions](language.md#functions).

`

func TestReferencePageIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString(functionsIntroduction)
	functions := new(evaluator).functions("/")
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		var parameters []string
		for _, p := range functions[name].Params() {
			parameters = append(parameters, p.Name)
		}
		if rest := functions[name].VarParam(); rest != nil {
			parameters = append(parameters, rest.Name+"...")
		}
		fmt.Fprintf(&page, "- `%s(%s)`\n", name, strings.Join(parameters, ", "))
	}
	manual.Generated(t, "docs/reference/functions.md", page.String(), *update)
}

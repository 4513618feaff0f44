package lang

import (
	"maps"
	"slices"
	"testing"

	"github.com/etcdform/etcdform/test/contract"
)

func TestFunctionsKeepTheContract(t *testing.T) {
	contract.Check(t, "functions", slices.Collect(maps.Keys(new(evaluator).functions("/"))))
}

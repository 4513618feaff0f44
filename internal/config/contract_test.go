package config

import (
	"slices"
	"testing"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/test/contract"
)

func TestLanguageKeepsTheContract(t *testing.T) {
	settings := flags.Names()
	var offered []string
	for _, name := range settings {
		offered = append(offered, "SETTINGS "+name)
	}
	var walk func(string, lang.BlockType)
	walk = func(path string, block lang.BlockType) {
		own := slices.DeleteFunc(slices.Clone(block.Attributes), func(a string) bool { return slices.Contains(settings, a) })
		if len(block.Attributes)-len(own) == len(settings) {
			own = append(own, "SETTINGS")
		} else {
			own = block.Attributes
		}
		for _, attribute := range own {
			offered = append(offered, path+" "+attribute)
		}
		for _, nested := range block.Blocks {
			walk(path+"."+nested.Name, nested)
		}
	}
	for _, kind := range BlockTypes() {
		walk(kind.Name, kind)
	}
	contract.Check(t, "language", offered)
}

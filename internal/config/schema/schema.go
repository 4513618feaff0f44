// Package schema has a table for each type of block. Package config decodes by these tables, and a test writes
// docs/reference/blocks.md from them.
package schema

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/config/lang"
)

// Attribute is one line of a table.
type Attribute struct {
	Name string
	Type Type
	// Default is written as in a file, without quotes. Help describes a default that depends on other things.
	Default string
	Traits  Traits
	Help    string
}

// Traits are the properties of an attribute, as bits.
type Traits int

const (
	// Secret values appear in no output.
	Secret Traits = 1 << iota
	// Observed attributes find or reach the members, so status, ctl and snapshot save need them.
	Observed
)

// Type is the set of values that an attribute accepts.
type Type struct {
	// Name is for messages and the reference page.
	Name string
	// Value is the type that the attribute is converted to.
	Value    cty.Type
	Min, Max int
	Choices  []string
	// Refers is the type of block that a reference names.
	Refers string
}

var (
	text     = Type{Name: "a string", Value: cty.String}
	boolean  = Type{Name: "true or false", Value: cty.Bool}
	list     = Type{Name: "a string or a list of strings", Value: cty.List(cty.String)}
	mapping  = Type{Name: "a map"}
	duration = Type{Name: "a duration", Value: cty.String}
	timeout  = Type{Name: "a duration", Value: cty.String, Min: 1}
	port     = number(1, 65535)
	ratio    = Type{Name: "a number between 0 and 1", Value: cty.Number}
	size     = Type{Name: "a size", Value: cty.String}
)

func number(least, most int) Type {
	return Type{Name: "a number", Value: cty.Number, Min: least, Max: most}
}
func oneOf(choices ...string) Type { return Type{Name: text.Name, Value: text.Value, Choices: choices} }
func listOf(choices ...string) Type {
	return Type{Name: list.Name, Value: list.Value, Choices: choices}
}
func reference(block string) Type { return Type{Name: "a reference", Refers: block} }

// Group is a table that several blocks share.
type Group struct {
	Title      string
	Attributes []Attribute
}

// Names are in the order of the table.
func (g *Group) Names() (names []string) {
	for _, a := range g.Attributes {
		names = append(names, a.Name)
	}
	return names
}

// Block is a type of block.
type Block struct {
	Name string
	// Own attributes take the place of Shared ones with the same name.
	Own    []Attribute
	Shared []*Group
	Nested []*Block
	// Single blocks appear at most once.
	Single, NoLabel bool
	// Optional blocks are left out of a configuration that is only observed, if an Observed attribute is unknown.
	Optional bool
}

// Attributes returns the block's own and shared attributes, by name.
func (b *Block) Attributes() map[string]Attribute {
	all := map[string]Attribute{}
	for _, g := range append(slices.Clip(b.Shared), &Group{Attributes: b.Own}) {
		for _, a := range g.Attributes {
			all[a.Name] = a
		}
	}
	return all
}

// Syntax returns what package lang must know of the block.
func (b *Block) Syntax() lang.BlockType {
	t := lang.BlockType{Name: b.Name, Labelled: !b.NoLabel, Single: b.Single}
	for name, a := range b.Attributes() {
		t.Attributes = append(t.Attributes, name)
		if a.Traits&Secret != 0 {
			t.Secret = append(t.Secret, name)
		}
		if b.Optional || a.Traits&Observed == 0 {
			t.Optional = append(t.Optional, name)
		}
	}
	slices.Sort(t.Attributes)
	if b.Optional {
		t.Optional = append(t.Optional, "for_each")
	}
	for _, nested := range b.Nested {
		inner := nested.Syntax()
		inner.Outer = lang.OuterType{Name: t.Name, Attributes: t.Attributes}
		t.Blocks = append(t.Blocks, inner)
	}
	return t
}

// Package lang turns HCL files into evaluated blocks. It provides variables,
// locals, outputs, functions, repetition, references and ordering, and knows
// nothing of what the blocks mean.
//
// It never reads the working directory or the environment by itself, and never
// prints.
package lang

import (
	"io/fs"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// Options says what to load.
type Options struct {
	// FS holds every path, those of file() included. Nil means the real file
	// system, and then Paths and VarFiles must be absolute.
	FS fs.FS
	// Paths are files, or directories of *.hcl files.
	Paths []string
	// DisplayDir shortens, in diagnostics, the names of the files inside it.
	DisplayDir string
	// Vars win over VarFiles, later VarFiles over earlier ones, and all of
	// them over ETCDFORM_VAR_NAME and defaults.
	Vars     map[string]string
	VarFiles []string
	// Getenv is the environment. Nil means an empty one.
	Getenv func(string) (string, bool)
	// Partial accepts a variable without a value, and a local that cannot be
	// evaluated, as long as only Optional attributes need them.
	Partial bool
	// OutputsOnly evaluates only the outputs named in Outputs, or all without a name,
	// and what they refer to. An output that needs something which cannot be
	// evaluated is unknown. The blocks are then of no use.
	OutputsOnly bool
	Outputs     []string
}

// OuterType is what a nested BlockType knows of the one around it.
type OuterType struct {
	Name       string
	Attributes []string
}

// BlockType is the shape of a kind of block.
type BlockType struct {
	Name       string
	Labelled   bool
	Attributes []string
	Blocks     []BlockType
	// Outer is the type that a nested one is in, for messages.
	Outer OuterType
	// Secret names the attributes whose values are always secrets.
	Secret []string
	// Optional names the attributes that a Partial load leaves unknown if they
	// cannot be evaluated. An unknown for_each gives no instance.
	Optional []string
	// Single allows at most one such block. It takes no for_each or
	// depends_on and cannot be referred to.
	Single bool
	// Passive says that such a block only describes something. Nothing waits for it, so it is in no DependsOn.
	Passive bool
	// Derive, if set, is called for each instance that an expression refers to,
	// after those that the instance itself refers to. A reference can read the
	// attributes that it returns, in place of any of the same name.
	Derive func(*Block) []Attribute
}

// Block is one evaluated instance of a block.
type Block struct {
	Type, Label string
	// Name is each.key under for_each, else Label.
	Name string
	// Address is TYPE.name or TYPE["any label"], followed by ["each key"]
	// under for_each. It is empty for nested blocks.
	Address string
	// Base is Address without the each key.
	Base string
	// Range is the header.
	Range hcl.Range
	// Dir is the directory of the file that holds the block.
	Dir string
	// Attributes are those that are set and not null, in source order, without
	// for_each and depends_on.
	Attributes []Attribute
	// Blocks are the nested blocks, with dynamic and for_each expanded.
	Blocks []*Block
	// DependsOn holds the sorted Base addresses of the blocks that this one
	// names in depends_on or refers to, also through locals. Instances share
	// it, so it must not be modified.
	DependsOn []string
}

// Attribute is one evaluated attribute.
type Attribute struct {
	Name string
	// Value carries no marks. It is known, except for an Optional attribute in a Partial load.
	Value cty.Value
	// Sensitive says that some part of Value is a secret.
	Sensitive bool
	// Range covers the name and the expression.
	Range hcl.Range
}

// Load evaluates a configuration whose top-level blocks, besides variable, locals
// and output, are of these types. It returns every instance of them: a block after
// those that it depends on, otherwise in file order, with each keys sorted.
//
// A block with an error is left out, and so are those that depend on it, so that
// one mistake is one error. The Files are never nil.
func Load(o Options, types []BlockType) ([]*Block, *Files, hcl.Diagnostics) {
	l := newLoader(o, types)
	l.run(o)
	if l.derived && slices.ContainsFunc(l.problems.diags, mayComeFromDerived) {
		plain := newLoader(o, types)
		plain.underived = true
		plain.run(o)
		if plain.problems.errors == 0 {
			l = plain
		}
	}
	return l.blocks, l.files, l.problems.diags
}

// mayComeFromDerived is true of the errors that a derived attribute can cause in files that never read it. Functions
// such as tolist find one type for blocks only if they hold nothing but text, and make all of their result sensitive
// if a part is. Such files are evaluated again without derived attributes.
func mayComeFromDerived(d *hcl.Diagnostic) bool {
	return isCallFailure(d) || d.Summary == "Invalid for_each" || d.Summary == "Invalid depends_on"
}

func isCallFailure(d *hcl.Diagnostic) bool {
	return d.Summary == "Invalid function argument" || d.Summary == "Error in function call"
}

func (l *loader) run(o Options) {
	l.partial, l.outputsOnly, l.asked = o.Partial || o.OutputsOnly, o.OutputsOnly, o.Outputs
	files := l.parseAll(o.Paths)
	l.warnOfUnreadConfiguration(o)
	if l.problems.errors == 0 {
		for _, file := range files {
			l.declare(file)
		}
		l.assignVariables(o)
		l.link()
		l.evaluateAll()
	}
}

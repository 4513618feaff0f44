package lang

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// body is the contents of a block, checked against its type once for all its
// instances.
type body struct {
	schema     *BlockType
	header     hcl.Range
	attributes []*hclsyntax.Attribute
	blocks     []*body
	forEach    hclsyntax.Expression
	// iterator is "each", or the name that a dynamic block gives it.
	iterator string
	dynamic  bool
	// label is that of a nested block; a dynamic one has labels instead.
	label  string
	labels hclsyntax.Expression
	// dependsOn is the part of depends_on that has to be evaluated.
	dependsOn []hclsyntax.Expression
}

// link checks every local, output and block, and finds what each refers to.
func (l *loader) link() {
	for _, n := range l.nodes {
		if l.problems.full() {
			return
		}
		s := scope{loader: l, node: n}
		if n.local != nil {
			s.expression(n.local)
			continue
		}
		if n.output != nil {
			s.secret = n.output.Sensitive
			s.expression(n.output.expr)
			continue
		}
		n.body = &body{schema: n.kind.schema, header: n.header}
		s.compile(n.body, n.syntax, true)
		n.syntax = nil
	}
}

func (s scope) compile(b *body, syntax *hclsyntax.Body, topLevel bool) {
	var meta []string
	if b.schema.Labelled && !b.schema.Single && !b.dynamic {
		meta = append(meta, "for_each")
		if attr := syntax.Attributes["for_each"]; attr != nil {
			s.expression(attr.Expr)
			b.forEach, b.iterator = attr.Expr, "each"
			s = s.with("each")
		}
	}
	if topLevel && !b.schema.Single {
		meta = append(meta, "depends_on")
		if attr := syntax.Attributes["depends_on"]; attr != nil {
			b.dependsOn = s.dependsOn(attr.Expr)
		}
	}
	for _, attr := range attributesInOrder(syntax) {
		switch {
		case slices.Contains(meta, attr.Name):
		case slices.Contains(b.schema.Attributes, attr.Name) || slices.Contains(b.schema.Secret, attr.Name):
			s.secret = slices.Contains(b.schema.Secret, attr.Name)
			s.expression(attr.Expr)
			b.attributes = append(b.attributes, attr)
		case b.schema.nested(attr.Name) != nil:
			s.refuse(attr.NameRange, "Unknown attribute", `%s is a block, not an attribute: write it without "=".`, attr.Name)
		case attr.Name == "count" && slices.Contains(meta, "for_each"):
			s.refuse(attr.NameRange, "Unknown attribute",
				`There is no count: repeat a block with for_each, as in for_each = toset(["a", "b"]).`)
		case attr.Name == "provider":
			s.refuse(attr.NameRange, "Unknown attribute", "There are no providers to choose from. Delete this line.")
		default:
			s.refuse(attr.NameRange, "Unknown attribute", "%s has no attribute named %q.%s",
				b.schema.Name, attr.Name, cmp.Or(b.schema.placeOf(attr.Name), Suggest(attr.Name, slices.Concat(b.schema.Attributes, meta))))
		}
	}
	s.secret = false
	for _, block := range syntax.Blocks {
		if nested := s.compileNested(b.schema, block); nested != nil {
			b.blocks = append(b.blocks, nested)
		}
	}
}

// placeOf is a sentence on the block around or inside this one that has an attribute, or "".
func (t *BlockType) placeOf(name string) string {
	if slices.Contains(t.Outer.Attributes, name) {
		return " It belongs in the " + t.Outer.Name + " around this block."
	}
	for _, inner := range t.Blocks {
		if slices.Contains(inner.Attributes, name) {
			return " It belongs in a " + inner.Name + " block inside this one."
		}
	}
	return ""
}

func (t *BlockType) nested(name string) *BlockType {
	for i := range t.Blocks {
		if t.Blocks[i].Name == name {
			return &t.Blocks[i]
		}
	}
	return nil
}

func (s scope) compileNested(parent *BlockType, block *hclsyntax.Block) *body {
	name, at := block.Type, block.TypeRange
	b := &body{header: block.DefRange(), dynamic: name == "dynamic"}
	if b.dynamic {
		if len(block.Labels) != 1 {
			s.refuse(b.header, "Invalid dynamic block", `Its one label is the type of the blocks to make: dynamic "TYPE" { ... }.`)
			return nil
		}
		name, at = block.Labels[0], block.LabelRanges[0]
	}
	b.schema = parent.nested(name)
	switch {
	case b.schema == nil:
		s.refuseBlock(parent, name, at)
	case b.dynamic:
		return s.compileDynamic(b, block.Body)
	case !s.loader.checkLabels(block, b.schema.Labelled):
		s.node.failed = true
	default:
		if b.schema.Labelled {
			b.label = cty.NormalizeString(block.Labels[0])
		}
		s.compile(b, block.Body, false)
		return b
	}
	return nil
}

func (s scope) refuseBlock(parent *BlockType, name string, at hcl.Range) {
	if slices.Contains(parent.Attributes, name) {
		s.refuse(at, "Unknown block type", "%s is an attribute, not a block: write %[1]s = ...", name)
		return
	}
	if advice := terraformNestedAdvice[name]; advice != "" {
		s.refuse(at, "Unknown block type", "%s takes no block named %q. %s", parent.Name, name, advice)
		return
	}
	known := []string{"dynamic"}
	for _, t := range parent.Blocks {
		known = append(known, t.Name)
	}
	s.refuse(at, "Unknown block type", "%s takes no block named %q.%s", parent.Name, name, Suggest(name, known))
}

func (s scope) compileDynamic(b *body, syntax *hclsyntax.Body) *body {
	schema := &hcl.BodySchema{
		Attributes: []hcl.AttributeSchema{{Name: "for_each", Required: true}, {Name: "iterator"}},
		Blocks:     []hcl.BlockHeaderSchema{{Type: "content"}},
	}
	if b.schema.Labelled {
		schema.Attributes = append(schema.Attributes, hcl.AttributeSchema{Name: "labels", Required: true})
	}
	content, diags := syntax.Content(schema)
	if !s.loader.problems.add(diags...) {
		s.node.failed = true
		return nil
	}
	if len(content.Blocks) != 1 {
		s.refuse(b.header, "Invalid dynamic block", "A dynamic block needs exactly one content block.")
		return nil
	}
	b.forEach, b.iterator = syntax.Attributes["for_each"].Expr, b.schema.Name
	if attr := syntax.Attributes["iterator"]; attr != nil {
		if b.iterator = hcl.ExprAsKeyword(attr.Expr); b.iterator == "" {
			s.refuse(attr.Expr.Range(), "Invalid iterator", "The iterator is a single name, without quotes.")
			return nil
		}
	}
	s.expression(b.forEach)
	s = s.with(b.iterator)
	if attr := syntax.Attributes["labels"]; attr != nil {
		b.labels = attr.Expr
		s.expression(b.labels)
	}
	s.compile(b, syntax.Blocks[0].Body, false)
	return b
}

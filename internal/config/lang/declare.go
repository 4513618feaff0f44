package lang

import (
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/etcdform/etcdform/internal/hint"
)

// loader is the state of one call of Load.
type loader struct {
	files     *Files
	evaluator *evaluator
	problems  problems
	partial   bool
	// outputsOnly evaluates only the asked outputs, or all if none is asked for.
	outputsOnly bool
	asked       []string
	// underived leaves derived attributes out, and derived says that there was one.
	underived, derived bool
	// blocks are the instances evaluated so far.
	blocks []*Block

	kinds     map[string]*kind
	variables map[string]*variable
	// declared holds the variables in file order.
	declared []*variable
	// vars is the value of `var`.
	vars   cty.Value
	locals map[string]*node
	// outputs are by name.
	outputs map[string]*node
	// nodes are the locals, outputs and blocks in file order.
	nodes []*node
	dirs  map[string]*directory
	// refused holds the ROOT or ROOT.NAME of declarations that were refused.
	refused map[string]bool
}

// kind is a top-level block type and the blocks of that type.
type kind struct {
	schema  *BlockType
	byLabel map[string]*node
	blocks  []*node
	// all stands for every block of the kind, once an expression such as
	// host[each.key] needs that.
	all *node
}

func (k *kind) referable() bool { return k.schema.Labelled && !k.schema.Single }

// directory is what the files of one directory share: relative paths in
// function calls resolve against it.
type directory struct {
	path string
	// paths is the value of `path`.
	paths     cty.Value
	functions map[string]function.Function
}

type configFile struct {
	dir  *directory
	body *hclsyntax.Body
}

func newLoader(o Options, types []BlockType) *loader {
	l := &loader{
		files:     NewFiles(o),
		problems:  problems{first: map[problemPlace]int{}, seen: map[problemText]bool{}},
		kinds:     map[string]*kind{},
		variables: map[string]*variable{},
		locals:    map[string]*node{},
		outputs:   map[string]*node{},
		dirs:      map[string]*directory{},
		refused:   map[string]bool{},
	}
	l.evaluator = &evaluator{files: l.files}
	l.files.addSecretAttributes(types)
	for i := range types {
		l.kinds[types[i].Name] = &kind{schema: &types[i], byLabel: map[string]*node{}}
	}
	return l
}

func (l *loader) parseAll(paths []string) []configFile {
	names, err := l.files.discover(paths)
	if err != nil {
		l.problems.errorf(hcl.Range{}, "Cannot find the configuration", "%s.", err)
	}
	l.files.names = names
	var files []configFile
	for _, name := range names {
		if file, ok := l.parse(name, false); ok {
			files = append(files, file)
		}
	}
	return files
}

func (l *loader) parse(path string, values bool) (configFile, bool) {
	raw, err := l.files.read(path)
	if err != nil {
		l.problems.errorf(hcl.Range{}, "Cannot read a file", "%s.", err)
		return configFile{}, false
	}
	body, problem := l.files.parseFile(l.files.display(path), raw, values)
	if problem != nil {
		l.problems.add(problem)
		return configFile{}, false
	}
	dir := filepath.Dir(path)
	if l.dirs[dir] == nil {
		l.dirs[dir] = &directory{
			path:      dir,
			paths:     cty.ObjectVal(map[string]cty.Value{"module": cty.StringVal(filepath.Join("/", dir))}),
			functions: l.evaluator.functions(dir),
		}
	}
	return configFile{l.dirs[dir], body}, true
}

func (l *loader) declare(file configFile) {
	for _, attr := range attributesInOrder(file.body) {
		l.problems.errorf(attr.NameRange, "Unexpected attribute",
			"%q is outside any block. Values for variables belong in a file named NAME.vars.hcl, given with "+hint.VarFile+".", attr.Name)
	}
	for _, block := range file.body.Blocks {
		switch k := l.kinds[block.Type]; {
		case l.problems.full():
			return
		case block.Type == "variable":
			l.declareVariable(block, file.dir)
		case block.Type == "locals":
			l.declareLocals(block, file.dir)
		case block.Type == "output":
			l.declareOutput(block, file.dir)
		case k != nil:
			l.declareBlock(k, block, file.dir)
		default:
			l.declareUnknown(block)
		}
	}
}

// declareUnknown reports a block of no known type. If the type looks like a
// misspelling, references to the block that was meant are not errors as well.
func (l *loader) declareUnknown(block *hclsyntax.Block) {
	if block.Type == "resource" {
		l.declareResource(block)
		return
	}
	if advice := terraformBlockAdvice[block.Type]; advice != "" {
		l.problems.errorf(block.TypeRange, "Unknown block type", "%s", advice)
		l.refused[block.Type] = block.Type != "terraform" // terraform.workspace is a mistake of its own
		return
	}
	known := append(sortedKeys(l.kinds), "variable", "locals", "output")
	l.problems.errorf(block.TypeRange, "Unknown block type", "There is no block type named %q.%s",
		block.Type, Suggest(block.Type, known))
	l.refused[block.Type] = true
	switch meant := nearest(block.Type, known); {
	case meant == "locals":
		for name := range block.Body.Attributes {
			l.refused["local."+name] = true
		}
	case len(block.Labels) == 0:
	case meant == "variable":
		l.refused["var."+block.Labels[0]] = true
	default:
		l.refused[meant+"."+block.Labels[0]] = true
	}
}

// declareResource reports a block in Terraform's form.
func (l *loader) declareResource(block *hclsyntax.Block) {
	blockType, label := "TYPE", "NAME"
	if len(block.Labels) == 2 {
		blockType, label = block.Labels[0], block.Labels[1]
		l.refused[blockType+"."+label] = true
	}
	if len(block.Labels) == 2 && l.kinds[blockType] == nil {
		l.problems.errorf(block.TypeRange, "Unknown block type", `A block begins with its type, without "resource", and there is no type %q. The types are: %s.`,
			blockType, strings.Join(sortedKeys(l.kinds), ", "))
		return
	}
	l.problems.errorf(block.TypeRange, "Unknown block type", `A block begins with its type, without "resource": write %s %q { ... }.`, blockType, label)
}

func (l *loader) declareLocals(block *hclsyntax.Block, dir *directory) {
	l.checkLabels(block, false)
	for _, nested := range block.Body.Blocks {
		l.problems.errorf(nested.TypeRange, "Unexpected block", "A locals block holds only attributes: write %s = { ... }.", nested.Type)
		l.refused["local."+nested.Type] = true
	}
	for _, attr := range attributesInOrder(block.Body) {
		name := cty.NormalizeString(attr.Name)
		if first := l.locals[name]; first != nil {
			l.problems.errorf(attr.NameRange, "Duplicate local", "%s is already defined in %s.", first.address, place(first.header))
			continue
		}
		n := &node{address: "local." + name, label: name, header: attr.NameRange, dir: dir, local: attr.Expr}
		l.locals[name] = n
		l.nodes = append(l.nodes, n)
	}
}

func (l *loader) declareBlock(k *kind, block *hclsyntax.Block, dir *directory) {
	n := &node{address: k.schema.Name, header: block.DefRange(), dir: dir, kind: k, syntax: block.Body}
	n.failed = !l.checkLabels(block, k.schema.Labelled)
	if k.schema.Labelled {
		if len(block.Labels) == 0 {
			return
		}
		n.label = cty.NormalizeString(block.Labels[0])
		n.address = address{kind: k.schema.Name, label: n.label}.base()
	}
	switch first := k.byLabel[n.label]; {
	case k.schema.Single && len(k.blocks) > 0:
		l.problems.errorf(n.header, "Duplicate block",
			"Only one %s block is allowed, and there is one in %s.", k.schema.Name, place(k.blocks[0].header))
	case k.schema.Labelled && first != nil:
		l.problems.errorf(n.header, "Duplicate block", "%s is already declared in %s.", n.address, place(first.header))
	default:
		k.byLabel[n.label] = n
		k.blocks = append(k.blocks, n)
		l.nodes = append(l.nodes, n)
	}
}

func (l *loader) checkLabels(block *hclsyntax.Block, labelled bool) bool {
	switch {
	case !labelled && len(block.Labels) > 0:
		l.problems.errorf(block.LabelRanges[0], "Unexpected label", "%s blocks take no label.", block.Type)
	case labelled && len(block.Labels) == 0:
		l.problems.errorf(block.DefRange(), "Missing label", `This block needs a name: %s "NAME" { ... }.`, block.Type)
	case labelled && len(block.Labels) > 1:
		l.problems.errorf(block.LabelRanges[1], "Unexpected label", "%s blocks take only one label.", block.Type)
	case labelled && block.Labels[0] == "":
		l.problems.errorf(block.LabelRanges[0], "Empty label", "The label names the block, so it cannot be empty.")
	default:
		return true
	}
	return false
}

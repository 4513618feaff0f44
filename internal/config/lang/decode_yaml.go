package lang

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	ctyyaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v3"
)

const noBreakAdvice = "YAML takes U+00A0, which often comes with pasted text, for a letter. Replace it with a plain space"

var (
	commentAsValue = &surpriseKind{"A YAML value starts with #",
		"# starts a comment, so the value is null. Put the value in quotes, or write null before the comment."}
	mergeOverrides = &surpriseKind{"A YAML merge replaces a key",
		"yamldecode lets << replace the keys above it. Move << to the top of its mapping."}
	noBreakSpace = &surpriseKind{"A YAML key has a no-break space", noBreakAdvice + ", or put the key in quotes."}

	// mayBeConverted matches every scalar that cty could read as a number, a date or a bool.
	mayBeConverted = regexp.MustCompile(`^(?i:[-+.\d].*|y|n|yes|no|on|off|true|false)$`)
	wholeNumber    = regexp.MustCompile(`^(0|-?[1-9]\d{0,17})$`)
)

// yamlDecode parses twice, because cty's parser has no limits of its own, and keeps nothing of what was typed.
func yamlDecode(text string, report reportSurprise) (cty.Value, error) {
	data, err := documentBytes(text)
	if err != nil {
		return cty.NilVal, err
	}
	document, err := parseYAML(data)
	switch {
	case err != nil:
		return cty.NilVal, err
	case document.IsZero():
		return cty.NullVal(cty.DynamicPseudoType), nil
	}
	if err := checkYAML(document, "", report); err != nil {
		return cty.NilVal, err
	}
	return ctyyaml.Standard.Unmarshal(data, cty.DynamicPseudoType)
}

func parseYAML(data []byte) (*yaml.Node, error) {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
		return &document, nil
	case err != nil && strings.Contains(err.Error(), "exceeded max depth"):
		return nil, fmt.Errorf("the document is %w", errTooDeep)
	case err != nil && bytes.ContainsRune(data, '\u00a0'):
		return nil, fmt.Errorf("the document is not valid %w. %s", err, noBreakAdvice)
	case err != nil:
		return nil, fmt.Errorf("the document is not valid %w", err)
	}
	if decoder.Decode(&second) == nil {
		return nil, publicError{fmt.Errorf("a second YAML document starts in line %d, and only one is read: "+
			"delete that ---, or keep each document in a file of its own", second.Line)}
	}
	if err := new(valueSize).addYAML(&document, -1); err != nil {
		return nil, fmt.Errorf("the document is %w", err)
	}
	return &document, nil
}

// addYAML measures a document with its aliases expanded.
func (s *valueSize) addYAML(n *yaml.Node, depth int) error {
	if n.Alias != nil {
		n = n.Alias
	}
	if err := s.count(len(n.Value), depth); err != nil {
		return err
	}
	for _, child := range n.Content {
		if err := s.addYAML(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// checkYAML reports the surprises in the value of a key. An alias is checked where its anchor is.
func checkYAML(n *yaml.Node, key string, report reportSurprise) error {
	switch n.Kind {
	case yaml.ScalarNode:
		_, err := checkScalar(n, key, report)
		return err
	case yaml.MappingNode:
		return checkMapping(n, report)
	}
	for _, child := range n.Content {
		if err := checkYAML(child, key, report); err != nil {
			return err
		}
	}
	return nil
}

func checkMapping(n *yaml.Node, report reportSurprise) error {
	seen := map[string]bool{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		name, err := checkScalar(key, key.Value, report)
		if err != nil {
			return err
		}
		comment := key.LineComment + value.LineComment
		switch {
		case key.Value == "<<":
			checkMerge(value, seen, report)
		case key.Style == 0 && strings.ContainsRune(name, '\u00a0'):
			report(noBreakSpace, key.Line, name)
		case seen[name]:
			report(repeatedKey, key.Line, name)
		case value.Tag == "!!null" && value.Value == "" && comment != "" && !strings.HasPrefix(comment, "# "):
			report(commentAsValue, key.Line, name)
		}
		seen[name] = true
		if err := checkYAML(value, key.Value, report); err != nil {
			return err
		}
	}
	return nil
}

// checkMerge reports the merged keys that the mapping already has. YAML keeps the mapping's own value, and cty does not.
func checkMerge(merged *yaml.Node, own map[string]bool, report reportSurprise) {
	sources := []*yaml.Node{merged}
	if merged.Kind == yaml.SequenceNode {
		sources = merged.Content
	}
	for _, source := range sources {
		if source.Alias != nil {
			source = source.Alias
		}
		for i := 0; i < len(source.Content); i += 2 {
			if name := source.Content[i].Value; own[name] && name != "<<" {
				report(mergeOverrides, merged.Line, name)
			}
		}
	}
}

// checkScalar returns the text that a scalar becomes.
func checkScalar(n *yaml.Node, key string, report reportSurprise) (string, error) {
	quoted := n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
	if quoted || n.Tag == "!!str" && n.Style&yaml.TaggedStyle != 0 || wholeNumber.MatchString(n.Value) || !mayBeConverted.MatchString(n.Value) {
		return n.Value, nil
	}
	v, err := ctyyaml.Standard.Unmarshal([]byte(n.Value), cty.DynamicPseudoType)
	switch {
	case err != nil || !v.Type().IsPrimitiveType():
		return n.Value, nil // the whole document's parser decides
	case checkNumber(v) != nil:
		return "", publicError{fmt.Errorf("line %d: %w. If it is text, put it in quotes", n.Line, errHugeNumber)}
	}
	text, _ := AsString(v)
	if text != cty.NormalizeString(n.Value) && n.Style&yaml.TaggedStyle == 0 {
		report(notAsTyped, n.Line, key)
	}
	return text, nil
}

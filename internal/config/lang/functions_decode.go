package lang

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	ctyyaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"go.yaml.in/yaml/v3"
)

func documentBytes(text string) ([]byte, error) {
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("the document is %w", errTooLarge)
	}
	return []byte(strings.TrimPrefix(text, byteOrderMark)), nil
}

func jsonDecode(text string) (cty.Value, error) {
	data, err := documentBytes(text)
	if err != nil {
		return cty.NilVal, err
	}
	if err := checkJSON(data); err != nil {
		return cty.NilVal, fmt.Errorf("the document is %w", err)
	}
	ty, err := ctyjson.ImpliedType(data)
	if err != nil {
		return cty.NilVal, fmt.Errorf("the document is not valid JSON: %w", err)
	}
	return ctyjson.Unmarshal(data, ty)
}

// checkJSON applies the limits, and leaves syntax errors to the decoder.
func checkJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	depth := 0
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		switch token {
		case json.Delim('['), json.Delim('{'):
			if depth++; depth > maxNesting {
				return errTooDeep
			}
		case json.Delim(']'), json.Delim('}'):
			depth--
		}
		if number, ok := token.(json.Number); ok && hugeNumber([]byte(number)) {
			return errors.New("holding a number that is too large")
		}
	}
	return nil
}

// yamlDecode parses twice, because cty's parser has no limits of its own.
func yamlDecode(text string) (cty.Value, error) {
	data, err := documentBytes(text)
	if err != nil {
		return cty.NilVal, err
	}
	var document yaml.Node
	switch err = yaml.Unmarshal(data, &document); {
	case err != nil && strings.Contains(err.Error(), "exceeded max depth"):
		err = errTooDeep
	case err != nil:
		err = fmt.Errorf("not valid %w", err)
	default:
		err = new(valueSize).addYAML(&document, -1)
	}
	if err != nil {
		return cty.NilVal, fmt.Errorf("the document is %w", err)
	}
	if document.IsZero() {
		return cty.NullVal(cty.DynamicPseudoType), nil
	}
	return ctyyaml.Standard.Unmarshal(data, cty.DynamicPseudoType)
}

// addYAML measures a document with its aliases expanded.
func (s *valueSize) addYAML(n *yaml.Node, depth int) error {
	if n.Alias != nil {
		n = n.Alias
	}
	s.parts++
	s.bytes += len(n.Value)
	switch {
	case depth > maxNesting:
		return errTooDeep
	case s.parts > maxValueParts || s.bytes > maxValueBytes:
		return errValueTooLarge
	}
	for _, child := range n.Content {
		if err := s.addYAML(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

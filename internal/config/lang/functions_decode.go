package lang

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	ctyyaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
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
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	v, err := jsonValue(decoder, 0)
	if err == nil && len(bytes.Trim(data[decoder.InputOffset():], " \t\r\n")) > 0 {
		err = errors.New("there is more after its value")
	}
	switch {
	case errors.Is(err, errTooDeep) || errors.Is(err, errHugeNumber):
		return cty.NilVal, fmt.Errorf("the document is %w", err)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return cty.NilVal, errors.New("the document is not valid JSON: it ends too soon")
	case err != nil:
		return cty.NilVal, fmt.Errorf("the document is not valid JSON: %w", err)
	}
	return v, nil
}

var errHugeNumber = errors.New("holding a number that is too large")

// jsonValue reads a value in one pass. cty's decoder has no limits, and reads a
// value again for each level above it.
func jsonValue(decoder *json.Decoder, depth int) (cty.Value, error) {
	token, err := decoder.Token()
	switch token := token.(type) {
	case string:
		return cty.StringVal(token), nil
	case bool:
		return cty.BoolVal(token), nil
	case json.Number:
		if hugeNumber([]byte(token)) {
			return cty.NilVal, errHugeNumber
		}
		return cty.ParseNumberVal(string(token))
	case json.Delim:
		if depth++; depth > maxNesting {
			return cty.NilVal, errTooDeep
		}
		if token == '{' {
			return jsonObject(decoder, depth)
		}
		return jsonArray(decoder, depth)
	}
	return cty.NullVal(cty.DynamicPseudoType), err
}

func jsonArray(decoder *json.Decoder, depth int) (cty.Value, error) {
	var elements []cty.Value
	for decoder.More() {
		v, err := jsonValue(decoder, depth)
		if err != nil {
			return cty.NilVal, err
		}
		elements = append(elements, v)
	}
	_, err := decoder.Token()
	return cty.TupleVal(elements), err
}

func jsonObject(decoder *json.Decoder, depth int) (cty.Value, error) {
	members := map[string]cty.Value{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return cty.NilVal, err
		}
		v, err := jsonValue(decoder, depth)
		if err != nil {
			return cty.NilVal, err
		}
		name := cty.NormalizeString(key.(string))
		// As in Terraform, the later of two with one type wins.
		if earlier, twice := members[name]; twice && !earlier.Type().Equals(v.Type()) {
			return cty.NilVal, fmt.Errorf("the property %q is there twice", name)
		}
		members[name] = v
	}
	_, err := decoder.Token()
	return cty.ObjectVal(members), err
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

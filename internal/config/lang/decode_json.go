package lang

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

func jsonDecode(text string, report reportSurprise) (cty.Value, error) {
	data, err := documentBytes(text)
	if err != nil {
		return cty.NilVal, err
	}
	r := &jsonReader{decoder: json.NewDecoder(bytes.NewReader(data)), data: data, report: report}
	r.decoder.UseNumber()
	v, err := r.value("", 0)
	if err == nil && len(bytes.Trim(data[r.decoder.InputOffset():], " \t\r\n")) > 0 {
		err = errors.New("there is more after its value")
	}
	switch {
	case errors.Is(err, errTooDeep):
		return cty.NilVal, fmt.Errorf("the document is %w", err)
	case errors.Is(err, errHugeNumber):
		return cty.NilVal, fmt.Errorf("line %d: %w", r.line(), err)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return cty.NilVal, errors.New("the document is not valid JSON: it ends too soon")
	case err != nil:
		return cty.NilVal, fmt.Errorf("the document is not valid JSON near line %d: %w", r.line(), err)
	}
	return v, nil
}

// jsonReader reads a document in one pass. cty's decoder has no limits, and reads a
// value again for each level above it.
type jsonReader struct {
	decoder *json.Decoder
	data    []byte
	report  reportSurprise
	// lineEnds is the number of line ends in data[:counted].
	lineEnds, counted int
}

// line is where the last token ends.
func (r *jsonReader) line() int {
	offset := int(r.decoder.InputOffset())
	r.lineEnds += bytes.Count(r.data[r.counted:offset], []byte("\n"))
	r.counted = offset
	return r.lineEnds + 1
}

// value reads the value of a key, or an element of that value.
func (r *jsonReader) value(key string, depth int) (cty.Value, error) {
	token, err := r.decoder.Token()
	switch token := token.(type) {
	case string:
		return cty.StringVal(token), nil
	case bool:
		return cty.BoolVal(token), nil
	case json.Number:
		return r.number(key, string(token))
	case json.Delim:
		if depth++; depth > maxNesting {
			return cty.NilVal, errTooDeep
		}
		if token == '{' {
			return r.object(depth)
		}
		return r.array(key, depth)
	}
	return cty.NullVal(cty.DynamicPseudoType), err
}

func (r *jsonReader) number(key, text string) (cty.Value, error) {
	if hugeNumber([]byte(text)) {
		return cty.NilVal, errHugeNumber
	}
	v, err := cty.ParseNumberVal(text)
	if err == nil && (strings.ContainsAny(text, "eE") || strings.Contains(text, ".") && strings.HasSuffix(text, "0")) {
		r.report(notAsTyped, r.line(), key)
	}
	return v, err
}

func (r *jsonReader) array(key string, depth int) (cty.Value, error) {
	var elements []cty.Value
	for r.decoder.More() {
		v, err := r.value(key, depth)
		if err != nil {
			return cty.NilVal, err
		}
		elements = append(elements, v)
	}
	_, err := r.decoder.Token()
	return cty.TupleVal(elements), err
}

func (r *jsonReader) object(depth int) (cty.Value, error) {
	members := map[string]cty.Value{}
	for r.decoder.More() {
		key, err := r.decoder.Token()
		if err != nil {
			return cty.NilVal, err
		}
		name := cty.NormalizeString(key.(string))
		earlier, twice := members[name]
		if twice {
			r.report(repeatedKey, r.line(), name)
		}
		v, err := r.value(name, depth)
		if err != nil {
			return cty.NilVal, err
		}
		// As in Terraform, the later of two with one type wins.
		if twice && !earlier.Type().Equals(v.Type()) {
			return cty.NilVal, fmt.Errorf("the property %q is there twice", name)
		}
		members[name] = v
	}
	_, err := r.decoder.Token()
	return cty.ObjectVal(members), err
}

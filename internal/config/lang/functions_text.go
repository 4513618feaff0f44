package lang

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net/netip"
	"path/filepath"
	"strings"
	"unicode/utf8"

	ctycrypto "github.com/hashicorp/go-cty-funcs/crypto"
	ctyencoding "github.com/hashicorp/go-cty-funcs/encoding"
	ctyyaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
	"go.yaml.in/yaml/v3"
)

func textFunctions() functionTable {
	text := param("string", cty.String)
	return functionTable{
		"startswith":   textTest("prefix", strings.HasPrefix),
		"endswith":     textTest("suffix", strings.HasSuffix),
		"strcontains":  textTest("substring", strings.Contains),
		"replace":      define(params(text, param("substring", cty.String), param("replacement", cty.String)), nil, replace),
		"indent":       define(params(param("spaces", cty.Number), text), nil, indent),
		"basename":     textMapping(filepath.Base),
		"dirname":      textMapping(filepath.Dir),
		"urlencode":    ctyencoding.URLEncodeFunc,
		"base64encode": ctyencoding.Base64EncodeFunc,
		"base64decode": ofText("string", base64Decode),
		"md5":          ctycrypto.Md5Func,
		"sha1":         ctycrypto.Sha1Func,
		"sha256":       ctycrypto.Sha256Func,
		"sha512":       ctycrypto.Sha512Func,
		"jsondecode":   ofText("string", jsonDecode),
		"yamldecode":   ofText("string", yamlDecode),
		"cidrhost":     define(params(param("prefix", cty.String), param("hostnum", cty.Number)), nil, cidrHost),
	}
}

func ofText(name string, impl func(string) (cty.Value, error)) function.Function {
	return define(params(param(name, cty.String)), nil, func(args []cty.Value) (cty.Value, error) {
		return impl(args[0].AsString())
	})
}

func textMapping(impl func(string) string) function.Function {
	return ofText("string", func(s string) (cty.Value, error) { return cty.StringVal(impl(s)), nil })
}

func textTest(name string, test func(s, part string) bool) function.Function {
	return define(params(param("string", cty.String), param(name, cty.String)), nil, func(args []cty.Value) (cty.Value, error) {
		return cty.BoolVal(test(args[0].AsString(), args[1].AsString())), nil
	})
}

func replace(args []cty.Value) (cty.Value, error) {
	if s := args[1].AsString(); len(s) > 1 && s[0] == '/' && s[len(s)-1] == '/' {
		return stdlib.RegexReplace(args[0], cty.StringVal(s[1:len(s)-1]), args[2])
	}
	if strings.Count(args[0].AsString(), args[1].AsString())*len(args[2].AsString()) > maxValueBytes {
		return cty.NilVal, fmt.Errorf("the result would be %w", errValueTooLarge)
	}
	return stdlib.Replace(args[0], args[1], args[2])
}

func indent(args []cty.Value) (cty.Value, error) {
	const most = 1000
	if spaces, _ := args[0].AsBigFloat().Int64(); spaces < 0 || spaces > most {
		return cty.NilVal, function.NewArgErrorf(0, "must be between 0 and %d", most)
	}
	return stdlib.Indent(args[0], args[1])
}

// base64Decode is ours because go-cty-funcs logs bytes that are not UTF-8, and those may be a secret.
func base64Decode(s string) (cty.Value, error) {
	data, err := base64.StdEncoding.DecodeString(s)
	switch {
	case err != nil:
		return cty.NilVal, err
	case !utf8.Valid(data):
		return cty.NilVal, errors.New("the decoded bytes are not UTF-8 text")
	}
	return cty.StringVal(string(data)), nil
}

// cidrHost counts a negative host number from the end of the network. The one in
// go-cty-funcs refuses a host number of 2^63 or more, which IPv6 has room for.
func cidrHost(args []cty.Value) (cty.Value, error) {
	prefix, err := netip.ParsePrefix(args[0].AsString())
	if err != nil {
		return cty.NilVal, function.NewArgErrorf(0, "not a network such as 10.0.0.0/24")
	}
	if !args[1].AsBigFloat().IsInt() {
		return cty.NilVal, function.NewArgErrorf(1, "not a whole number")
	}
	number, _ := args[1].AsBigFloat().Int(nil)
	size := new(big.Int).Lsh(big.NewInt(1), uint(prefix.Addr().BitLen()-prefix.Bits()))
	if number.Sign() < 0 {
		number.Add(number, size)
	}
	if number.Sign() < 0 || number.Cmp(size) >= 0 {
		return cty.NilVal, function.NewArgErrorf(1, "the network has only %s addresses", size)
	}
	network := prefix.Masked().Addr().AsSlice()
	addr, _ := netip.AddrFromSlice(number.Add(number, new(big.Int).SetBytes(network)).FillBytes(network))
	return cty.StringVal(addr.String()), nil
}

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

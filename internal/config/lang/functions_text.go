package lang

import (
	"encoding/base64"
	"errors"
	"math/big"
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	ctycrypto "github.com/hashicorp/go-cty-funcs/crypto"
	ctyencoding "github.com/hashicorp/go-cty-funcs/encoding"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

func textFunctions() functionTable {
	text := param("string", cty.String)
	return functionTable{
		"startswith":   textTest("prefix", strings.HasPrefix),
		"endswith":     textTest("suffix", strings.HasSuffix),
		"strcontains":  textTest("substring", strings.Contains),
		"replace":      define(params(text, param("substring", cty.String), param("replacement", cty.String)), nil, replace),
		"indent":       guarded(stdlib.IndentFunc, checkIndent),
		"format":       guarded(stdlib.FormatFunc, checkFormat(false)),
		"formatlist":   guarded(stdlib.FormatListFunc, checkFormat(true)),
		"join":         guarded(stdlib.JoinFunc, checkJoin),
		"parseint":     guarded(stdlib.ParseIntFunc, checkParseInt),
		"basename":     textMapping(filepath.Base),
		"dirname":      textMapping(filepath.Dir),
		"urlencode":    ctyencoding.URLEncodeFunc,
		"base64encode": ctyencoding.Base64EncodeFunc,
		"base64decode": ofText("string", base64Decode),
		"md5":          ctycrypto.Md5Func,
		"sha1":         ctycrypto.Sha1Func,
		"sha256":       ctycrypto.Sha256Func,
		"sha512":       ctycrypto.Sha512Func,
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
	text, old, length := args[0].AsString(), args[1].AsString(), float64(len(args[2].AsString()))
	if len(old) < 2 || old[0] != '/' || old[len(old)-1] != '/' {
		if err := checkRepeated(strings.Count(text, old), length); err != nil {
			return cty.NilVal, err
		}
		return stdlib.Replace(args[0], args[1], args[2])
	}
	pattern := old[1 : len(old)-1]
	// The matches are counted only if there could be too many.
	if checkRepeated(len(text)+1, length) != nil {
		compiled, err := regexp.Compile(pattern)
		if err == nil {
			err = checkRepeated(len(compiled.FindAllStringIndex(text, -1)), length)
		}
		if err != nil {
			return cty.NilVal, err
		}
	}
	return stdlib.RegexReplace(args[0], cty.StringVal(pattern), args[2])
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

package lang

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

func (e *evaluator) fileFunctions(dir string) functionTable {
	f := e.files
	ofFile := func(impl func(path string, data []byte) (string, error)) function.Function {
		return ofText("path", func(name string) (cty.Value, error) {
			data, err := f.ReadFile(dir, name)
			if err != nil {
				return cty.NilVal, publicError{err}
			}
			text, err := impl(f.Resolve(dir, name), data)
			return cty.StringVal(text), err
		})
	}
	return functionTable{
		"file": ofFile(func(path string, data []byte) (string, error) {
			if !utf8.Valid(data) {
				return "", publicError{f.pathError(path, errors.New("not UTF-8 text: save it as UTF-8; filebase64 reads any file"))}
			}
			e.lastFile.name, e.lastFile.text = f.display(path), cty.NormalizeString(string(data))
			return e.lastFile.text, nil
		}),
		"filebase64": ofFile(func(_ string, data []byte) (string, error) {
			return base64.StdEncoding.EncodeToString(data), nil
		}),
		"filesha256": ofText("path", func(name string) (cty.Value, error) { return f.fileDigest(f.Resolve(dir, name)) }),
		"fileexists": ofText("path", func(name string) (cty.Value, error) { return f.fileExists(f.Resolve(dir, name)) }),
		"fileset": define(params(param("path", cty.String), param("pattern", cty.String)), nil, func(args []cty.Value) (cty.Value, error) {
			return f.fileSet(f.Resolve(dir, args[0].AsString()), args[1].AsString())
		}),
		"abspath":    ofText("path", func(name string) (cty.Value, error) { return pathValue(f.Resolve(filepath.Join("/", dir), name)) }),
		"pathexpand": ofText("path", func(name string) (cty.Value, error) { return pathValue(f.expandHome(name)) }),
		"env":        define(params(param("name", cty.String)), anything("default"), f.env),
	}
}

func pathValue(path string) (cty.Value, error) {
	if underHome(path) {
		return cty.NilVal, publicError{errors.New("HOME is not set")}
	}
	return cty.StringVal(path), nil
}

func (f *Files) env(args []cty.Value) (cty.Value, error) {
	name := args[0].AsString()
	switch value, set := f.getenv(name); {
	case len(args) > 2:
		return cty.NilVal, publicError{errors.New("it takes a name and at most one default")}
	case set && !utf8.ValidString(value):
		return cty.NilVal, publicError{fmt.Errorf("the environment variable %s is not UTF-8 text", name)}
	case set:
		return cty.StringVal(value), nil
	case len(args) == 2:
		return args[1], nil
	}
	return cty.NilVal, publicError{fmt.Errorf("the environment variable %s is not set. Set it, or give a default: env(%[1]q, DEFAULT)",
		name)}
}

func (f *Files) fileExists(path string) (cty.Value, error) {
	info, err := f.stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return cty.False, nil
	case err != nil:
		return cty.NilVal, publicError{err}
	case !info.Mode().IsRegular():
		return cty.NilVal, publicError{f.pathError(path, errors.New("not a regular file"))}
	}
	return cty.True, nil
}

// fileDigest has no size limit, since its usual subject is a release archive.
func (f *Files) fileDigest(path string) (cty.Value, error) {
	if _, err := f.fileExists(path); err != nil {
		return cty.NilVal, err
	}
	file, err := f.open(path)
	if err != nil {
		return cty.NilVal, publicError{f.pathError(path, err)}
	}
	defer func() { _ = file.Close() }()
	h := sha256.New()
	if _, err := io.Copy(h, file); err != nil {
		return cty.NilVal, publicError{f.pathError(path, err)}
	}
	return cty.StringVal(hex.EncodeToString(h.Sum(nil))), nil
}

// templateFunction makes templatefile. Templates can call the given
// functions, and the table is modified.
func (e *evaluator) templateFunction(dir string, functions functionTable) function.Function {
	functions["templatefile"] = define(nil, anything("arguments"), func([]cty.Value) (cty.Value, error) {
		return cty.NilVal, errors.New("a template cannot call templatefile")
	})
	// Every instance of a block renders the same template.
	parsed := map[string]hclsyntax.Expression{}
	signature := params(param("path", cty.String), param("vars", cty.DynamicPseudoType))
	return adapt(define(signature, nil, func(args []cty.Value) (cty.Value, error) {
		if ty := args[1].Type(); !ty.IsObjectType() && !ty.IsMapType() {
			return cty.NilVal, function.NewArgErrorf(1, "a map or an object is required")
		}
		path := e.files.Resolve(dir, args[0].AsString())
		if parsed[path] == nil {
			template, err := e.readTemplate(path, functions)
			if err != nil {
				return cty.NilVal, err
			}
			parsed[path] = template
		}
		// With a nil map, HCL would say that variables are not allowed.
		variables := map[string]cty.Value{}
		maps.Copy(variables, args[1].AsValueMap())
		v, diags := parsed[path].Value(&hcl.EvalContext{Variables: variables, Functions: functions})
		if problem := firstError(diags); problem != nil {
			return cty.NilVal, templateError(problem)
		}
		return v, nil
	}))
}

func (e *evaluator) readTemplate(path string, functions functionTable) (hclsyntax.Expression, error) {
	raw, err := e.files.read(path)
	if err != nil {
		return nil, publicError{err}
	}
	template, problem := parseTemplate(e.files.display(path), raw)
	if problem == nil {
		problem = firstError(e.prepare(template, functions))
	}
	if problem != nil {
		return nil, publicError{templateError(problem)}
	}
	return template, nil
}

func templateError(d *hcl.Diagnostic) error {
	if d.Subject == nil {
		return errors.New(sentence(d))
	}
	err := fmt.Errorf("%s: %s", place(*d.Subject), sentence(d))
	if d.Summary == "Unknown variable" {
		return publicError{err}
	}
	return err
}

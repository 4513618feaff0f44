package foreign

import (
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A Command is how a program is started.
type Command struct {
	Argv, Env []string
	Dir       string
}

var (
	serverName = regexp.MustCompile(`^etcd([-_.]?v?\d[\d.]*)?$`)
	shellName  = regexp.MustCompile(`^(ba|da|a|z)?sh$`)
	assignment = regexp.MustCompile(`^[A-Za-z_]\w*=`)
	// launchers run the command that follows their own options.
	launchers = []string{"exec", "env", "nice", "ionice", "chrt", "taskset", "numactl", "nohup", "stdbuf"}
)

// isServer is false for etcd's gateway and gRPC proxy.
func isServer(argv []string) bool {
	return len(argv) > 0 && serverName.MatchString(path.Base(argv[0])) && (len(argv) == 1 || strings.HasPrefix(argv[1], "-"))
}

// Unwrap returns the command with which c starts etcd, through a shell and programs such as nice. It runs nothing, so
// it leaves out a variable whose value is the output of a command.
func (c Command) Unwrap() (Command, bool) {
	const deepest = 4
	return c.unwrap(deepest)
}

func (c Command) unwrap(depth int) (Command, bool) {
	if len(c.Argv) == 0 || depth == 0 {
		return c, false
	}
	switch program := path.Base(c.Argv[0]); {
	case isServer(c.Argv):
		return c, true
	case shellName.MatchString(program):
		at := slices.IndexFunc(c.Argv, func(arg string) bool {
			return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "c")
		})
		if at > 0 && at+1 < len(c.Argv) {
			return c.unwrapScript(c.Argv[at+1], depth-1)
		}
	case slices.Contains(launchers, program):
		for i, arg := range c.Argv[1:] {
			if rest := c.Argv[i+1:]; assignment.MatchString(arg) {
				c.Env = withVariable(c.Env, arg)
			} else if isServer(rest) || shellName.MatchString(path.Base(arg)) {
				return Command{rest, c.Env, c.Dir}.unwrap(depth - 1)
			}
		}
	}
	return c, false
}

func withVariable(env []string, entry string) []string {
	name, _, _ := strings.Cut(entry, "=")
	return append(slices.DeleteFunc(slices.Clone(env), func(old string) bool { return strings.HasPrefix(old, name+"=") }), entry)
}

// unknown stands for the output of a command. No argument or variable can hold a NUL, but expansion drops those.
const unknown = "\ufffe"

// longest bounds a script, and each value that it builds.
const longest = 1 << 16

// unwrapScript follows the commands of a script in order, as if each succeeded, up to the first that starts etcd.
func (c Command) unwrapScript(script string, depth int) (found Command, ok bool) {
	if len(script) > longest {
		return c, false
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return c, false
	}
	s := shell{Command: c, variables: c.Env}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.DeclClause:
			s.assign(n.Args, n.Variant.Value == "export")
		case *syntax.CallExpr:
			if !ok {
				found, ok = s.call(n, depth)
			}
		default:
			return !ok
		}
		return false
	})
	return found, ok
}

// A shell is the state of a script. Env has the variables that are exported.
type shell struct {
	Command
	variables []string
}

func (s *shell) config() *expand.Config {
	return &expand.Config{Env: expand.ListEnviron(s.variables...), CmdSubst: func(w io.Writer, _ *syntax.CmdSubst) error {
		_, err := io.WriteString(w, unknown)
		return err
	}, ProcSubst: func(*syntax.ProcSubst) (string, error) { return unknown, nil }}
}

func (s *shell) assign(assigns []*syntax.Assign, export bool) {
	for _, a := range assigns {
		if a.Name == nil {
			continue
		}
		prefix := a.Name.Value + "="
		value := s.valueOf(a)
		s.variables = withVariable(s.variables, prefix+value)
		if export || slices.ContainsFunc(s.Env, func(entry string) bool { return strings.HasPrefix(entry, prefix) }) {
			s.Env = withVariable(s.Env, prefix+value)
		}
	}
}

func (s *shell) valueOf(a *syntax.Assign) string {
	config := s.config()
	if a.Naked {
		return config.Env.Get(a.Name.Value).String()
	} else if a.Value == nil {
		return ""
	}
	// expand.Literal would keep the backslashes. Without IFS, a word stays one field.
	config.Env = expand.ListEnviron(withVariable(s.variables, "IFS=")...)
	fields, err := expand.Fields(config, a.Value)
	if value := strings.Join(fields, ""); err == nil && len(fields) <= 1 && len(value) <= longest {
		return value
	}
	return unknown
}

func (s *shell) call(call *syntax.CallExpr, depth int) (Command, bool) {
	argv, err := expand.Fields(s.config(), call.Args...)
	switch {
	case err != nil:
		return Command{}, false
	case len(argv) == 0:
		s.assign(call.Assigns, false)
		return Command{}, false
	case slices.Contains([]string{".", "source", "eval"}, argv[0]):
		// These may set any variable.
		s.Env = withVariable(s.Env, "ETCD_="+unknown)
		return Command{}, false
	case argv[0] == "cd" && len(argv) == 2:
		s.Dir = absolute(s.Dir, argv[1])
		return Command{}, false
	}
	own := *s
	own.assign(call.Assigns, true)
	own.Argv = argv
	found, ok := own.unwrap(depth)
	isUnknown := func(text string) bool { return strings.Contains(text, unknown) }
	// A setting that only the running shell would know could be any.
	ok = ok && !slices.ContainsFunc(found.Argv, isUnknown) && !isUnknown(found.Dir) &&
		!slices.ContainsFunc(found.Env, func(entry string) bool { return strings.HasPrefix(entry, "ETCD_") && isUnknown(entry) })
	found.Env = slices.DeleteFunc(slices.Clone(found.Env), isUnknown)
	return found, ok
}

func absolute(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", dir, name)
}

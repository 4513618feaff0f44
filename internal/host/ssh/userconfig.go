package ssh

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// userConfig is what ~/.ssh/config says about one host. It is read here because
// the ssh_config library resolves Include against the process's own home, and
// rejects a whole file for a Match block that concerns other hosts.
type userConfig struct {
	home, alias string
	// values has the arguments of each keyword, in lower case. The first wins.
	values map[string][]string
}

// verdict is whether a block applies.
type verdict int

const (
	no verdict = iota
	unknown
	yes
)

func (u *userConfig) get(keyword string) string {
	if v := u.values[keyword]; len(v) > 0 {
		return v[0]
	}
	return ""
}

func (u *userConfig) hostName() string {
	if name := u.get("hostname"); name != "" {
		return strings.NewReplacer("%%", "%", "%h", u.alias).Replace(name)
	}
	return u.alias
}

func (u *userConfig) read(file string, outer verdict, depth int) error {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	applies := outer
	for n, line := range strings.Split(string(text), "\n") {
		keyword, args := splitLine(line)
		switch {
		case keyword == "host":
			applies = min(outer, verdictOf(matches(args, u.alias)))
		case keyword == "match":
			applies = min(outer, u.match(args))
		case applies == no || len(args) == 0:
		case keyword == "include":
			err = u.include(args, applies, depth+1)
		default:
			err = u.set(keyword, args, applies)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", file, n+1, err)
		}
	}
	return nil
}

func (u *userConfig) include(patterns []string, applies verdict, depth int) error {
	if depth > 16 {
		return errors.New("files include each other")
	}
	for _, pattern := range patterns {
		if pattern = underHome(u.home, pattern); !filepath.IsAbs(pattern) {
			pattern = filepath.Join(u.home, ".ssh", pattern)
		}
		files, err := filepath.Glob(pattern)
		if err != nil {
			return err
		}
		for _, file := range files {
			if err := u.read(file, applies, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

func (u *userConfig) set(keyword string, args []string, applies verdict) error {
	switch keyword {
	case "identityfile", "certificatefile":
		// These add up, and one key too many does no harm.
		u.values[keyword] = append(u.values[keyword], args[0])
		return nil
	case "proxyjump", "proxycommand":
		// Whichever comes first shuts out the other.
		if u.get("proxyjump")+u.get("proxycommand") != "" {
			return nil
		}
	case "hostname", "user", "port", "identitiesonly", "identityagent", "userknownhostsfile", "hostkeyalias", "connecttimeout":
		if u.get(keyword) != "" {
			return nil
		}
	default:
		return nil
	}
	if applies == unknown {
		return fmt.Errorf("%s is set in a Match block that etcdform cannot evaluate (it knows all, host and originalhost): "+
			"set it in a section `Host %s` above that block", keyword, u.alias)
	}
	u.values[keyword] = args
	return nil
}

func (u *userConfig) match(args []string) verdict {
	result := yes
	for len(args) > 0 {
		criterion, negated := strings.CutPrefix(strings.ToLower(args[0]), "!")
		criterion, value, joined := strings.Cut(criterion, "=")
		args = args[1:]
		if !joined && len(args) > 0 && !slices.Contains([]string{"all", "canonical", "final"}, criterion) {
			value, args = args[0], args[1:]
		}
		// Unlike Host, Match ignores case.
		one, patterns := unknown, strings.Split(strings.ToLower(value), ",")
		switch criterion {
		case "all":
			one = yes
		case "host":
			one = verdictOf(matches(patterns, strings.ToLower(u.hostName())))
		case "originalhost":
			one = verdictOf(matches(patterns, strings.ToLower(u.alias)))
		}
		if negated {
			one = yes - one
		}
		result = min(result, one)
	}
	return result
}

func verdictOf(b bool) verdict {
	if b {
		return yes
	}
	return no
}

// matches takes patterns in which only * and ? are special, and a leading ! vetoes.
func matches(patterns []string, name string) bool {
	wildcards := strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".")
	found := false
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if ok, _ := regexp.MatchString("^"+wildcards.Replace(regexp.QuoteMeta(pattern))+"$", name); ok && negated {
			return false
		} else if ok {
			found = true
		}
	}
	return found
}

// The quotes of an argument may start and end anywhere in it.
const quotedPart = `"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'`

var (
	linePattern     = regexp.MustCompile(`^\s*"?(\w+)"?(?:\s*=|\s)\s*(.*)`)
	argumentPattern = regexp.MustCompile(`(?:` + quotedPart + `|\\[ "'\\]|[^ \t])+`)
	quotingPattern  = regexp.MustCompile(quotedPart + `|\\([ "'\\])`)
	quotedEscape    = regexp.MustCompile(`\\(["'\\])`)
)

func splitLine(line string) (keyword string, args []string) {
	parts := linePattern.FindStringSubmatch(strings.TrimRight(line, " \t\r\f"))
	if parts == nil {
		return "", nil
	}
	for _, arg := range argumentPattern.FindAllString(parts[2], -1) {
		if arg[0] == '#' {
			break
		}
		args = append(args, quotingPattern.ReplaceAllStringFunc(arg, func(part string) string {
			if part[0] == '\\' {
				return part[1:]
			}
			return quotedEscape.ReplaceAllString(part[1:len(part)-1], "$1")
		}))
	}
	return strings.ToLower(parts[1]), args
}

func underHome(home, file string) string {
	if rest, ok := strings.CutPrefix(file, "~/"); ok {
		return filepath.Join(home, rest)
	}
	return file
}

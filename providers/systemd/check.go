package systemd

import (
	"cmp"
	"path"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/providers"
)

var (
	unitText      = regexp.MustCompile(`^\w[\w:.-]*$`)
	validUser     = regexp.MustCompile(`^\w[\w.@-]*\$?$`)
	validVariable = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// validUnit leaves room for the suffix within systemd's 255 bytes.
func validUnit(name string) bool { return len(name) <= 247 && unitText.MatchString(name) }

// checkNames guards the paths that are made of the names. The files cannot give a
// bad one, but a member.json that was edited can.
func checkNames(s providers.Service) error {
	// RuntimeDirectory gives a colon a meaning of its own.
	if !validUnit(s.Unit) || !validUnit(s.Name) || strings.Contains(s.Name, ":") {
		return change.Refuse("systemd cannot run a member named %q in a unit named %q", s.Name, s.Unit)
	}
	return nil
}

// check refuses whatever a unit could not carry to etcd unchanged.
func check(s providers.Service) error {
	if s.User != "" && !validUser.MatchString(s.User) {
		return change.Refuse("systemd does not accept %q as a user's name", s.User)
	}
	if strings.ContainsAny(s.Program, `"'\$`) {
		return change.Refuse("systemd cannot run %q: a program's path must have no quote, backslash or $", s.Program)
	}
	if strings.HasSuffix(s.DataDir, " ") || strings.HasSuffix(s.DataDir, `\`) {
		return change.Refuse("systemd cannot use the data_dir %q, which ends in a space or a backslash", s.DataDir)
	}
	var err error
	for _, p := range pathsInUse(s) {
		err = cmp.Or(err, checkPath(p.Path))
	}
	for _, arg := range s.Args {
		if !isText(arg) {
			flag, _, _ := strings.Cut(arg, "=")
			return change.Refuse("systemd cannot pass the argument %q: it has a NUL or is not valid UTF-8", flag)
		}
	}
	for _, entry := range s.Env {
		err = cmp.Or(err, checkVariable(entry))
	}
	for _, option := range s.UnitOptions {
		err = cmp.Or(err, CheckOption(option))
	}
	return err
}

func checkPath(p string) error {
	if !path.IsAbs(p) || strings.Contains(p+"/", "/../") {
		return change.Refuse("systemd needs an absolute path without \"..\", not %q", p)
	}
	if !isText(p) || strings.ContainsFunc(p, unicode.IsControl) {
		return change.Refuse("systemd cannot use the path %q: it has a control character or is not valid UTF-8", p)
	}
	return nil
}

func checkVariable(entry string) error {
	name, value, found := strings.Cut(entry, "=")
	// Older systemds drop a variable with any other control character.
	dropped := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
	switch {
	case !found || !validVariable.MatchString(name):
		return change.Refuse("systemd does not accept %q as the name of an environment variable", name)
	case name == "NOTIFY_SOCKET" || name == "INVOCATION_ID":
		return change.Refuse("the environment variable %s is systemd's to set", name)
	case !isText(value) || strings.ContainsFunc(value, dropped):
		return change.Refuse("systemd cannot pass the environment variable %s: it has a control character or is not valid UTF-8", name)
	}
	return nil
}

// isText applies systemd's idea of UTF-8, which leaves out the noncharacters.
func isText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return r == 0 || unicode.Is(unicode.Noncharacter_Code_Point, r)
	})
}

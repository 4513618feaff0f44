//go:build linux

package systemd

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/managertest"
	"github.com/etcdform/etcdform/test/rig"
)

func addAwkward(f *testing.F) {
	for _, seed := range append([]string{"\x00", "\xff", "\r", "\uffff", "\u0085", `a\ `}, managertest.Awkward...) {
		f.Add(seed)
	}
}

// outline lists a unit's directives as go-systemd reads them, without their values.
func outline(t *testing.T, text string) (names []string) {
	options, err := unit.DeserializeOptions(strings.NewReader(text))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	for _, o := range options {
		names = append(names, o.Section+"."+o.Name)
	}
	return names
}

// No argument, path or option adds a line or a directive, and an argument unquotes to itself.
func FuzzUnit(f *testing.F) {
	addAwkward(f)
	f.Fuzz(func(t *testing.T, text string) {
		if len(text) > unit.SYSTEMD_LINE_MAX/16 {
			return
		}
		if isText(text) {
			// systemd's C escapes are Go's.
			read := specifiers(example()).Replace(argument(text))
			if unquoted, err := strconv.Unquote(read); err == nil {
				read = unquoted
			} else if strings.ContainsAny(read, blanks+`"'\;`) {
				t.Errorf("the argument %q is not quoted", text)
			}
			if got := expand([]string{read}, nil); !slices.Equal(got, []string{text}) {
				t.Errorf("the argument %q is written %s and read %q", text, argument(text), got)
			}
		}
		for _, place := range []func(*providers.Service, string){
			func(s *providers.Service, text string) { s.Args = []string{text} },
			func(s *providers.Service, text string) { s.Program += text },
			func(s *providers.Service, text string) { s.DataDir += text },
			func(s *providers.Service, text string) { s.User += text },
			func(s *providers.Service, text string) { s.Config = &providers.ConfigFile{Path: "/c" + text} },
			func(s *providers.Service, text string) { s.WALDir = "/w" + text + "/wal" },
			func(s *providers.Service, text string) {
				s.UnitOptions = []providers.UnitOption{{Section: "Service", Name: "Nice", Value: text}, {Section: "Service", Name: "CPUWeight", Value: "1"}}
			},
		} {
			s, plain := example(), example()
			place(&s, text)
			place(&plain, "x")
			if check(s) != nil {
				continue
			}
			got, want := render(t, s), render(t, plain)
			if !slices.Equal(outline(t, got), outline(t, want)) || len(lineEnd.FindAllString(got, -1)) != strings.Count(want, "\n") {
				t.Errorf("%q changes the unit's lines:\n%s", text, got)
			}
		}
	})
}

// load returns how the real systemd describes the unit etcd-a with a drop-in. It starts nothing.
func load(t *testing.T, text, dropIn string) (description, dropInFile string) {
	rig.Need(t, "systemd-analyze")
	file := filepath.Join(t.TempDir(), "etcd-a.service")
	dropInFile = file + ".d/local.conf"
	for name, content := range map[string]string{file: text, dropInFile: dropIn} {
		if err := new(host.Local).WriteFile(t.Context(), name, strings.NewReader(content), host.Access{Mode: 0o644}); err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "systemd-analyze", "verify", "--man=no", file)
	cmd.Env = append(os.Environ(), "SYSTEMD_LOG_LEVEL=debug", "SYSTEMD_LOG_TARGET=null", "SYSTEMD_UNIT_PATH="+filepath.Dir(file))
	out, _ := cmd.Output() // It fails for a program that is not installed, after it has described the unit.
	return string(out), dropInFile
}

// The real systemd reads an argument as it reads the same bytes written as numbers, and finds the paths unchanged.
func FuzzUnitInSystemd(f *testing.F) {
	f.Add(strings.Join(managertest.Awkward, ""), ` a"b'c\d %n $HOME ; é*`)
	f.Add(";", "#")
	f.Fuzz(func(t *testing.T, arg, suffix string) {
		s := example()
		s.Args, s.DataDir = []string{arg}, s.DataDir+suffix
		if check(s) != nil || path.Clean(s.DataDir) != s.DataDir || len(suffix) > 200 {
			return
		}
		numbers := ""
		for _, b := range []byte(strings.NewReplacer("%", "%%", "$", "$$").Replace(arg)) {
			numbers += fmt.Sprintf(`\x%02x`, b)
		}
		got, _ := load(t, render(t, s), fmt.Sprintf("[Service]\nExecStop=%s \"%s\"\n", s.Program, numbers))
		commands := regexp.MustCompile(`-> Exec(?:Start|Stop):\n(.*)`).FindAllStringSubmatch(got, -1)
		if len(commands) != 2 || commands[0][1] != commands[1][1] {
			t.Errorf("systemd reads the argument %q as %q", arg, commands)
		}
		for _, want := range []string{
			"WorkingDirectory: " + s.DataDir + "\n", "ReadWritePaths: -" + s.DataDir + "\n", "RequiresMountsFor: " + s.DataDir + " (",
		} {
			if !strings.Contains(got, want) {
				t.Errorf("systemd does not show %q:\n%s", want, got)
			}
		}
	})
}

// A drop-in is refused if the real systemd finds a user or one of etcd's variables in it.
func FuzzDropIn(f *testing.F) {
	m := New(&host.Local{})
	harmful := regexp.MustCompile(`(?m)^\t\t(User: |Environment: ETCD_)`)
	verdicts := map[string]bool{
		"Nice=1\\\\\nUser=nobody": true, "Nice=1\rUser=nobody": true, "Nice=1\x00User=nobody": true, "# a\\\nUser=nobody\\": true,
		`Environment="ETCD_NAME"=b`: true, `Environment=\x45TCD_NAME=b`: true, "Environment=A=1 \\\n; a\n ETCD_NAME=b": true,
		`Environment="A=1 ETCD_NAME=b"`: false, "Description=a \\\r\nUser=nobody": false,
	}
	for text := range verdicts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Neither side is to read this machine's files, or to print a line that looks like the answer.
		if strings.Contains(text, "File") || strings.Contains(text, ":") {
			return
		}
		got, file := load(t, "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/opt/etcd\n", "[Service]\n"+text)
		err := m.checkDropIn(t.Context(), example(), dropIn{file, "[Service]\n" + text})
		refused, found := change.ClassOf(err) == change.Refused, harmful.MatchString(got)
		if want, known := verdicts[text]; found && !refused || known && (refused != want || found != want) {
			t.Errorf("%q: harm found by systemd is %t, and the check gives %v", text, found, err)
		}
	})
}

func TestDropInFollowsSpecifiersAndWildcards(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"etcd-a.env": "ETCD_NAME=b", ".hidden": "ETCD_NAME=b"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for pattern, want := range map[string]bool{"%p.env": true, "*.env": true, "[!x]*": true, "*hidden": false, "absent/*": false} {
		harm, err := New(&host.Local{}).harmOf(t.Context(), "EnvironmentFile", specifiers(example()).Replace("-"+dir+"/"+pattern))
		if err != nil || (harm != "") != want {
			t.Errorf("%s: %q, %v", pattern, harm, err)
		}
	}
}

// A ForeignCommand is an EnvironmentFile, the arguments in an ExecStart, and those that systemd then passes.
type ForeignCommand struct {
	File       string
	Args, Want []string
}

// ForeignCommands are also run by the real systemd, in TestOnHost.
var ForeignCommands = []ForeignCommand{
	{`A='--name "a b" --data-dir="/d"'`, []string{"$A"}, []string{"--name", "a b", "--data-dir=/d"}},
	{"B = a\\ b\\\nc \t\r\n#B=x\nexport B=y", []string{"${B}", "$B"}, []string{"a bc", "a", "bc"}},
	{`C="a\b\"" 'c\'d"e"`, []string{"-${C}-"}, []string{`-a\b"c\d"e"-`}},
	{"D=1\rD=a\u00a0b", []string{"$D", "$D-x", "x$D", "$$D", "${NO}", "$NO", "${D:-x}", "${D"}, []string{"a\u00a0b", "x$D", "$D", "", "${D:-x}", "${D"}},
}

// Whatever is read from an environment file is written and read again unchanged, as is any value that passes the check.
func FuzzEnvironment(f *testing.F) {
	for _, c := range ForeignCommands {
		if got := expand(c.Args, parseEnvironment([]byte(c.File))); !slices.Equal(got, c.Want) {
			f.Errorf("with %q, %q gives %q, want %q", c.File, c.Args, got, c.Want)
		}
		f.Add(c.File)
	}
	addAwkward(f)
	f.Fuzz(func(t *testing.T, text string) {
		for _, env := range [][]string{{"A=" + text, "B=b"}, parseEnvironment([]byte(text))} {
			if got := parseEnvironment(renderEnvironment(env)); !slices.Equal(got, env) {
				t.Errorf("the environment %q is read %q", env, got)
			}
		}
	})
}

// A command line comes back from /proc, and from a variable that holds it in any of the ways to quote.
func FuzzCommandLine(f *testing.F) {
	for _, text := range managertest.Awkward {
		f.Add(text, "")
	}
	escape := regexp.MustCompile(`[\\"' \t\r\n]`)
	f.Fuzz(func(t *testing.T, first, second string) {
		want := []string{first, second}
		if !isText(first) || !isText(second) {
			return
		}
		if got := splitNUL([]byte(first + "\x00" + second + "\x00")); !slices.Equal(got, want) {
			t.Errorf("%q is read from /proc as %q", want, got)
		}
		a, b := escape.ReplaceAllString(first, `\$0`), escape.ReplaceAllString(second, `\$0`)
		for _, line := range []string{`"` + a + `" '` + b + `'`, ` ''` + a + "\t\n" + b + `"" `} {
			if got := expand([]string{"$ARGS"}, []string{"ARGS=" + line}); !slices.Equal(got, want) {
				t.Errorf("%s is read as %q, want %q", line, got, want)
			}
		}
		if got := words(strconv.Quote(first)+" "+strconv.QuoteToASCII(second), true); !slices.Equal(got, want) {
			t.Errorf("with C's escapes, %q is read as %q", want, got)
		}
	})
}

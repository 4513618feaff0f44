package systemd

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/managertest"
)

func example() providers.Service {
	return providers.Service{Name: "a", Unit: "etcd-a", Program: "/opt/etcd", DataDir: "/var/lib/etcd/a", User: "etcd"}
}

func render(t *testing.T, s providers.Service) string {
	t.Helper()
	unit, err := renderUnit(s, placesOf(host.Layout{}, s), sandboxFor(pathsInUse(s), nil))
	if err != nil {
		t.Fatal(err)
	}
	return string(unit)
}

func FuzzQuoting(f *testing.F) {
	for _, seed := range append([]string{"\x00", "\xff", "\r", "\uffff", "\u0085"}, managertest.Awkward...) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if isText(text) {
			// systemd's C escapes are Go's.
			read := strings.ReplaceAll(argument(text), "%%", "%")
			if unquoted, err := strconv.Unquote(read); err == nil {
				read = unquoted
			}
			if got := expand([]string{read}, nil); !slices.Equal(got, []string{text}) {
				t.Errorf("the argument %q is written %s and read %q", text, argument(text), got)
			}
		}
		env := []string{"A=" + text, "B=b"}
		if got := parseEnvironment(renderEnvironment(env)); checkVariable(env[0]) == nil && !slices.Equal(got, env) {
			t.Errorf("the environment %q is read %q", env, got)
		}

		plain, inArgs, inPath := example(), example(), example()
		plain.Args, inArgs.Args, inPath.Args = []string{"x"}, []string{text}, []string{"x"}
		inPath.DataDir += text
		for _, s := range []providers.Service{inArgs, inPath} {
			if check(s) != nil {
				continue
			}
			got, want := render(t, s), render(t, plain)
			for _, end := range []string{"\n", "\\\n", "\r"} {
				if strings.Count(got, end) != strings.Count(want, end) {
					t.Errorf("%q changes the unit's lines:\n%s", text, got)
				}
			}
		}
	})
}

func TestOptionsOverride(t *testing.T) {
	s := example()
	s.Manual = true
	s.UnitOptions = []providers.UnitOption{
		{Section: "Service", Name: "LimitNOFILE", Value: "9"},
		{Section: "Service", Name: "Restart", Value: "always"},
		{Section: "Service", Name: "ReadWritePaths", Value: "/srv"},
		{Section: "Unit", Name: "After", Value: "b.service"},
	}
	unit := render(t, s)
	for line, want := range map[string]bool{
		"LimitNOFILE=9": true, "LimitNOFILE=65536": false, "Restart=no": true, "Restart=always": false,
		"ReadWritePaths=/srv": true, "ReadWritePaths=-/var/lib/etcd/a": true, "After=b.service": true,
	} {
		if strings.Contains(unit, "\n"+line+"\n") != want {
			t.Errorf("has %s: want %v\n%s", line, want, unit)
		}
	}
}

func TestCheckOptionRefuses(t *testing.T) {
	for _, o := range [][3]string{
		{"Service", "Nice", "1\nUser=root"}, {"Service", "Nice", `1\ `}, {"Service", "ExecStart", "/bin/true"},
		{"Service", "User ", "root"}, {"Service", "ExecStartPre", ""}, {"Service", "Environment", `"ETCD_NAME=b"`}, {"Socket", "Nice", "1"},
	} {
		if err := CheckOption(providers.UnitOption{Section: o[0], Name: o[1], Value: o[2]}); change.ClassOf(err) != change.Refused {
			t.Errorf("%q: %v", o, err)
		}
	}
}

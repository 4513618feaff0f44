package lang

import (
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

func TestExpressionsThatWouldNotEnd(t *testing.T) {
	const (
		text   = "256 MiB of text"
		number = "exponent of 20000"
		loop   = "limit of 50000000 steps"
	)
	for expr, want := range map[string]string{
		`format("%9999999999s", "x")`:                                  text,
		`format("%s%.99999999999999999999f", "x", 1)`:                  text,
		`formatlist("%1000000d", range(1000))`:                         text,
		`join(format("%1000000s", ""), range(1000))`:                   text,
		`indent(1000, replace(format("%1000000s", ""), " ", "\n"))`:    text,
		`replace(format("%1000s", ""), "/ /", format("%999999s", ""))`: text,

		`"1e99999999" + 1`:                     number,
		`-"1e-99999999"`:                       number,
		`1e9999 * 1e9999 * 1e9999`:             number,
		`tonumber("1e99999999")`:               number,
		`max("1e99999999", 1)`:                 number,
		`sum(["1e99999999"])`:                  number,
		`format("%s%d", "a", "1e9999999")`:     number,
		`jsondecode("1e99999999")`:             number,
		`parseint(format("%0100000d", 1), 10)`: number,

		`[for i in range(100000) : [for j in range(100000) : j]]`:                  loop,
		`flatten([for i in local.many : local.many])`:                              loop,
		`[for i in local.many : local.long if true]`:                               loop,
		"length(range(100000))\nfor_each = {for i in local.many : \"k${i}\" => i}": loop,
	} {
		t.Run(expr, func(t *testing.T) {
			locals := ""
			if strings.Contains(expr, "local.") {
				locals = "locals {\nmany = range(100000)\nlong = format(\"%1000000s\", \"\")\n}\n"
			}
			_, problems := load(map[string]string{"main.hcl": locals + "key \"k\" {\nvalue = " + expr + "\n}"})
			if !strings.Contains(strings.Join(strings.Fields(problems), " "), want) || strings.Count(problems, "Error:") != 1 {
				t.Errorf("want one error with %q, got:\n%.2000s", want, problems)
			}
		})
	}
	for _, files := range []map[string]string{
		{"main.hcl": `variable "v" { type = list(number) }`, "vars": `v=["1e99999999"]`},
		{"main.hcl": `variable "v" { type = any }`, "vars": `v="${"1e99999999" + 1}x"`},
		{"main.hcl": `locals { a = templatefile("t", {}) }`, "t": `${"1e99999999" + 1}x`},
	} {
		if _, problems := load(files); problems == "" {
			t.Errorf("%q was accepted", files)
		}
	}
}

func TestLargeExpressionsWithinTheLimits(t *testing.T) {
	for expr, want := range map[string]string{
		`length(format("%01600000d", 1))`:                                    "1600000",
		`format("%s-%d %% %.9999999999s", "12e45678", "5", "x")`:             `"12e45678-5 % x"`,
		`1e9999 * 1e9999 / 1e9999 > 1`:                                       "true",
		`length(flatten([for i in range(300) : [for j in range(300) : j]]))`: "90000",
	} {
		if got, problems := load(map[string]string{"main.hcl": "key \"k\" { value = " + expr + " }"}); !strings.HasSuffix(got, "value = "+want+"\n") {
			t.Errorf("%s: got %s%s", expr, got, problems)
		}
	}
}

func TestALoopIsRefusedEarlyOnlyFarBeyondTheLimit(t *testing.T) {
	for _, c := range []struct{ turns, stepsEach, wantDone int }{
		{4000, 8000, 4000},     // within the limit
		{10_000, 10_000, 5001}, // twice the limit: refused when that is reached
		{100_000, 100_000, 33}, // 200 times the limit
	} {
		e := new(evaluator)
		meter := e.meter(c.turns)
		for meter.done < c.turns && meter.next() {
			e.steps += c.stepsEach
		}
		if meter.done != c.wantDone || meter.exceeded != (c.wantDone < c.turns) {
			t.Errorf("%+v: ended in turn %d, exceeded %t", c, meter.done, meter.exceeded)
		}
	}
}

// Whatever cty's csvdecode reads is read the same, unless cty takes a mark, a CR or a sep= line for data.
func FuzzCSVReadsAsInCty(f *testing.F) {
	for _, seed := range []string{
		"a,b\n1,2\n", "a,\n1,2\n", "a\n", "\n\na;b\r\n1;2", "a,b\n\"1\r\n2\",\" \"\"\"\n", "a,b\n1\r2,3\n", "e\u0301, b\n,\n", "a,a\n", "\"", "",
		"\r\n", "\"\"\n\"\"", "a, \"b\"", "sep=;\n", "\uFEFFa\r1",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = cty.NormalizeString(text)
		got, err := csvDecode(text, func(*surpriseKind, int, string) {})
		if withLineFeeds(text) != text || strings.HasPrefix(text, byteOrderMark) || separatorLine.MatchString(text) || strings.Contains(text, "\x00") {
			return
		}
		if want, wantErr := stdlib.CSVDecode(cty.StringVal(text)); wantErr == nil && (err != nil || !got.RawEquals(want)) {
			t.Errorf("%q: got %#v, %v; want %#v", text, got, err, want)
		}
	})
}

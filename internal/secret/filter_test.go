package secret

import (
	"fmt"
	"testing"
)

func TestSecretForms(t *testing.T) {
	filter := NewFilter([]string{"abc", "hunter2", "hunter2000", `a"b\c`, "first line\r\n  second line\n}\n"})
	for text, want := range map[string]string{
		"abc":                           "abc",
		"hunter2000, hunter2":           "(sensitive), (sensitive)",
		fmt.Sprintf("%q", `a"b\c`):      `"(sensitive)"`,
		"+first line\n+  second line\n": "+(sensitive)\n+  (sensitive)\n",
	} {
		if got := filter.Text(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestDiagnosticsHideShortSecretsInQuotes(t *testing.T) {
	secrets := []string{"a", "1234", "hunter2"}
	const text = `a "a" 1234 "hunter2"`
	if got, want := NewDiagnosticFilter(secrets).Text(text), `a (sensitive) (sensitive) (sensitive)`; got != want {
		t.Errorf("a diagnostic became %q, want %q", got, want)
	}
	if got, want := NewFilter(secrets).Text(text), `a "a" (sensitive) "(sensitive)"`; got != want {
		t.Errorf("other text became %q, want %q", got, want)
	}
}

func TestManySecrets(t *testing.T) {
	secrets := make([]string, 50_000)
	for i := range secrets {
		secrets[i] = fmt.Sprintf("token-%d", i)
	}
	filter := NewFilter(secrets)
	for _, secret := range secrets {
		if got := filter.Text("<" + secret + ">"); got != "<(sensitive)>" {
			t.Fatalf("%s became %s", secret, got)
		}
	}
}

package review

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/change"
)

func TestWhatAPlanCovers(t *testing.T) {
	step := func(kind change.Kind, subject string) Change {
		return Change{Address: "main", Kind: kind, Subject: subject, Summary: "do it"}
	}
	resumed := step(change.Start, "a on h1")
	resumed.Resumes = true
	elsewhere := step(change.Restart, "a on h1")
	elsewhere.Address = "other"
	with := func(kind change.Kind, rights ...string) Change {
		c := step(kind, "app")
		c.Rights = rights
		return c
	}
	roll, create := step(change.Restart, "a on h1"), step(change.Bootstrap, "a on h1, b on h2")
	for name, c := range map[string]struct {
		shown, needed Change
		covered       bool
	}{
		"the same step":                         {roll, roll, true},
		"another member's restart":              {roll, step(change.Restart, "b on h2"), false},
		"another block's restart":               {roll, elsewhere, false},
		"the member's removal":                  {roll, step(change.RemoveMember, "a on h1"), false},
		"another leader":                        {roll, step(change.TransferLeadership, "c on h3"), true},
		"a leader change with no restart":       {create, step(change.TransferLeadership, "a on h1"), false},
		"a restart that was cut short":          {roll, resumed, true},
		"a member that has stopped since":       {roll, step(change.Start, "a on h1"), false},
		"a creation that was cut short":         {create, step(change.Start, "b on h2"), true},
		"a start of one member more":            {create, step(change.Start, "b on h2, c on h3"), false},
		"a new cluster in place of a start":     {step(change.Start, "a on h1, b on h2"), create, false},
		"a file of a member that is restarted":  {roll, step(change.Configure, "a on h1: /etc/x"), true},
		"a file of another member":              {roll, step(change.Configure, "b on h2: /etc/x"), false},
		"the others' lists after a removal":     {step(change.RemoveMember, "a on h1"), step(change.Configure, "b on h2: /x/cluster.json"), true},
		"a certificate that has become due":     {roll, step(change.IssueCertificate, "a on h1: /pki"), false},
		"root's password before auth is on":     {step(change.EnableAuth, "auth"), step(change.ReplaceUser, "root"), true},
		"a password beside new roles":           {step(change.SetUser, "app"), step(change.SetPassword, "app"), false},
		"a user that is half made again":        {step(change.ReplaceUser, "app"), step(change.SetUser, "app"), true},
		"new roles beside a password":           {step(change.SetPassword, "app"), step(change.SetUser, "app"), false},
		"a new user in place of new roles":      {step(change.SetUser, "app"), step(change.ReplaceUser, "app"), false},
		"the rest of the roles":                 {with(change.SetUser, "- role a", "+ role b"), with(change.SetUser, "+ role b"), true},
		"a role that was granted since":         {with(change.SetUser, "+ role b"), with(change.SetUser, "- role root", "+ role b"), false},
		"a role that a new user would lose":     {with(change.ReplaceUser), with(change.ReplaceUser, "- role root"), false},
		"a role that the old user would lose":   {with(change.ReplaceUser), with(change.SetUser, "- role root"), false},
		"a service's file":                      {step(change.Start, "etcd-a"), step(change.Configure, "/etc/x"), true},
		"a file of a block that had no changes": {elsewhere, step(change.Configure, "/etc/x"), false},
	} {
		if got := Approve(Plan{Changes: []Change{c.shown}}).Objection(c.needed, true); (got == "") != c.covered {
			t.Errorf("%s: the objection is %q", name, got)
		}
	}
}

func TestKeysAreCoveredOneByOne(t *testing.T) {
	keys := func(revisions map[string]int64) Change {
		return Change{Kind: change.DeleteKey, Subject: "/app/", Keys: revisions}
	}
	approval := Approve(Plan{Changes: []Change{keys(map[string]int64{"/app/a": 5, "/app/b": 6})}})
	for _, c := range []struct {
		needed map[string]int64
		first  bool
		want   string
	}{
		{map[string]int64{"/app/b": 6}, true, ""},
		{map[string]int64{"/app/b": 7}, true, "overwrite a newer value of /app/b"},
		{map[string]int64{"/app/b": 7}, false, ""},
		{map[string]int64{"/app/b": 6, "/app/c": 1, "/app/d": 1}, false, "delete /app/c (and 1 more)"},
	} {
		if got := approval.Objection(keys(c.needed), c.first); got != c.want {
			t.Errorf("%v: got %q, want %q", c.needed, got, c.want)
		}
	}
}

func TestInputsKeepSecretsAndNoticeTheirChange(t *testing.T) {
	long := strings.Repeat("x", 200)
	inputs := []Input{
		{Address: "a", Name: "password", Value: "pin", Secret: true}, {Address: "a", Name: "long", Value: long}, {Address: "b", Name: "bytes", Value: "\xff"},
	}
	saved := NewInputs(slices.Values(inputs))
	if got := saved.Blocks["a"]["password"]; got != secretValue {
		t.Errorf("the password is stored as %q", got)
	}
	if again := NewInputs(slices.Values(inputs)); slices.Equal(again.Secrets, saved.Secrets) {
		t.Error("the digest has no salt")
	}
	for i, value := range []string{"nip", long + "y", "\xfe"} {
		edited := slices.Clone(inputs)
		edited[i].Value = value
		if differences, _ := saved.Differences(slices.Values(edited)); len(differences) != 1 || strings.Contains(differences[0], "nip") {
			t.Errorf("%s: the differences are %q", inputs[i].Name, differences)
		}
	}
	slices.Reverse(inputs)
	if differences, related := saved.Differences(slices.Values(inputs)); len(differences) > 0 || !related {
		t.Errorf("another order differs: %q", differences)
	}
}

func TestAPlanThatAnEditorSaved(t *testing.T) {
	file := filepath.Join(t.TempDir(), "etcd.plan")
	if err := new(Saved).Write(file); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(file)
	if err == nil {
		err = os.WriteFile(file, []byte("\uFEFF"+strings.ReplaceAll(string(text), "\n", "\r\n")), 0o600)
	}
	if err == nil {
		_, err = Read(file)
	}
	if err != nil {
		t.Error(err)
	}
}

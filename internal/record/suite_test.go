package record_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/record/recordtest"
)

func ok(t *testing.T, err error) {
	t.Helper()
	recordtest.Is(t, err, nil)
}

func says(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func write(t *testing.T, dir, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	ok(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestLocal(t *testing.T) {
	t.Parallel()
	recordtest.Run(t, func(t *testing.T) recordtest.Subject {
		dir := t.TempDir()
		ok(t, record.Local{Dir: dir, Root: "/another"}.Put(t.Context(), "unseen", recordtest.Sample(0)))
		return recordtest.Subject{
			Config: recordtest.Config{Local: &record.Local{Dir: dir}},
			Plant:  func(workspace string, stored []byte) { write(t, dir, workspace+".json", stored) },
			Stored: func(workspace string) []byte {
				stored, err := os.ReadFile(filepath.Join(dir, workspace+".json"))
				ok(t, err)
				return stored
			},
		}
	})
}

func TestSettings(t *testing.T) {
	plain := []string{"http://127.0.0.1:1"}
	labelled := func(key, value string) error {
		return record.Kubernetes{SecretSuffix: "a", Labels: map[string]string{key: value}}.Validate()
	}
	ok(t, labelled("example.test/Team", ""))
	for _, tc := range []struct {
		err        error
		name, rule string
	}{
		{record.ValidateWorkspace("a/b"), "workspace", "lower-case"},
		{record.ValidateWorkspace(strings.Repeat("a", 64)), "workspace", "63"},
		{record.Etcd{}.Validate(), "endpoints", "at least one"},
		{record.Etcd{Endpoints: []string{"127.0.0.1:1"}}.Validate(), "endpoints", "https://HOST:PORT"},
		{record.Etcd{Endpoints: plain, CAFile: "ca.crt"}.Validate(), "endpoints", "write https://"},
		{record.Etcd{Endpoints: plain, KeyFile: "key"}.Validate(), "key_file", "needs cert_file"},
		{record.Etcd{Endpoints: plain, Password: "word"}.Validate(), "password", "needs username"},
		{record.Kubernetes{}.Validate(), "secret_suffix", "1 to 63"},
		{record.Kubernetes{SecretSuffix: "a", Namespace: "Ops"}.Validate(), "namespace", "lower-case"},
		{record.Kubernetes{InCluster: true, Context: "a"}.Validate(), "in_cluster", "excludes"},
		{labelled("a b", "c"), "labels", "a key must be"},
		{labelled("a", "b c"), "labels", "a value must be"},
		{labelled("etcdform/workspace", "a"), "labels", "reserved"},
	} {
		says(t, tc.err, tc.rule)
		if bad, is := errors.AsType[*record.SettingError](tc.err); !is || bad.Name != tc.name {
			t.Errorf("%v is not about %s", tc.err, tc.name)
		}
	}
}

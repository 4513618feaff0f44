package record_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/record/recordtest"
)

func TestSettings(t *testing.T) {
	plain := []string{"http://127.0.0.1:1"}
	labelled := func(key, value string) error {
		return record.Kubernetes{SecretSuffix: "a", Labels: map[string]string{key: value}}.Validate()
	}
	recordtest.OK(t, labelled("example.test/Team", ""))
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
		recordtest.Says(t, tc.err, tc.rule)
		if bad, is := errors.AsType[*record.SettingError](tc.err); !is || bad.Name != tc.name {
			t.Errorf("%v is not about %s", tc.err, tc.name)
		}
	}
}

package etcdform_test

import (
	"strings"
	"testing"

	"github.com/etcdform/etcdform"
)

func TestRelativeDirectoriesAreRefused(t *testing.T) {
	for option, o := range map[string]etcdform.Options{"Root": {Root: "here"}, "CacheDir": {CacheDir: "here"}} {
		if _, err := etcdform.Load(o); err == nil || !strings.Contains(err.Error(), "Options."+option) {
			t.Errorf("a relative %s: %v", option, err)
		}
	}
}

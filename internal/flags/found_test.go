package flags

import (
	"strings"
	"testing"

	"github.com/coreos/go-semver/semver"
)

func TestInEffect(t *testing.T) {
	for _, c := range []struct {
		version, args      string
		fromFile           bool
		effective, ignored string
	}{
		{"3.5.21", "--snapshot-count=100000 --metrics=basic --max-wals=7", false, "--max-wals=7", ""},
		{"3.6.17", "--snapshot-count=100000", false, "--snapshot-count=100000", ""},
		{"3.6.17", "--enable-v2=true --proxy=off", false, "", "enable_v2"},
		{"3.5.21", "--auto-compaction-retention=8", false, "--auto-compaction-retention=8", ""},
		{"3.5.21", "--auto-compaction-retention=8", true, "", "auto_compaction_retention"},
		{"3.4.23", "", true, "--enable-grpc-gateway=false", ""},
	} {
		s, _, _ := ParseCommand(strings.Fields(c.args), nil)
		effective, ignored := s.InEffect(*semver.New(c.version), c.fromFile)
		if strings.Join(effective.Args(), " ") != c.effective || strings.Join(ignored, " ") != c.ignored {
			t.Errorf("%+v: got %q and %q", c, effective.Args(), ignored)
		}
	}
}

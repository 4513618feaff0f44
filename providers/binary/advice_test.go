package binary_test

import (
	"fmt"
	"testing"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// The command always has an etcd built in. A program that uses the Go package may have none.
func TestAdviceWithoutABuiltinEtcd(t *testing.T) {
	archive, _ := rig.Archive(t, rig.V36)
	for name, mended := range map[string]providers.Installation{
		"version": {Version: semver.New(rig.V36), Mirror: rig.NewMirror(t).URL},
		"source":  {Source: archive},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			_, _, err := m.run().Install(t.Context(), providers.Installation{})
			advice.Words("and this program has none built in; give `version` or `source`").In(t, fmt.Sprint(err))
			etcd, _ := m.apply(mended)
			m.contains(etcd.Version, rig.V36)
		})
	}
}

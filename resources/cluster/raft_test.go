package cluster

import (
	"reflect"
	"testing"

	"github.com/etcdform/etcdform/internal/raftlog"
)

func TestWhatAReplayOfTheLogFinds(t *testing.T) {
	for name, c := range map[string]struct {
		files raftlog.Membership
		want  raftFindings
	}{
		"a sound join":                     {raftlog.Membership{Joined: []uint64{2}}, raftFindings{}},
		"never promoted":                   {raftlog.Membership{Joined: []uint64{2}, Learners: []uint64{2}}, raftFindings{voteless: []uint64{2}}},
		"updated beside a steady voter":    {raftlog.Membership{Joined: []uint64{2}, Updated: []uint64{2}}, raftFindings{voteless: []uint64{2}}},
		"updated, and removed since":       {raftlog.Membership{Joined: []uint64{3}, Updated: []uint64{3}}, raftFindings{}},
		"updated with no steady voter":     {raftlog.Membership{Joined: []uint64{1, 2}, Updated: []uint64{2}}, raftFindings{unsafeLog: true}},
		"once the only voter, and no more": {raftlog.Membership{Joined: []uint64{3, 1, 2}, Updated: []uint64{3}}, raftFindings{unsafeLog: true}},
	} {
		var got raftFindings
		if got.add(c.files, []uint64{1, 2}); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

// The value is that of etcd's default single member.
func TestInitialMemberID(t *testing.T) {
	if got := initialMemberID("http://localhost:2380", "etcd-cluster"); got != 0x8e9e05c52164694d {
		t.Fatalf("got %x", got)
	}
}

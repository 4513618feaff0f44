package cluster

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/etcdform/etcdform/internal/converge"
)

// readFixture also checks that the file would be written again as it is.
func readFixture[T history | storedRotation](t *testing.T, name string) (value T) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(text), string(converge.JSON(value))); diff != "" {
		t.Errorf("%s is not kept whole:\n%s", name, diff)
	}
	return value
}

func TestStoredFilesOpenWhole(t *testing.T) {
	readFixture[history](t, "history-format1.json")
	readFixture[storedRotation](t, "rotation-format1.json")
}

func TestAnOldCopyOfTheHistoryUndoesNothing(t *testing.T) {
	current := readFixture[history](t, "history-format1.json")
	unrevoked := current.Certificates["a1"]
	unrevoked.Revoked = false
	old := history{Generations: map[string]int{"etcd_certificate.app": 1}, Certificates: map[string]issued{"a1": unrevoked}}
	// The record knows only that the number is revoked.
	recorded := history{Certificates: map[string]issued{"a1": {Revoked: true}}}
	current.Format = 0
	for _, merged := range []history{current.with(old), old.with(current), recorded.with(old).with(current)} {
		if diff := cmp.Diff(current, merged); diff != "" {
			t.Error(diff)
		}
	}
	if diff := cmp.Diff([]string{"b2"}, current.validBelow("etcd_certificate.app", pruned)); diff != "" {
		t.Error(diff)
	}
}

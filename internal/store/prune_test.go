package store

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/etcdform/etcdform/internal/spec"
)

func seeded(t *testing.T, property func(*rapid.T)) {
	for name, value := range map[string]string{"rapid.checks": "300", "rapid.seed": "20270102", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, property)
}

func drawKeep(t *rapid.T) spec.Keep {
	tier := rapid.IntRange(0, 5)
	return spec.Keep{Hourly: tier.Draw(t, "hourly"), Daily: tier.Draw(t, "daily"), Weekly: tier.Draw(t, "weekly")}
}

// drawHistory returns proven backups of one cluster, oldest first.
func drawHistory(t *rapid.T) (history []Backup) {
	now := time.Date(2026, 12, 20, 0, 0, 0, 0, time.UTC)
	gaps := rapid.SampledFrom([]time.Duration{time.Second, 20 * time.Minute, time.Hour, 5 * time.Hour, 24 * time.Hour, 200 * time.Hour})
	for i, gap := range rapid.SliceOfN(gaps, 1, 80).Draw(t, "gaps") {
		now = now.Add(gap)
		history = append(history, Backup{Manifest: Manifest{ID: fmt.Sprint(i), Cluster: "main", ClusterID: "a1", Time: now}, Object: "data"})
	}
	return history
}

func newestFirst(backups []Backup) []Backup {
	return slices.SortedFunc(slices.Values(backups), func(a, b Backup) int { return b.Time.Compare(a.Time) })
}

func ids(backups []Backup) (all []string) {
	for _, b := range backups {
		all = append(all, b.ID)
	}
	return all
}

func without(all, gone []Backup) []Backup {
	return slices.DeleteFunc(slices.Clone(all), func(b Backup) bool { return slices.Contains(ids(gone), b.ID) })
}

// promised is the manual's rule, by the calendar, for a history that is newest first.
func promised(history []Backup, keep spec.Keep) (kept []Backup) {
	tiers := []struct {
		number int
		period func(time.Time) string
	}{
		{keep.Hourly, func(t time.Time) string { return t.Format("2006-01-02 15") }},
		{keep.Daily, func(t time.Time) string { return t.Format(time.DateOnly) }},
		{keep.Weekly, func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) }},
	}
	for i, b := range history {
		stays := i == 0 || i < keep.Hourly
		for _, tier := range tiers {
			later := map[string]bool{}
			for _, newer := range history[:i] {
				later[tier.period(newer.Time)] = true
			}
			stays = stays || (!later[tier.period(b.Time)] && len(later) < tier.number)
		}
		if stays {
			kept = append(kept, b)
		}
	}
	return kept
}

func TestPushAfterPushKeepsWhatIsPromised(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		keep, history := drawKeep(t), drawHistory(t)
		var stored []Backup
		for _, b := range history {
			stored = slices.Insert(stored, 0, b)
			stored = without(stored, Expired(stored, b.Manifest, keep))
		}
		if got, want := ids(stored), ids(promised(newestFirst(history), keep)); !slices.Equal(got, want) {
			t.Fatalf("%v stay, want %v", got, want)
		}
	})
}

func TestPruningInAStoreWithAnything(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		keep, all := drawKeep(t), newestFirst(drawHistory(t))
		var untouchable []string
		for i := range all {
			b := &all[i]
			switch rapid.SampledFrom([]string{"", "", "", "id", "name", "no manifest", "cut", "alarm"}).Draw(t, "oddity") {
			case "id":
				b.ClusterID = "b2"
			case "name":
				b.Cluster = "other"
			case "no manifest":
				b.Cluster, b.ClusterID, b.Fault = "", "", errNoManifest
			case "cut":
				b.Fault = errors.New("cut short")
			case "alarm":
				b.Alarms = []string{"CORRUPT"}
				continue
			default:
				continue
			}
			untouchable = append(untouchable, b.ID)
		}
		own := slices.DeleteFunc(slices.Clone(all), func(b Backup) bool { return slices.Contains(untouchable, b.ID) })
		if len(own) == 0 {
			return
		}
		// Two pushes prune by one listing. Neither need be the newest, as after a wrong clock.
		first, second := rapid.SampledFrom(own).Draw(t, "first"), rapid.SampledFrom(own).Draw(t, "second")
		expired := slices.Concat(Expired(all, first.Manifest, keep), Expired(all, second.Manifest, keep))
		if len(first.Alarms) > 0 && len(second.Alarms) > 0 && len(expired) > 0 {
			t.Fatalf("%v expire under an alarm", ids(expired))
		}
		sound := slices.DeleteFunc(slices.Clone(own), func(b Backup) bool { return len(b.Alarms) > 0 })
		for _, id := range slices.Concat(untouchable, ids(own[:1]), ids(promised(sound, keep))) {
			if slices.Contains(ids(expired), id) {
				t.Fatalf("%s expires", id)
			}
		}
	})
}

func TestNothingExpiresUnlessThePushIsListedWhole(t *testing.T) {
	old := Backup{Manifest: Manifest{ID: "old", Time: time.Unix(1, 0)}, Object: "data"}
	pushed := Backup{Manifest: Manifest{ID: "new", Time: time.Unix(2, 0)}, Object: "data"}
	cut := pushed
	cut.Fault = errors.New("cut short")
	for name, c := range map[string]struct {
		all  []Backup
		want []string
	}{"whole": {[]Backup{pushed, old}, []string{"old"}}, "absent": {[]Backup{old}, nil}, "cut": {[]Backup{cut, old}, nil}} {
		if got := ids(Expired(c.all, pushed.Manifest, spec.Keep{})); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v expire, want %v", name, got, c.want)
		}
	}
}

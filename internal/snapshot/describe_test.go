package snapshot

import (
	"testing"
	"time"
)

func TestDescribedTimesLieInTheSpan(t *testing.T) {
	start := time.Date(2030, 1, 31, 2, 15, 0, 400, time.UTC)
	span := Span{From: Moment{Revision: 3, Time: start}, To: Moment{Revision: 9, Time: start.Add(time.Minute)}}
	if got, want := span.Describe(), "revisions 3 to 9, from 2030-01-31T02:15:00.001Z to 2030-01-31T02:16:00.000Z"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

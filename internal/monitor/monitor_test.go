package monitor

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/internal/status"
)

func request(t *testing.T, b *Board, method, path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	b.Handler().ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), method, path, nil))
	return answer
}

func TestUsersTextStaysText(t *testing.T) {
	const odd = "<b id=odd>\"\n\xff"
	b, sizes := NewBoard(odd, time.Minute, nil), []status.Size{{Time: time.Now(), Bytes: 5}}
	b.Update(func(s *State) {
		member := Member{Name: odd, Host: odd, Version: odd, Role: odd, Health: odd, Database: status.Database{Size: 1}}
		s.SetClusters([]Cluster{{
			Name: odd, Members: []Member{member, member}, Expiries: []Expiry{{Kind: odd, Name: odd}},
			Stores:   []Store{{Address: odd, Newest: time.Now(), Sizes: sizes}},
			Findings: []status.Finding{{Subject: odd, Summary: odd, Evidence: odd, Advice: odd, Command: odd}},
		}}, time.Now())
		s.Note(Change{Address: odd, Kind: odd, Summary: odd})
		s.BrokenFiles, s.OutdatedFiles, s.Pending = odd, odd, s.Recent
		s.Tasks[TaskID{odd, odd}], s.Logs[odd] = Task{Error: odd}, Log{}
	})
	if page := request(t, b, http.MethodGet, "/").Body.String(); strings.Contains(page, "<b id=odd") || !strings.Contains(page, "</html>") {
		t.Errorf("the page has markup of a user's, or is cut short:\n%s", page)
	}
	if metrics := request(t, b, http.MethodGet, "/metrics"); metrics.Code != http.StatusOK {
		t.Errorf("the scrape fails: %s", metrics.Body)
	}
}

func TestTheServerOnlyReads(t *testing.T) {
	b := NewBoard("", time.Minute, nil)
	for _, path := range []string{"/", "/metrics", "/healthz"} {
		get, post := request(t, b, http.MethodGet, path).Code, request(t, b, http.MethodPost, path).Code
		if get != http.StatusOK || post != http.StatusMethodNotAllowed {
			t.Errorf("%s: GET gives %d, and POST %d", path, get, post)
		}
	}
	b.Update(func(s *State) { s.Checked = time.Now().Add(-time.Hour) })
	if code := request(t, b, http.MethodGet, "/healthz").Code; code != http.StatusServiceUnavailable {
		t.Errorf("a watch that is stuck gives %d", code)
	}
}

func TestTheStateIsBounded(t *testing.T) {
	s := NewBoard("", time.Minute, nil).Read()
	for range 3 * rememberedSizes {
		s.Note(Change{})
		s.SetClusters([]Cluster{{Members: []Member{{Database: status.Database{Size: 1}}}}}, time.Now())
	}
	if sizes := len(s.Clusters[0].Members[0].Sizes); sizes != rememberedSizes || len(s.Recent) != recentChanges {
		t.Errorf("it has %d sizes and %d changes", sizes, len(s.Recent))
	}
}

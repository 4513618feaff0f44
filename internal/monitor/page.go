package monitor

import (
	"cmp"
	_ "embed" // for the page
	"html/template"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

//go:embed page.html
var pageText string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"size": byteSize, "moment": moment, "ago": ago, "databasePlot": databasePlot, "backupPlot": backupPlot,
}).Parse(pageText))

func byteSize(n int64) string {
	if n == 0 {
		return "-"
	}
	return humanize.IBytes(uint64(n))
}

func moment(t time.Time) string { return t.UTC().Format(time.DateTime + " MST") }

func ago(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return humanize.Time(t)
}

// shownChanges keeps the page small when a large prefix differs.
const shownChanges = 100

type pageData struct {
	State
	MorePending int
	TaskRows    []taskRow
}

type taskRow struct {
	TaskID
	Task
}

func (b *Board) servePage(w http.ResponseWriter, _ *http.Request) {
	data := pageData{State: b.Read()}
	if len(data.Pending) > shownChanges {
		data.MorePending = len(data.Pending) - shownChanges
		data.Pending = data.Pending[:shownChanges]
	}
	byName := func(a, b TaskID) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Subject, b.Subject)) }
	for _, id := range slices.SortedFunc(maps.Keys(data.Tasks), byName) {
		data.TaskRows = append(data.TaskRows, taskRow{id, data.Tasks[id]})
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:")
	w.Header().Set("Cache-Control", "no-store")
	_ = page.Execute(w, data) // fails only if the reader has left
}

package config

import (
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/etcdform/etcdform/internal/spec"
)

func (r *reader) maintenance() spec.Maintenance {
	return spec.Maintenance{Declared: r.block.Type != "", FreeRatio: r.ratio("defrag_free_ratio"), MinSize: r.size("defrag_min_size"), Window: r.window("window")}
}

func (r *reader) ratio(name string) float64 {
	ratio, _ := strconv.ParseFloat(r.table[name].Default, 64) // the table's is valid
	if v, ok := r.value(name); ok {
		if ratio, _ = v.AsBigFloat().Float64(); ratio <= 0 || ratio >= 1 {
			r.invalid(name, "%s must be above 0 and below 1, such as 0.45 for 45%%.", name)
		}
	}
	return ratio
}

// sizeForm has no comma, which humanize would drop from "1,5GiB".
var sizeForm = regexp.MustCompile(`^\d+(\.\d+)? ?[A-Za-z]*$`)

func (r *reader) size(name string) int64 {
	text := r.text(name)
	bytes, err := humanize.ParseBytes(text)
	if err != nil || !sizeForm.MatchString(text) || bytes > math.MaxInt64 {
		r.invalid(name, `%s must be a size such as "100MiB" or "1.5GB", or a number of bytes.`, name)
	}
	return int64(bytes)
}

var windowForm = regexp.MustCompile(`^(\d?\d:\d\d) ?- ?(\d?\d:\d\d)(?: (\S+))?$`)

func (r *reader) window(name string) spec.Window {
	if r.known(name) == nil {
		return spec.Window{}
	}
	const form = `%s must be two different times of day from 00:00 to 23:59, such as "02:00-04:00". A zone may follow, such as Europe/Berlin.`
	parts := windowForm.FindStringSubmatch(r.text(name))
	if parts == nil {
		r.invalid(name, form, name)
		return spec.Window{}
	}
	from, fromErr := time.Parse("15:04", parts[1])
	to, toErr := time.Parse("15:04", parts[2])
	if fromErr != nil || toErr != nil || from.Equal(to) {
		r.invalid(name, form, name)
	}
	zone, err := time.LoadLocation(parts[3])
	if err != nil {
		r.invalid(name, "%s has an unknown time zone, %s. Name one such as Europe/Berlin, or none for UTC.", name, parts[3])
	}
	return spec.Window{Text: parts[0], From: spec.SinceMidnight(from), To: spec.SinceMidnight(to), Zone: zone}
}

package flags

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

func (d setting) parseNumber(text string) (string, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if errors.Is(err, strconv.ErrRange) {
		return "", errors.New("is out of range")
	}
	if err != nil {
		length, ok := duration(text, 0)
		if d.unit == 0 || !ok {
			return "", errors.New("must be " + d.expects())
		}
		if length%d.unit != 0 {
			return "", errors.New("must be a whole number of " + unitName(d.unit))
		}
		n = int64(length / d.unit)
	}
	switch {
	case n < d.least:
		return "", errors.New(strings.TrimSpace(fmt.Sprintf("must be at least %d %s", d.least, unitName(d.unit))))
	case d.most != 0 && n > d.most:
		return "", errors.New(strings.TrimSpace(fmt.Sprintf("must be at most %d %s", d.most, unitName(d.unit))))
	}
	return strconv.FormatInt(n, 10), nil
}

func (d setting) parseDuration(text string) (string, error) {
	length, ok := duration(text, d.unit)
	switch {
	case !ok:
		return "", errors.New("must be " + d.expects())
	case length < time.Duration(d.least):
		return "", errors.New("must be at least " + spellDuration(time.Duration(d.least)))
	}
	return spellDuration(length), nil
}

// parseRetention keeps a bare number bare: auto_compaction_mode gives its unit.
func (d setting) parseRetention(text string) (string, error) {
	if n, err := strconv.ParseUint(text, 10, 63); err == nil {
		return strconv.FormatUint(n, 10), nil
	}
	text, err := d.parseDuration(text)
	if text == "0s" {
		text = "0"
	}
	return text, err
}

// duration reads Go's durations, which may start with a number of days, and
// bare numbers if there is a unit for them.
func duration(text string, unit time.Duration) (time.Duration, bool) {
	if length, ok := multiple(text, unit); ok {
		return length, true
	}
	days, rest, found := strings.Cut(text, "d")
	if !found {
		length, err := time.ParseDuration(text)
		return length, err == nil
	}
	whole, ok := multiple(days, 24*time.Hour)
	if rest == "" {
		return whole, ok
	}
	part, err := time.ParseDuration(rest)
	return whole + part, ok && err == nil && part >= 0 && whole+part >= 0
}

func multiple(count string, unit time.Duration) (time.Duration, bool) {
	n, err := strconv.ParseUint(count, 10, 63)
	if err != nil || unit == 0 || n > uint64(math.MaxInt64/unit) {
		return 0, false
	}
	return time.Duration(n) * unit, true
}

// spellDuration writes "2h" where Go writes "2h0m0s".
func spellDuration(length time.Duration) string {
	text := strings.Replace(length.String(), "m0s", "m", 1)
	return strings.Replace(strings.Replace(text, "h0m", "h", 1), "µ", "u", 1)
}

func unitName(unit time.Duration) string {
	return map[time.Duration]string{time.Millisecond: "milliseconds", time.Second: "seconds"}[unit]
}

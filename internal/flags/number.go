package flags

import (
	"errors"
	"fmt"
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
		length, ok := Duration(text, 0)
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
	length, ok := Duration(text, d.unit)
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

func unitName(unit time.Duration) string {
	return map[time.Duration]string{time.Millisecond: "milliseconds", time.Second: "seconds"}[unit]
}

package flags

import (
	"math/big"
	"regexp"
	"strings"
	"time"
)

// Duration reads every length of time in the files: Go's durations, which may
// start with a number of days, and bare numbers if there is a unit for them.
func Duration(text string, unit time.Duration) (time.Duration, bool) {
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

var decimal = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)$`)

// multiple is exact, where a float would make 4.35 seconds a nanosecond short.
func multiple(count string, unit time.Duration) (time.Duration, bool) {
	if unit == 0 || !decimal.MatchString(count) {
		return 0, false
	}
	exact, ok := new(big.Rat).SetString(count)
	if !ok {
		return 0, false
	}
	exact.Mul(exact, big.NewRat(int64(unit), 1))
	length := new(big.Int).Quo(exact.Num(), exact.Denom())
	return time.Duration(length.Int64()), length.IsInt64()
}

// spellDuration writes "2h" where Go writes "2h0m0s".
func spellDuration(length time.Duration) string {
	text := strings.Replace(length.String(), "m0s", "m", 1)
	return strings.Replace(strings.Replace(text, "h0m", "h", 1), "µ", "u", 1)
}

package flags

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// errOnlyEmptyItems keeps a list of empty variables from turning a restriction off.
var errOnlyEmptyItems = errors.New("has only empty items")

// parse checks a value and returns its canonical spelling. An error continues a
// sentence that starts with the setting's name, and never repeats the value.
func (d setting) parse(text string) (string, error) {
	text, err := d.tidy(text)
	switch {
	case err != nil:
		return "", err
	case text == "" && d.defaultIn(newest) != "":
		return "", errors.New("must not be empty; leave it out for etcd's default")
	case text == "":
		return "", nil
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return "", errors.New("must be UTF-8 text with no NUL, line break or other control character")
	}

	switch d.kind {
	case kindBool:
		b, err := strconv.ParseBool(text)
		if err != nil {
			return "", errors.New("must be " + d.expects())
		}
		return strconv.FormatBool(b), nil
	case kindNumber:
		return d.parseNumber(text)
	case kindDuration:
		return d.parseDuration(text)
	case kindRetention:
		return d.parseRetention(text)
	case kindAuthToken:
		return text, checkAuthToken(text)
	case kindGates:
		return parseGates(text)
	case kindCluster:
		return text, checkCluster(text)
	case kindURLs, kindListen:
		return text, checkURLs(split(text), d.kind == kindListen)
	case kindList:
		for i, item := range split(text) {
			if d.oneOf != nil && !slices.Contains(d.oneOf, item) {
				return "", fmt.Errorf("has a name that etcd does not know as item %d; it takes names such as %s", i+1, d.oneOf[0])
			}
		}
	case kindText:
		if d.oneOf != nil && !slices.Contains(d.oneOf, text) {
			return "", errors.New("must be one of " + strings.Join(d.oneOf, ", "))
		}
	}
	return text, nil
}

// tidy removes the white space that means nothing, so that a list or a JSON
// document may span lines.
func (d setting) tidy(text string) (string, error) {
	switch {
	case text == "":
	case d.kind.isList(), d.kind == kindAuthToken:
		if text = tidyList(text); text == "" {
			return "", errOnlyEmptyItems
		}
	case d.kind == kindJSON:
		var compact bytes.Buffer
		if json.Compact(&compact, []byte(text)) != nil || compact.Bytes()[0] != '{' {
			return "", errors.New("must be a JSON object; jsonencode() makes one")
		}
		return compact.String(), nil
	}
	return text, nil
}

// tidyList removes the space around items, and empty items, as after a last comma.
func tidyList(text string) string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return strings.Join(items, ",")
}

func checkAuthToken(text string) error {
	items := split(text)
	if items[0] != "simple" && items[0] != "jwt" {
		return errors.New(`must be "simple", or "jwt" followed by options`)
	}
	options := map[string]string{}
	for _, option := range items[1:] {
		key, value, _ := strings.Cut(option, "=")
		if value == "" || strings.Contains(value, "=") || options[key] != "" {
			return errors.New("must give each option once, as KEY=VALUE")
		}
		if !slices.Contains([]string{"sign-method", "pub-key", "priv-key", "ttl"}, key) {
			return errors.New("takes only the options sign-method, pub-key, priv-key and ttl")
		}
		options[key] = value
	}
	if items[0] == "jwt" && (options["sign-method"] == "" || options["pub-key"]+options["priv-key"] == "") {
		return errors.New("needs sign-method, and priv-key or pub-key, for jwt")
	}
	return nil
}

func cipherSuites() []string {
	var names []string
	for _, suite := range append(tls.CipherSuites(), tls.InsecureCipherSuites()...) {
		names = append(names, suite.Name)
	}
	// etcd also takes the names that Go first gave to two of them.
	return append(names, "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305")
}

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

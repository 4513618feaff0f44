package flags

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

var errEmptyItem = errors.New("has an empty item; check for an extra comma")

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
	case d.kind.isList():
		items := split(text)
		for i, item := range items {
			if items[i] = strings.TrimSpace(item); items[i] == "" {
				return "", errEmptyItem
			}
		}
		return strings.Join(items, ","), nil
	case d.kind == kindJSON:
		var compact bytes.Buffer
		if json.Compact(&compact, []byte(text)) != nil || compact.Bytes()[0] != '{' {
			return "", errors.New("must be a JSON object; jsonencode() makes one")
		}
		return compact.String(), nil
	}
	return text, nil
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

package secret

import "regexp"

// URLs are matched with patterns, because a URL parser refuses or misreads a password with an unescaped / ? # or %.
var (
	// loginInText ends at the last @ of a quoted string. A login without a scheme needs a colon, which an email address lacks.
	loginInText = regexp.MustCompile(`(\w+:/+)[^\s"/@:]*(?::(?:[^"\\\n]|\\.)*)?@|[\w.%-]+:[^\s"]+@`)
	queryInText = regexp.MustCompile(`(\w+://[^\s"?]*\?)[^\s"]+`)

	passwordOfURL = regexp.MustCompile(`(?s)^\s*(?:[\w+.-]+:/+)?[^/:\[]*:(.+)@`)
	// portAndPath is what passwordOfURL finds in https://host:8443/etcd@v3.
	portAndPath = regexp.MustCompile(`^(//|\d+/)`)
)

// HideURLLogins hides the user, the password and the query of each URL in a text, well-formed or not.
// It may hide too much, so it is for diagnostics and not for values.
func HideURLLogins(text string) string {
	return queryInText.ReplaceAllString(loginInText.ReplaceAllString(text, "${1}"+Hidden+"@"), "${1}"+Hidden)
}

// URLPassword returns the password of one URL as it was typed, or "". The URL may be malformed, or lack its scheme.
func URLPassword(url string) string {
	match := passwordOfURL.FindStringSubmatch(url)
	if match == nil || portAndPath.MatchString(match[1]) {
		return ""
	}
	return match[1]
}

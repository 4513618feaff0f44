package flags

import "regexp"

// IsSecret reports whether the setting's value must stay out of all output.
func IsSecret(name string) bool {
	def, _ := lookup(name)
	return def.secret
}

// urlPassword also finds a password that a URL parser would miss, because it has
// an unescaped character or stands in a list.
var urlPassword = regexp.MustCompile(`(?s)//[^/:]*:.*@`)

// hides reports whether a value must stay out of arguments and diffs: a secret,
// or a URL, such as a proxy's, with a password in it.
func (d setting) hides(text string) bool { return d.secret || urlPassword.MatchString(text) }

package providers

import (
	"slices"
	"strings"
)

// ProxyVariables send etcd's connections to its peers through a proxy. NO_PROXY is not among them: it only exempts addresses.
var ProxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"}

// Unrequested reports whether a variable, given as NAME or NAME=VALUE, would change what etcd does and is not in env. A manager keeps
// such a variable of the host or the image from the process.
func Unrequested(variable string, env []string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return (strings.HasPrefix(name, "ETCD_") || slices.Contains(ProxyVariables, name)) &&
		!slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

// HideValues gives an environment as a diff may show it: without the values,
// which may be secrets, and without etcdform's own variables.
func HideValues(env []string) (shown []string) {
	for _, entry := range env {
		if name, _, _ := strings.Cut(entry, "="); !strings.HasPrefix(name, "ETCDFORM_") {
			shown = append(shown, name+"=(hidden)")
		}
	}
	return shown
}

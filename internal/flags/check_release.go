package flags

import (
	"net"
	"strings"
)

// checkValues reports the values that this release refuses and others accept.
// It checks the translated settings, which keep the ranges of their sources.
func (t *translation) checkValues() {
	f := &findings{settings: t.out}
	f.checkURLsIn(t.release)
	f.checkLoggingIn(t.release)
	f.checkV2StoreIn(t.release)
	for _, name := range f.settings.Set() {
		if isAllowedList(name) && len(f.settings.List(name)) > 1 && t.release < allowedLists {
			f.refuse(name, "Too many names in "+name,
				"etcd %s would read them as one name. Several need etcd %s.", t.version, since(allowedLists))
		}
	}
	t.findings.diags = append(t.findings.diags, f.diags...)
}

func isAllowedList(name string) bool { return strings.Contains(name, "_cert_allowed_") }

func (f *findings) checkURLsIn(r release) {
	for _, name := range f.settings.Set() {
		if kind := row(name).kind; kind != kindURLs && kind != kindListen {
			continue
		}
		for _, e := range f.settings.endpoints(name) {
			if e.host == "" && r >= v34 {
				f.refuse(name, "Invalid value for "+name, "From etcd %s on, each URL in %s needs a host.", v34, name)
			}
			if _, _, err := net.SplitHostPort(e.host); e.isUnix() && r < v35 && (err != nil || strings.Contains(e.host, "/")) {
				f.refuse(name, "Invalid value for "+name,
					"Before etcd %s, a socket's URL has the form unix://NAME:NUMBER, with no path.", v35)
			}
		}
	}
	if origins := f.settings.List("cors"); r >= v34 && f.settings.Text("cors") != "*" && checkURLs(origins, false) != nil {
		f.refuse("cors", "Invalid value for cors",
			`From etcd %s on, cors is "*" alone, or origins with a port and no path, such as "https://example.com:443".`, v34)
	}
}

func (f *findings) checkLoggingIn(r release) {
	if r >= v35 && f.settings.Text("logger") == "capnslog" {
		f.refuse("logger", "Invalid value for logger", `The logger capnslog is in etcd %s. Use "zap", or remove logger.`, before(v35))
	}
	name, ok := f.settings.firstSet("log_outputs", "log_output")
	if ok && r < v35 && f.settings.Text("logger") != "zap" && !isLogStream(f.settings.Text(name)) {
		f.refuse(name, "Invalid value for "+name,
			`The logger capnslog writes to one of default, stdout and stderr. `+
				`Other outputs, and several, need logger = "zap" on etcd %s, or etcd %s.`, v34, since(v35))
	}
}

// checkV2StoreIn checks the settings that were removed with the v2 store.
func (f *findings) checkV2StoreIn(r release) {
	if r >= v36 && f.settings.Has("max_snapshots") {
		f.warn("max_snapshots", "Deprecated setting", "max_snapshots is deprecated from etcd %s on, and a later version will drop it.", v36)
	}
	if r >= v36 && f.settings.Text("discovery_fallback") == "proxy" {
		f.refuse("discovery_fallback", "Invalid value for discovery_fallback",
			`The v2 proxy is in etcd %s. Use "exit", or remove discovery_fallback.`, before(v36))
	}

	const name = "v2_deprecation"
	skipCheck := since(v35+32, v36+13)
	switch stage := f.settings.Text(name); {
	case stage == "not-yet" && r >= v36:
		f.refuse(name, "Invalid value for "+name, `Only etcd %s takes "not-yet". %s`, v35, useV3API)
	case stage == "write-only-skip-check" && !skipCheck.has(r):
		f.refuse(name, "Invalid value for "+name, `%q is in etcd %s. Use "write-only".`, stage, skipCheck)
	case stage == "write-only-skip-check" && r >= v37:
		f.warn(name, "Setting has no effect", "From %s on, etcd accepts this value and overrides it. Remove %s.", v37, name)
	case (stage == "write-only-drop-data" || stage == "gone") && r >= v36:
		f.refuse(name, "Invalid value for "+name,
			`Only etcd %s obeys %q; later versions accept it and run with "write-only". Remove %s.`, v35, stage, name)
	}
}

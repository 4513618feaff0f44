package member

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/probe"
)

// The lines are etcd's, without some fields.
func TestComplaints(t *testing.T) {
	const (
		unknownCA = "tls: failed to verify certificate: x509: certificate signed by unknown authority"
		source    = "x509: certificate is valid for 10.0.0.2, not 10.0.0.9"
	)
	entry := func(second int, message, fields string) string {
		return fmt.Sprintf(`{"level":"warn","ts":"2026-01-01T07:10:%02d.060715Z","msg":%q,%s}`, second, message, fields)
	}
	prober := func(second int, text string) string {
		return entry(second, "prober detected unhealthy status", fmt.Sprintf(`"remote-peer-id":"8c3f","rtt":"0s","error":%q`, text))
	}
	rejected := func(port, text string) string {
		return entry(0, "rejected connection"+port, fmt.Sprintf(`"remote-addr":"10.0.0.9:38256","server-name":"","error":%q`, text))
	}
	for name, c := range map[string]struct {
		log  []string
		want probe.Cause
	}{
		"3.5 and later": {[]string{prober(0, unknownCA)}, probe.UnknownCA},
		"console": {[]string{"2026-01-01T07:10:00.0Z\twarn\trafthttp/probing_status.go:68\tprober detected unhealthy status\t" +
			`{"remote-peer-id": "8c3f", "error": "remote error: tls: handshake failure"}`}, probe.NoCommonTLS},
		"3.4": {[]string{`2026-01-01 07:09:41.468328 I | embed: rejected connection from "10.0.0.9:4" (error "tls: \"10.0.0.9\" does not match ` +
			`any of DNSNames [\"b\"] (lookup b on 10.0.0.53:53: no such host)", ServerName "", IPAddresses [], DNSNames ["b"])`}, probe.WrongSource},
		"3.4 in a journal":    {[]string{"health check for peer 8c3f could not connect: dial tcp: lookup b on 10.0.0.53:53: no such host"}, probe.Unresolved},
		"3.4, other cluster":  {[]string{"request sent was ignored (cluster ID mismatch: peer[d986]=3288, local=5512)"}, probe.OtherCluster},
		"a caller's address":  {[]string{rejected(" on peer endpoint", source), prober(1, "EOF")}, probe.WrongSource},
		"a server's name":     {[]string{prober(0, source)}, probe.WrongName},
		"then a hang-up":      {[]string{prober(0, unknownCA), prober(5, "EOF")}, probe.UnknownCA},
		"a peer that stopped": {[]string{"failed to read 8c3f on stream MsgApp v2 (EOF)"}, probe.Unknown},
		"a client":            {[]string{rejected(" on client endpoint", unknownCA)}, probe.Unknown},
		"perhaps a client":    {[]string{rejected("", unknownCA)}, probe.Unknown},
		"a port test":         {[]string{rejected(" on peer endpoint", "EOF")}, probe.Unknown},
		"an earlier start":    {[]string{prober(0, unknownCA), entry(1, "Running: ", `"args":[]`)}, probe.Unknown},
		"mended":              {[]string{prober(0, unknownCA), entry(1, "established TCP streaming connection with remote peer", `"a":1`)}, probe.Unknown},
		"long ago":            {[]string{rejected(" on peer endpoint", source), entry(30, "other", `"a":1`)}, probe.Unknown},
		"the port closed now": {[]string{prober(0, unknownCA), prober(5, "dial tcp 10.0.0.2:2380: connect: connection refused")}, probe.Unknown},
	} {
		complaints, _ := readComplaints(strings.Join(c.log, "\n"))
		got := probe.Unknown
		if told := bestComplaints(complaints); len(told) > 0 {
			got = told[len(told)-1].cause
		}
		if got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestProxyVariable(t *testing.T) {
	view := probe.ViewOf([]etcd.ListedMember{{PeerURLs: []string{"https://10.0.0.1:2380"}}, {PeerURLs: []string{"https://10.0.0.2:2380"}}},
		"https://10.0.0.1:2380")
	for env, want := range map[string]string{
		"https_proxy=p:3128":                     "https_proxy",
		"HTTP_PROXY=p:3128":                      "",
		"HTTPS_PROXY=p:3128 no_proxy=10.0.0.0/8": "",
		"HTTPS_PROXY=p:3128 NO_PROXY=10.0.0.1":   "HTTPS_PROXY",
		"HTTPS_PROXY=p:3128 NO_PROXY=10.0.0.2":   "",
	} {
		if got, _ := proxyVariable(strings.Fields(env), view); got != want {
			t.Errorf("%s: got %q, want %q", env, got, want)
		}
	}
}

func TestAcceptedURL(t *testing.T) {
	const loopback = "https://127.0.0.1:2380"
	settings := flags.Settings{}.With("listen_peer_urls", "https://0.0.0.0:2380").With("initial_advertise_peer_urls", "https://a.example:443")
	for _, c := range []struct{ got, want string }{
		{acceptedURL(loopback, settings, []string{"a.example"}), "https://a.example:2380"},
		{acceptedURL(loopback, settings, []string{"a.example", "localhost"}), loopback},
		{acceptedURL(loopback, settings.With("listen_peer_urls", loopback), []string{"a.example"}), loopback},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}

func TestDataBugs(t *testing.T) {
	for _, c := range []struct {
		version string
		isNew   bool
		want    string
	}{
		{"3.5.2", false, "under load can leave the members with different data): upgrade to 3.5.23"},
		{"3.5.5", false, "3.5.23"}, {"3.5.6", false, ""}, {"3.5.22", true, "3.5.23"}, {"3.5.23", true, ""},
		{"3.4.21", false, "3.4.38"}, {"3.4.22", false, ""}, {"3.4.38", true, ""},
		{"3.6.4", true, "3.6.5"}, {"3.6.5", true, ""}, {"3.7.0", true, ""},
	} {
		notes := warnOfDataBugs(*semver.New(c.version), c.isNew)
		if (len(notes) > 0) != (c.want != "") || !strings.Contains(fmt.Sprint(notes), c.want) {
			t.Errorf("%s: got %v, want %q", c.version, notes, c.want)
		}
	}
}

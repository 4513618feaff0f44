package flags

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestDecode(t *testing.T) {
	for source, want := range map[string]string{
		`listen_client_urls = ["http://127.0.0.1:1", "https://[::1]:2"]`:         "http://127.0.0.1:1,https://[::1]:2",
		`listen_client_urls = "http://localhost:1,\n unix:///run/e\n"`:           "http://localhost:1,unix:///run/e",
		`initial_cluster = ["a=http://a:1", "b=http://b:1"]`:                     "a=http://a:1,b=http://b:1",
		`initial_cluster = {b = ["http://b:1", "http://b:2"], a = "http://a:1"}`: "a=http://a:1,b=http://b:1,b=http://b:2",
		`feature_gates = {B = false, A = "true"}`:                                "A=true,B=false",
		`feature_gates = "B=0, A=true"`:                                          "A=true,B=false",
		`snapshot_count = "0100"`:                                                "100",
		`quota_backend_bytes = 8 * 1024 * 1024 * 1024`:                           "8589934592",
		`quota_backend_bytes = -1`:                                               "-1",
		`enable_pprof = "true"`:                                                  "true",
		`heartbeat_interval = 100`:                                               "100",
		`heartbeat_interval = "20ms"`:                                            "20",
		`election_timeout = "1.5s"`:                                              "1500",
		`auth_token_ttl = "1d"`:                                                  "86400",
		`discovery_dial_timeout = 5`:                                             "5s",
		`corrupt_check_time = "1d12h"`:                                           "36h",
		`corrupt_check_time = "90m"`:                                             "1h30m",
		`corrupt_check_time = "3610s"`:                                           "1h10s",
		`corrupt_check_time = 0`:                                                 "0s",
		`auto_compaction_retention = 8`:                                          "8",
		`auto_compaction_retention = "7d"`:                                       "168h",
		`initial_cluster_token = 123`:                                            "123",
		`log_rotation_config_json = "{\n \"maxsize\": 1\n}\n"`:                   `{"maxsize":1}`,
		`wal_dir = ""`:                                                           "",
		`cipher_suites = []`:                                                     "",
	} {
		if got := settings(t, source).Text(strings.Fields(source)[0]); got != want {
			t.Errorf("%s gives %q, want %q", source, got, want)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	for source, want := range map[string]string{
		`initial = "new"`: "initial_cluster_state",
		`listen_client_urls = "http://etcd.test:2379"`:    "no IP address",
		`listen_peer_urls = "http://:2380"`:               "no IP address",
		`listen_peer_urls = "127.0.0.1:2380"`:             "http://",
		`listen_peer_urls = "ftp://127.0.0.1:2380"`:       "does not start with",
		`listen_peer_urls = "http://127.0.0.1"`:           "HOST:PORT",
		`listen_peer_urls = "http://127.0.0.1:70000"`:     "65535",
		`listen_peer_urls = "http://127.0.0.1:2380/"`:     "trailing slash",
		`peer_cert_allowed_cn = " , "`:                    "only empty items",
		`peer_cert_allowed_cn = [""]`:                     "only empty items",
		`listen_peer_urls = []`:                           "must not be empty",
		`listen_peer_urls = [null]`:                       "only strings",
		`listen_peer_urls = {}`:                           "a list of strings",
		`initial_cluster = "http://a:1"`:                  "NAME=URL",
		`initial_cluster = "a=http://a:1,b=http://a:1"`:   "duplicate URL",
		`initial_cluster = {a = []}`:                      "each name a value",
		`initial_cluster_state = "New"`:                   "new, existing",
		`peer_cert_allowed_cn = ["Acme, Inc."]`:           "two items",
		`heartbeat_interval = 0`:                          "at least 1 milliseconds",
		`heartbeat_interval = "1500us"`:                   "whole number of milliseconds",
		`election_timeout = 50001`:                        "at most 50000",
		`quota_backend_bytes = "8GB"`:                     "whole number",
		`snapshot_count = 1.5`:                            "whole number",
		`snapshot_count = -1`:                             "at least 0",
		`snapshot_count = 1e30`:                           "out of range",
		`snapshot_count = 1e99999999`:                     "whole number",
		`corrupt_check_time = 5`:                          "with a unit",
		`corrupt_check_time = "-5s"`:                      "at least 0s",
		`corrupt_check_time = "999999999d"`:               "with a unit",
		`auto_compaction_retention = "soon"`:              "duration",
		`auto_compaction_mode = "hourly"`:                 "periodic, revision",
		`cipher_suites = "TLS_NONE"`:                      "item 1",
		`tls_min_version = "TLS1.1"`:                      "TLS1.2, TLS1.3",
		`auth_token = "oauth"`:                            "simple",
		`auth_token = "jwt,priv-key=/k"`:                  "sign-method",
		`log_level = "DEBUG"`:                             "debug, info",
		`log_format = "text"`:                             "json, console",
		`metrics = "x"`:                                   "basic, extensive",
		`feature_gates = "InitialCorruptCheck"`:           "NAME=true",
		`log_rotation_config_json = "[]"`:                 "JSON object",
		`enable_pprof = "yes"`:                            "true or false",
		`initial_cluster_token = "a\u0000b"`:              "NUL",
		`discovery_password = "hunter2\n"`:                "line break",
		`advertise_client_urls = "http://me:hunter2@a:1"`: "has a user",
	} {
		t.Run(source, func(t *testing.T) {
			s, diags := decodeAll(t, source)
			expectOne(t, diags, "error at "+strings.Fields(source)[0]+"…"+want)
			if len(s.Set()) > 0 || strings.Contains(describe(diags), "hunter2") {
				t.Errorf("the value was kept or repeated: %v, %s", s.Set(), describe(diags))
			}
		})
	}
}

func TestSettingsAreImmutable(t *testing.T) {
	base := settings(t, `wal_dir = "/wal"; max_wals = 3`)
	changed := base.With("name", "a").Without("max_wals").Merge(settings(t, `wal_dir = ""; debug = true`))
	base.Range("wal_dir").Filename = "elsewhere"

	if diff := cmp.Diff([][]string{{"max_wals", "wal_dir"}, {"debug", "name"}}, [][]string{base.Set(), changed.Set()}); diff != "" {
		t.Error(diff)
	}
	if base.Range("wal_dir").Filename != "wal_dir" || changed.Range("name") != nil || changed.Range("wal_dir") != nil {
		t.Error("a range changed, or an unset or derived setting has one")
	}
}

func TestPaths(t *testing.T) {
	s := settings(t, `wal_dir = "/wal"; peer_crl_file = "/crl"; log_outputs = "stderr,systemd/journal,/log"
		auth_token = "jwt,pub-key=/pub,sign-method=RS256,priv-key=/priv"`)
	want := []Path{
		{Setting: "auth_token", Path: "/pub"},
		{Setting: "auth_token", Path: "/priv"},
		{Setting: "log_outputs", Path: "/log", Writable: true},
		{Setting: "peer_crl_file", Path: "/crl"},
		{Setting: "wal_dir", Path: "/wal", Directory: true, Writable: true},
	}
	if diff := cmp.Diff(want, s.Paths()); diff != "" {
		t.Error(diff)
	}
}

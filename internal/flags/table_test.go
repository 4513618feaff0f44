package flags

import (
	"encoding/csv"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
)

// probed lists the versions behind the columns of testdata/accepted.tsv.
func probed() []string { return []string{"3.2.21", "3.3.15", "3.4.23", "3.5.36", "3.6.17", "3.7.4"} }

type measurement struct {
	flag, kind, successor, key string
	accepted                   map[string]bool // by version
}

func measurements(t *testing.T) map[string]measurement {
	t.Helper()
	text, err := os.ReadFile("testdata/accepted.tsv")
	if err != nil {
		t.Fatal(err)
	}
	reader := csv.NewReader(strings.NewReader(string(text)))
	reader.Comma, reader.Comment = '\t', '#'
	records, err := reader.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]measurement{}
	for _, record := range records[1:] {
		m := measurement{flag: record[0], kind: record[1], successor: record[8], key: record[9], accepted: map[string]bool{}}
		for i, v := range probed() {
			m.accepted[v] = record[2+i] != "-"
		}
		if m.kind != "ignored" && m.flag != "version" && m.flag != "config-file" {
			all[m.flag] = m
		}
	}
	return all
}

func TestTableMatchesMeasurements(t *testing.T) {
	measured := measurements(t)
	for _, def := range table {
		m, ok := measured[def.flag()]
		delete(measured, def.flag())
		if !ok && def.name != "initial" && def.name != "next_cluster_version_compatible" {
			t.Errorf("%s was never measured, or has two rows", def.name)
		}
		if !ok {
			continue
		}
		for v, want := range m.accepted {
			if got := def.in.has(releaseOf(version(v))); got != want {
				t.Errorf("%s in %s: table says %t, binary said %t", def.name, v, got, want)
			}
		}
		successor := strings.ReplaceAll(def.successor, "_", "-")
		if def.gate != "" {
			successor = "feature-gates:" + def.gate
		}
		if successor != m.successor || def.key != m.key {
			t.Errorf("%s has successor %q and key %q, want %q and %q", def.name, successor, def.key, m.successor, m.key)
		}
		if (def.kind == kindBool) != (m.kind == "bool") || (def.kind == kindDuration) != (m.kind == "duration") ||
			(def.kind == kindNumber) != strings.Contains(m.kind, "int") {
			t.Errorf("%s is not of type %s", def.name, m.kind)
		}
	}
	for flag := range measured {
		t.Errorf("--%s has no row", flag)
	}
}

func TestDefaultsAndExamplesAreCanonical(t *testing.T) {
	for _, def := range table {
		for _, text := range []string{def.def, def.then.def, def.idle, def.exampleText()} {
			if got, err := def.parse(text); text != "" && (err != nil || got != text) {
				t.Errorf("%s: %q parses as %q, %v", def.name, text, got, err)
			}
		}
		if text := def.exampleText(); text == def.defaultIn(oldest) && text == def.defaultIn(newest) {
			t.Errorf("%s: the example is the default", def.name)
		}
	}
}

// This is the only check of 3.2 and 3.3, of which the tests have no binaries.
func TestEverySettingIsRenderedOrExplained(t *testing.T) {
	measured := measurements(t)
	for _, name := range slices.DeleteFunc(Names(), func(name string) bool { return name == "initial" }) {
		s, diags := Settings{}.Decode(name, Example(name), hcl.Range{Filename: name})
		expectOne(t, diags, "")
		for _, v := range probed() {
			got, diags := s.Render(version(v), false)
			switch accepted := measured[row(name).flag()].accepted[v]; {
			case diags.HasErrors() && accepted:
				t.Errorf("%s on %s: %s", name, v, describe(diags))
			case diags.HasErrors():
				expectOne(t, diags, "error at "+name+": etcd "+v+" has no …in ")
			case !accepted && len(got.Notes) == 0, len(got.Args)+len(got.SecretEnv)+len(got.Notes) == 0:
				t.Errorf("%s on %s is changed or lost with no note", name, v)
			}
			for _, arg := range got.Args {
				if flag, _, _ := strings.Cut(arg, "="); !measured[strings.TrimPrefix(flag, "--")].accepted[v] {
					t.Errorf("%s on %s gives %s, which that version refuses", name, v, arg)
				}
			}
		}
	}
}

func TestFileAndFlagsReadBackAlike(t *testing.T) {
	for _, name := range Names() {
		for _, v := range probed() {
			s := Settings{}.With(name, row(name).exampleText())
			file, diags := s.Render(version(v), true)
			if diags.HasErrors() {
				continue
			}
			flags, _ := s.Render(version(v), false)
			fromFlags, _, _ := ParseCommand(flags.Args, flags.SecretEnv)
			fromFile, err := ParseFile(file.File)
			if err != nil {
				t.Fatal(err)
			}
			for _, name := range fromFlags.Set() {
				if got := fromFile.Text(name) + fromFile.Text(row(name).successor); got != fromFlags.Text(name) {
					t.Errorf("%s on %s is %q in a file and %q as a flag", name, v, got, fromFlags.Text(name))
				}
			}
		}
	}
}

func TestFlagsAddedInPatchReleases(t *testing.T) {
	for firsts, names := range map[string]string{
		"3.2.10":        "max_request_bytes grpc_keepalive_min_time grpc_keepalive_interval grpc_keepalive_timeout",
		"3.2.19 3.3.4":  "initial_election_tick_advance",
		"3.2.22 3.3.7":  "cipher_suites",
		"3.2.28 3.3.16": "experimental_peer_skip_client_san_verification",
		"3.3.23 3.4.10": "auth_token_ttl",
		"3.4.10":        "unsafe_no_fsync",
		"3.4.11":        "experimental_watch_progress_notify_interval",
		"3.4.16":        "experimental_warning_apply_duration",
		"3.4.20 3.5.2":  "experimental_enable_lease_checkpoint_persist",
		"3.4.20 3.5.5":  "max_concurrent_streams",
		"3.4.25 3.5.8":  "tls_min_version tls_max_version listen_client_http_urls",
		"3.4.31":        "next_cluster_version_compatible",
		"3.5.5":         "experimental_compact_hash_check_enabled experimental_compact_hash_check_time",
		"3.5.11":        "experimental_distributed_tracing_sampling_rate",
		"3.5.14":        "experimental_stop_grpc_service_on_defrag experimental_snapshot_catchup_entries",
		"3.5.16":        "experimental_compaction_sleep_interval",
	} {
		for name := range strings.FieldsSeq(names) {
			s, _ := Settings{}.Decode(name, Example(name), hcl.Range{Filename: name})
			for first := range strings.FieldsSeq(firsts) {
				v := version(first)
				_, diags := s.Render(v, false)
				expectOne(t, diags, "")
				v.Patch--
				_, diags = s.Render(v, false)
				expectOne(t, diags, "error at "+name+"…"+first)
			}
		}
	}
}

package flags

import (
	"path"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
)

// Check reports what every version of etcd would refuse, and warns of what
// starts but is surely wrong. A diagnostic about derived settings has no Subject.
func (s Settings) Check() hcl.Diagnostics {
	f := &findings{settings: s}
	for _, name := range s.Set() {
		if _, err := row(name).parse(s.Text(name)); err != nil {
			f.diags = append(f.diags, invalid(name, err, s.Range(name)))
		}
	}
	if f.diags.HasErrors() {
		return f.diags
	}
	f.checkSynonyms()
	f.checkPaths()
	f.checkListeners()
	f.checkAdvertised()
	f.checkTLS()
	f.checkBootstrap()
	f.checkTiming()
	f.checkStorage()
	f.checkLogging()
	return f.diags
}

// checkSynonyms refuses one setting under two names. etcd 3.6, which has both,
// does the same, and for other versions one would be translated onto the other.
func (f *findings) checkSynonyms() {
	for _, name := range f.settings.Set() {
		def := row(name)
		if name == "debug" && (!f.settings.Bool(name) || f.settings.Text("log_level") == "debug") {
			continue
		}
		if f.settings.Has(def.successor) {
			f.refuse(f.blame(name, def.successor), "Conflicting settings",
				"%s is an older name for %s, and both are set. Keep only %[2]s.", name, def.successor)
		}
		if _, ok := f.settings.gates()[def.gate]; ok {
			f.refuse(f.blame(name, "feature_gates"), "Conflicting settings",
				"%s is an older name for %s in feature_gates, and both are set. Keep the gate.", name, def.gate)
		}
	}
}

func (f *findings) checkPaths() {
	for _, p := range f.settings.Paths() {
		if p.Setting != "data_dir" && !path.IsAbs(p.Path) {
			f.refuse(p.Setting, "Relative path in "+p.Setting,
				"%s names a path on the host that runs etcd, so it must start with a slash.", p.Setting)
		}
	}
}

func (f *findings) checkListeners() {
	listeners := []string{"listen_client_urls", "listen_peer_urls", "listen_metrics_urls", "listen_client_http_urls"}
	for i, first := range listeners {
		for _, second := range listeners[i+1:] {
			for _, e := range f.settings.endpoints(first) {
				if slices.ContainsFunc(f.settings.endpoints(second), e.collides) {
					f.refuse(f.blame(second, first), "Two listeners on one address",
						"%s (%s) and %s (%s) overlap. Give each a port of its own.",
						first, f.settings.effective(first), second, f.settings.effective(second))
					break
				}
			}
		}
	}
}

func (f *findings) checkAdvertised() {
	if f.settings.Has("listen_client_urls") && !f.settings.Has("advertise_client_urls") && !f.settings.isProxy() {
		f.refuse("listen_client_urls", "Missing advertise_client_urls",
			"With listen_client_urls set, etcd needs advertise_client_urls: the URLs at which clients reach this member.")
	}
	for _, name := range []string{"advertise_client_urls", "initial_advertise_peer_urls"} {
		for _, e := range f.settings.endpoints(name) {
			if e.ip().IsUnspecified() {
				f.warn(name, "Advertised address "+e.host,
					"%s tells other machines where to connect, and they cannot reach this one at %s. Use an address of the host.",
					name, e.host)
				break
			}
		}
	}
}

func (s Settings) isProxy() bool { return s.effective("proxy") != "off" }

func (f *findings) checkTiming() {
	heartbeat, election := f.settings.number("heartbeat_interval"), f.settings.number("election_timeout")
	if election < 5*heartbeat {
		f.refuse(f.blame("election_timeout", "heartbeat_interval"), "Election timeout too short",
			"election_timeout (%d ms) must be at least 5 times heartbeat_interval (%d ms).", election, heartbeat)
	}
}

func (f *findings) checkStorage() {
	_, err := strconv.Atoi(f.settings.effective("auto_compaction_retention"))
	if err != nil && f.settings.Text("auto_compaction_mode") == "revision" {
		f.refuse(f.blame("auto_compaction_retention", "auto_compaction_mode"), "Retention is not a number of revisions",
			`With auto_compaction_mode = "revision", auto_compaction_retention counts revisions. `+
				`Give a number, or use the mode "periodic".`)
	}
	_, checkpoint := f.settings.gateOn("LeaseCheckpoint")
	if by, persist := f.settings.gateOn("LeaseCheckpointPersist"); persist && !checkpoint {
		f.refuse(by, "Lease checkpoints are off",
			"Persisting lease checkpoints needs the gate LeaseCheckpoint, or experimental_enable_lease_checkpoint, as well.")
	}
	if f.settings.Bool("enable_v2") && f.settings.Has("v2_deprecation") && f.settings.Text("v2_deprecation") != "not-yet" {
		f.refuse(f.blame("enable_v2", "v2_deprecation"), "Conflicting settings",
			`enable_v2 serves the v2 store, which v2_deprecation disables unless it is "not-yet".`)
	}
}

func (f *findings) checkLogging() {
	name, _ := f.settings.firstSet("log_outputs", "log_output")
	outputs := f.settings.List(name)
	if len(outputs) > 1 && slices.Contains(outputs, "default") {
		f.refuse(name, "Invalid value for "+name, `etcd does not combine "default" with other outputs. Write "stderr" instead.`)
	}
	// etcd takes the journal for a file here.
	if f.settings.Bool("enable_log_rotation") && (len(logFiles(outputs)) != 1 || slices.Contains(outputs, "systemd/journal")) {
		f.refuse("enable_log_rotation", "No log file to rotate",
			"enable_log_rotation needs exactly one file in log_outputs, with at most stdout and stderr beside it.")
	}
}

//go:build linux

package flags

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

// examples returns a value for every setting, with the addresses and paths of
// the table's examples replaced by ones that belong to this test.
func (s *server) examples() Settings {
	var all Settings
	for _, name := range Names() {
		def := row(name)
		text := def.exampleText()
		switch {
		case strings.HasSuffix(name, "crl_file"):
			text = s.emptyCRL()
		case def.kind == kindFile && strings.HasSuffix(text, ".key"):
			text = s.path("server.key")
		case def.kind == kindFile:
			text = s.path("server.crt")
		case strings.HasSuffix(name, "tracing_address"):
			text = strings.TrimPrefix(s.metricsURL, "http://")
		case strings.HasSuffix(name, "allowed_hostname"), name == "discovery_srv":
			text = "localhost"
		case name == "discovery", name == "discovery_proxy", name == "discovery_endpoints", name == "listen_client_http_urls":
			text = s.spareURL
		}
		all = all.With(name, text)
	}
	return all.
		With("initial_cluster", "etcd0="+s.peerURL).
		With("initial_cluster_state", "new").
		With("auto_compaction_retention", "1000").
		With("auth_token", "jwt,sign-method=ES256,priv-key="+s.path("server.key")).
		With("log_outputs", "stderr,"+s.path("etcd.log"))
}

// batchOf keeps apart the settings that exclude each other. Only the first
// batch starts without data, so the later ones never ask a discovery service.
func batchOf(def setting) int {
	second := []string{"discovery_srv", "discovery_srv_name", "peer_cert_allowed_hostname", "tls_min_version", "v2_deprecation",
		"force_new_cluster"}
	switch {
	case def.successor != "", def.gate != "", slices.Contains(second, def.name):
		return 1
	case def.name == "discovery", def.name == "discovery_proxy", strings.HasPrefix(def.name, "proxy"):
		return 2
	case strings.HasPrefix(def.name, "discovery_") && def.name != "discovery_fallback":
		return 3
	}
	return 0
}

func TestRealEtcdAcceptsEverySetting(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		r := releaseOf(version(s.version))
		base, examples := s.base(), s.examples()
		var batches [4]Settings
		for _, name := range Names() {
			if def := row(name); def.kind != kindRefused && def.in.has(r) && (!s.asFile || def.inFile(r)) {
				batches[batchOf(def)] = batches[batchOf(def)].With(name, examples.Text(name))
			}
		}
		program, err := os.ReadFile(s.binary)
		if err != nil {
			t.Fatal(err)
		}
		for _, batch := range batches {
			if len(batch.Set()) == 0 {
				continue
			}
			rendering, stop := s.start(batch.Merge(base))
			stop()
			// etcd starts whatever keys a file has, but the ones that it reads
			// are in the binary, as the tags of its structs.
			for line := range strings.Lines(string(rendering.File)) {
				key, _, _ := strings.Cut(strings.TrimSpace(line), ":")
				tagged := func(end string) bool { return bytes.Contains(program, []byte(`json:"`+key+end)) }
				if !strings.HasPrefix(key, "- ") && !tagged(`"`) && !tagged(",") {
					t.Errorf("etcd does not read the key %s", key)
				}
			}
		}
	})
}

func TestRealEtcdObeys(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		with := s.base().Merge(settings(t, fmt.Sprintf(`
			quota_backend_bytes = 123456; max_request_bytes = 4096; auto_compaction_retention = "1s"
			log_level = "debug"; log_format = "json"; log_outputs = [%q]; peer_cert_allowed_cn = "friend"
		`, s.path("etcd.log"))))
		if s.asFile && s.version == rig.V34 {
			_, diags := with.Render(version(s.version), true)
			expectOne(t, diags, "error at peer_cert_allowed_cn…Remove config_file")
			with = with.Without("peer_cert_allowed_cn")
		}
		s.start(with)
		friend, stranger := s.issue("friend"), s.issue("stranger")

		for name, url := range map[string]string{"server": s.clientURL, "peer": s.peerURL} {
			if _, shown, err := s.get(url+"/version", friend); err != nil || shown != name {
				t.Errorf("%s showed the certificate %q, want %q: %v", url, shown, name, err)
			}
			if _, _, err := s.get(url + "/version"); err == nil {
				t.Errorf("%s answered without a certificate", url)
			}
		}
		if _, _, err := s.get(s.peerURL+"/version", stranger); (err != nil) != with.Has("peer_cert_allowed_cn") {
			t.Errorf("a peer with another common name got: %v", err)
		}
		if metrics, _, err := s.get(s.metricsURL + "/metrics"); !strings.Contains(metrics, "\netcd_server_quota_backend_bytes 123456\n") {
			t.Errorf("the metrics do not show the quota: %v", err)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		client := rig.NewEtcdClient(t, nil, clientv3.Config{Endpoints: []string{s.clientURL}, TLS: s.tlsConfig(stranger)})
		if _, err := client.Put(ctx, "key", strings.Repeat("x", 5000)); err == nil || !strings.Contains(err.Error(), "too large") {
			t.Errorf("a request over the limit got: %v", err)
		}
		first := must(client.Put(ctx, "key", strings.Repeat("x", 3000))).Header.Revision
		must(client.Put(ctx, "key", "newer"))
		rig.Eventually(t, 30*time.Second, "compaction", func() error {
			if _, err := client.Get(ctx, "key", clientv3.WithRev(first)); err == nil || !strings.Contains(err.Error(), "compacted") {
				return errors.Join(errors.New("the first revision is not compacted"), err)
			}
			return nil
		})
		if log, err := os.ReadFile(s.path("etcd.log")); !bytes.Contains(log, []byte(`"level":"debug"`)) {
			t.Errorf("the log has no debug line in JSON: %v", err)
		}
	})
}

func TestRealEtcdNeedsAnAdvertisedURLOnlyWithFlags(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		with := s.base().Without("advertise_client_urls")
		if !s.asFile {
			expectOne(t, with.Check(false), "error at listen_client_urls: Missing advertise_client_urls")
			return
		}
		if rendering, _ := s.start(with); bytes.Contains(rendering.File, []byte("advertise-client-urls")) {
			t.Errorf("the file has an advertised URL:\n%s", rendering.File)
		}
	})
}

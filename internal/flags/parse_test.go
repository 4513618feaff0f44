package flags

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func spell(s Settings) string {
	var items []string
	for _, name := range s.Set() {
		items = append(items, name+"="+s.Text(name))
	}
	return strings.Join(items, " ")
}

func TestParseArgs(t *testing.T) {
	s, configFile, unknown := parseArgs(strings.Fields(`-name=a --data-dir /d -enable-v2 --debug=0 --config-file /c --unheard x
		-max_wals=1 --feature-gates=B=true --feature-gates A=false --grpc-keepalive-interval=120m --max-wals=many --wal-dir`))
	want := "data_dir=/d debug=false enable_v2=true feature_gates=A=false,B=true grpc_keepalive_interval=2h max_wals=many name=a"
	if spell(s) != want || configFile != "/c" {
		t.Errorf("got %s and the file %q", spell(s), configFile)
	}
	if diff := cmp.Diff([]string{"--unheard", "x", "-max_wals=1", "--wal-dir"}, unknown); diff != "" {
		t.Error(diff)
	}
}

func TestParseEnv(t *testing.T) {
	env := []string{"ETCD_NAME=a", "ETCD_ENABLE_V2=1", "ETCD_WAL_DIR=", "ETCD_CONFIG_FILE=/c", "ETCD_debug=true", "ETCD_MAX_WALS=010",
		"NAME=b", "junk"}
	if s, file, _ := ParseCommand(nil, env); spell(s) != "enable_v2=true max_wals=8 name=a" || file != "/c" {
		t.Errorf("got %s and the file %q", spell(s), file)
	}
	if s, file, _ := ParseCommand([]string{"--config-file=/d", "--name=b"}, env); s.Text("name") != "b" || file != "/d" {
		t.Errorf("with flags, got %s and the file %q", spell(s), file)
	}
}

func TestEnvConflict(t *testing.T) {
	for variable, want := range map[string]string{
		"ETCD_DATA_DIR": "data_dir", "ETCD_NAME": "name", "ETCD_VERSION": "version", "ETCD_CONFIG_FILE": "config_file",
		"ETCD_UNSUPPORTED_ARCH": "", "ETCD_INITIAL": "", "ETCDCTL_DEBUG": "", "ETCD_": "",
	} {
		if got, ok := EnvConflict(variable); got != want || ok != (want != "") {
			t.Errorf("%s stands for %q, %t; want %q", variable, got, ok, want)
		}
	}
}

func TestParseFile(t *testing.T) {
	s, err := ParseFile([]byte(`
name: a
wal-dir:
cors: ""
cert-file: /ignored-by-etcd
enable-v2: yes
backend-batch-interval: 5000000
log-outputs: [stdout, stderr]
client-transport-security:
peer-transport-security:
  key-file:
  allowed-cn: peer
`))
	want := "backend_batch_interval=5ms enable_v2=true log_outputs=stdout,stderr name=a peer_cert_allowed_cn=peer"
	if err != nil || spell(s) != want {
		t.Errorf("got %s, %v", spell(s), err)
	}
	for _, text := range []string{"a: *hunter2", "a: b\n c: hunter2", "- hunter2", "max-wals: hunter2", "name: {a: hunter2}"} {
		if _, err := ParseFile([]byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestOmitted(t *testing.T) {
	for _, tc := range []struct{ version, args, wanted, want string }{
		{"3.5.36", "-name=a -data-dir=/d -enable-v2=true -max-wals=5 -force-new-cluster", ``, `enable_v2 = true`},
		{"3.3.15", "-enable-v2=true", ``, ``},
		{"3.5.36", "-enable-v2=true", `enable_v2 = false`, ``},
		{"3.5.36", "-snapshot-count=10000 -grpc-keepalive-interval=2h0m0s", ``, `snapshot_count = 10000`},
		{"3.6.17", "-snapshot-count=10000", ``, ``},
		{"3.5.36", "-debug", ``, ``},
		{"3.4.23", "-debug -logger=zap", `log_level = "debug"; log_format = "json"`, ``},
		{"3.4.23", "-client-cert-auth -trusted-ca-file=/ca", `ca_file = "/ca"`, ``},
		{"3.5.36", "-experimental-initial-corrupt-check", `feature_gates = "InitialCorruptCheck=true"`, ``},
		{"3.6.17", "-feature-gates=InitialCorruptCheck=true,LeaseCheckpoint=false", `experimental_initial_corrupt_check = true`, ``},
		{"3.6.17", "-feature-gates=InitialCorruptCheck=true", `feature_gates = "CompactHashCheck=true"`,
			`feature_gates = "CompactHashCheck=true,InitialCorruptCheck=true"`},
		{"3.6.17", `-initial-cluster-token=${"}`, ``, `initial_cluster_token = "$${\"}"`},
	} {
		found, _, _ := parseArgs(strings.Fields(tc.args))
		if got := strings.Join(found.Omitted(settings(t, tc.wanted), version(tc.version)), "; "); got != tc.want {
			t.Errorf("%s on %s: got %q, want %q", tc.args, tc.version, got, tc.want)
		}
	}
}

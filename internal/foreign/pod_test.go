package foreign

import (
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const podText = `spec:
  containers:
  - {name: sidecar, command: [sleep, "1"]}
  - name: etcd
    workingDir: /data
    env: [{name: NODE, value: a}, {name: ETCD_MAX_WALS, value: "7"}]
    COMMAND
    resources: {limits: {cpu: 2, memory: 1Gi}}
    volumeMounts: [{name: data, mountPath: /data/, subPath: one}]
  volumes: [{name: data, hostPath: {path: /srv}}]
`

var podCommands = []string{
	`command: [etcd, --name=$(NODE)]`,
	`args: [--name, a]`,
	`command: [/bin/sh, -ec]` + "\n    args:\n    - |\n      exec etcd \\\n        --name=$NODE",
}

func TestAPodsCommand(t *testing.T) {
	for _, command := range podCommands {
		m := parseManifest([]byte(strings.ReplaceAll(strings.Replace(podText, "COMMAND", command, 1), "\n", "\r\n")))
		l, _, ok := m.launch()
		if !ok {
			t.Fatalf("%s: etcd was not found", command)
		}
		e := read(t, l, "")
		if diff := cmp.Diff([]string{"a", "/srv/one/a.etcd", "7"}, []string{e.Name(), e.DataDir(), e.Settings.Text("max_wals")}); diff != "" {
			t.Errorf("%s: %v\n%s", command, e.Refusal, diff)
		}
	}
}

func FuzzManifest(f *testing.F) {
	for _, command := range podCommands {
		f.Add(strings.Replace(podText, "COMMAND", command, 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		m := parseManifest([]byte(text))
		if l, _, ok := m.launch(); ok {
			if e := read(t, l, ""); !isServer(l.Argv) || (e.Refusal == nil && !path.IsAbs(e.DataDir())) {
				t.Fatalf("%q has its data in %q", l.Argv, e.DataDir())
			}
		}
	})
}

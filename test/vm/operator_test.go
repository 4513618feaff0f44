package vm

import (
	"bufio"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

const (
	runTimeout = 45 * time.Minute
	// recoveryTimeout is for what etcd does by itself, such as an election.
	recoveryTimeout = 10 * time.Minute
)

//go:embed testdata/main.hcl
var rackFile string

// An operator runs etcdform on one file.
type operator struct {
	t    *testing.T
	rack *rig.Rack
	// dir is the home directory, and holds the files.
	dir  string
	vars map[string]string
}

func operatorWith(t *testing.T, rack *rig.Rack, file string) *operator {
	o := &operator{t: t, rack: rack, dir: t.TempDir()}
	must(t, os.WriteFile(filepath.Join(o.dir, "main.hcl"), []byte(file), 0o600))
	must(t, os.Mkdir(filepath.Join(o.dir, ".ssh"), 0o700))
	must(t, os.WriteFile(filepath.Join(o.dir, ".ssh/config"), []byte("ConnectTimeout 60\n"), 0o600))
	return o
}

func rackOperator(t *testing.T, rack *rig.Rack, mirror string) *operator {
	o := operatorWith(t, rack, rackFile)
	var machines []string
	for _, m := range rack.Machines {
		machines = append(machines, fmt.Sprintf("%s = { ssh_port = %d, address = %q }", m.Name, m.SSHPort, m.Address))
	}
	o.vars = map[string]string{
		"machines": "{" + strings.Join(machines, ", ") + "}", "key_file": rack.KeyFile, "known_hosts_file": rack.KnownHostsFile,
		"mirror": mirror, "client_dir": filepath.Join(o.dir, "client"),
	}
	return o
}

// run logs each line of output, and passes it to watch.
func (o *operator) run(watch func(line string), args ...string) error {
	o.t.Logf("etcdform %s", strings.Join(args, " "))
	args = append(args, "--root", filepath.Join(o.dir, "root"))
	for name, value := range o.vars {
		args = append(args, "--var", name+"="+value)
	}
	cmd := exec.Command(rig.Etcdform(o.t), args...)
	cmd.Dir, cmd.Env = o.dir, []string{"HOME=" + o.dir, "PATH=" + os.Getenv("PATH")}
	out, err := cmd.StdoutPipe()
	must(o.t, err)
	cmd.Stderr = cmd.Stdout
	must(o.t, cmd.Start())
	deadline := time.AfterFunc(runTimeout, func() { _ = cmd.Process.Kill() })
	for lines := bufio.NewScanner(out); lines.Scan(); {
		watch(lines.Text())
		o.t.Log("  " + lines.Text())
	}
	err = cmd.Wait()
	if !deadline.Stop() {
		o.t.Fatalf("etcdform did not end within %s", runTimeout)
	}
	return err
}

// runPatiently repeats a run that stopped because a member missed a probe's deadline. Three emulators on two cores stall
// for longer than that, and etcdform is right to take no step then.
func (o *operator) runPatiently(watch func(line string), args ...string) (err error) {
	for range 4 {
		stalled := false
		err = o.run(func(line string) {
			stalled = stalled || strings.HasSuffix(line, ": no answer in time")
			watch(line)
		}, args...)
		if err == nil || !stalled || slices.ContainsFunc(o.rack.Machines, (*rig.Machine).IsOff) {
			break
		}
		o.t.Log("a member stalled")
	}
	return err
}

// succeed returns the output.
func (o *operator) succeed(args ...string) string {
	o.t.Helper()
	var output strings.Builder
	must(o.t, o.runPatiently(func(line string) { output.WriteString(line + "\n") }, args...))
	return output.String()
}

// applyWithPowerCut cuts the power of the machines as soon as apply reports a step as done, and boots them once it has failed.
func (o *operator) applyWithPowerCut(step string, machines ...*rig.Machine) {
	o.t.Helper()
	pattern, cut := regexp.MustCompile(step), false
	err := o.runPatiently(func(line string) {
		if cut || !pattern.MatchString(line) || strings.HasSuffix(line, "so far)") {
			return
		}
		cut = true
		for _, m := range machines {
			m.CutPower()
		}
	}, "apply")
	if !cut || err == nil {
		o.t.Fatalf("the power cut after %q did not interrupt apply: cut %t, error %v", step, cut, err)
	}
	o.rack.Boot()
}

func skipUnlessAsked(t *testing.T) {
	if os.Getenv("ETCDFORM_TEST_VM") != "1" {
		t.Skip("this is slow: `make test-vm` runs it")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

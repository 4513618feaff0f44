package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
)

// crashingBinary is etcdform with the tag crashpoints. A stable path lets go build skip the link.
var crashingBinary = sync.OnceValues(func() (string, error) {
	path, err := filepath.Abs(filepath.Join("..", "bin", "etcdform-crashpoints"))
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", "build", "-tags=crashpoints", "-ldflags=-s -w", "-o", path, "../cmd/etcdform")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return path, nil
})

// withCrashPoints is the operator with crashingBinary. To a saved plan, the etcd that is built into it is another one.
func (o *operator) withCrashPoints() *operator {
	o.t.Helper()
	crashing := *o
	var err error
	crashing.binary, err = crashingBinary()
	must(o.t, err)
	return &crashing
}

var crashPoint = regexp.MustCompile(`(?m)^crash point \d+: .*`)

// crashAt applies until crash point n, or to the end if n is 0. It returns the points that the run reached.
func (o *operator) crashAt(n int) (points []string, killed bool) {
	o.t.Helper()
	crashing := o.withCrashPoints()
	crashing.env = append(slices.Clone(o.env), fmt.Sprint("ETCDFORM_CRASH_AT=", n))
	var r *result
	if o.crashing == nil {
		r = crashing.apply()
	} else {
		r = crashing.run(o.crashing[0], append(o.crashing[1:], "--json")...)
	}
	points = crashPoint.FindAllString(r.stderr, -1)
	if len(points) == 0 {
		r.fail("the run met no crash point")
	}
	if killed = len(points) == n; killed {
		r.exits(-1)
	} else {
		r.changed()
	}
	return points, killed
}

// killedAtSteps kills an apply at the beginning, parts and end of its steps. Before each run, prepare brings about the
// state that it starts from; afterwards, finish applies again and checks the outcome.
//
// ETCDFORM_TEST_ALL_STEPS=1 tries every point. Otherwise testSeed picks one.
func killedAtSteps(t *testing.T, o *operator, prepare, finish func(*testing.T)) {
	t.Helper()
	try := func(n int) (points []string, killed bool) {
		// A subtest that -run leaves out must not end the walk, nor make it endless.
		killed = n < 1000
		step(t, fmt.Sprint("crash point ", n), func(t *testing.T) {
			prepare(t)
			points, killed = o.in(t).crashAt(n)
			t.Log(points[len(points)-1])
			finish(t)
		})
		return points, killed
	}
	if allSteps() {
		for n, killed := 1, true; killed; n++ {
			_, killed = try(n)
		}
		return
	}
	if points, _ := try(0); len(points) > 0 {
		try(1 + testRandom(t).IntN(len(points)))
	}
}

// killedDuring runs a command until a crash point that has the words.
func (o *operator) killedDuring(words, command string, args ...string) {
	o.t.Helper()
	crashing := o.withCrashPoints()
	crashing.env = append(slices.Clone(o.env), "ETCDFORM_CRASH_ON="+words)
	crashing.run(command, args...).exits(-1)
}

// killedOn is killedDuring for apply.
func (o *operator) killedOn(words string, args ...string) {
	o.t.Helper()
	o.killedDuring(words, "apply", append(args, "--json")...)
}

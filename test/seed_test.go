package test

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// seedOutsideAClone serves sources that came without their history.
const seedOutsideAClone = 1

// chooseSeed follows the commit, so that each commit tries another sample, and a second run of one commit the same.
func chooseSeed(setting, repository string) (uint64, error) {
	if setting != "" {
		seed, err := strconv.ParseUint(setting, 10, 64)
		if err != nil {
			return 0, fmt.Errorf("ETCDFORM_TEST_SEED must be a whole number, 0 or more: %w", err)
		}
		return seed, nil
	}
	if !exists(repository + "/.git") {
		return seedOutsideAClone, nil
	}
	head, err := exec.Command("git", "-C", repository, "rev-parse", "HEAD").Output()
	if err != nil {
		return 0, fmt.Errorf("no ETCDFORM_TEST_SEED is set, and git rev-parse HEAD failed: %w", err)
	}
	return strconv.ParseUint(string(head[:8]), 16, 64)
}

var seedOfThisRun = sync.OnceValues(func() (uint64, error) {
	seed, err := chooseSeed(os.Getenv("ETCDFORM_TEST_SEED"), "..")
	// go test hides the log of a test that passes. `make test` prints this file.
	path := os.Getenv("ETCDFORM_TEST_SEED_FILE")
	if err != nil || path == "" {
		return seed, err
	}
	return seed, os.WriteFile(path, fmt.Appendf(nil, "Samples were drawn with ETCDFORM_TEST_SEED=%d\n", seed), 0o644)
})

// testSeed is the same for all tests of a run. If the test fails, its log says how to repeat it.
func testSeed(t testing.TB) uint64 {
	t.Helper()
	seed, err := seedOfThisRun()
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			name, _, _ := strings.Cut(t.Name(), "/")
			t.Logf("to draw the same sample again: sudo make test ETCDFORM_TEST_SEED=%d TESTFLAGS='-run %s'", seed, name)
		}
	})
	return seed
}

// testRandom draws from testSeed, and gives each test other numbers.
func testRandom(t testing.TB) *rand.Rand {
	t.Helper()
	name := fnv.New64a()
	name.Write([]byte(t.Name()))
	return rand.New(rand.NewPCG(testSeed(t), name.Sum64()))
}

func TestSeedFollowsTheCommit(t *testing.T) {
	t.Parallel()
	repository := t.TempDir()
	seed := func(setting string) uint64 {
		t.Helper()
		seed, err := chooseSeed(setting, repository)
		must(t, err)
		return seed
	}
	commit := func() {
		t.Helper()
		const script = "git init -q && git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m test"
		cmd := exec.Command("sh", "-c", script)
		cmd.Dir, cmd.Env = repository, []string{"PATH=" + os.Getenv("PATH")}
		succeeds(t, cmd)
	}
	equal(t, "outside a clone", seed(""), seedOutsideAClone)
	commit()
	first := seed("")
	equal(t, "the same commit", seed(""), first)
	commit()
	equal(t, "the next commit has another seed", seed("") != first, true)
	equal(t, "a chosen seed", seed("0"), 0)
	_, err := chooseSeed("eb7ba30", repository)
	equal(t, "a bad seed is an error", err != nil, true)
}

func allSteps() bool { return os.Getenv("ETCDFORM_TEST_ALL_STEPS") == "1" }

// sampleOf returns n of the cases, which testSeed picks, or all with ETCDFORM_TEST_ALL_STEPS=1.
func sampleOf[T any](t *testing.T, n int, cases []T) []T {
	t.Helper()
	if allSteps() {
		return cases
	}
	cases = slices.Clone(cases)
	testRandom(t).Shuffle(len(cases), func(i, j int) { cases[i], cases[j] = cases[j], cases[i] })
	return cases[:n]
}

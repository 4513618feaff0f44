package test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// A watcher is a watch that runs until it is stopped, or the test ends.
type watcher struct {
	*process
	logFile, address string
	dial             rig.DialFunc
}

// watch returns once the port answers. The interval is a second, unless args has another.
func (c liveCluster) watch(args ...string) *watcher {
	c.t.Helper()
	w := &watcher{logFile: filepath.Join(c.t.TempDir(), "log"), address: fmt.Sprint("127.0.0.1:", rig.FreePorts(c.t, 1)[0]), dial: new(net.Dialer).DialContext}
	if c.lab != nil {
		w.dial = c.lab.Dial
	}
	log, err := os.Create(w.logFile)
	must(c.t, err)
	c.t.Cleanup(func() {
		if log.Close(); c.t.Failed() {
			c.t.Logf("the log of watch:\n%s", w.log())
		}
	})
	logging := *c.operator
	logging.command = func(name string, args ...string) *exec.Cmd {
		cmd := c.command(name, args...)
		cmd.Stderr = log
		return cmd
	}
	w.process = logging.start("watch", append([]string{"--interval", "1s", "--listen", w.address}, args...)...)
	rig.Eventually(c.t, patience, "watch to answer", func() error {
		_, err := w.fetch("http://" + w.address + "/healthz")
		return err
	})
	return w
}

// in returns the same watcher for use in a subtest.
func (w *watcher) in(t *testing.T) *watcher {
	sub := *w
	sub.process = &process{t: t, cmd: w.cmd, done: w.done}
	return &sub
}

func (w *watcher) fetch(url string) (string, error) {
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DialContext: w.dial, DisableKeepAlives: true}}
	answer, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if err == nil && answer.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", answer.Status, body)
	}
	return string(body), err
}

func (w *watcher) get(path string) string {
	w.t.Helper()
	body, err := w.fetch("http://" + w.address + path)
	must(w.t, err)
	return body
}

// metric adds up the samples whose name and labels match a pattern. It is -1 without any.
func (w *watcher) metric(pattern string) float64 {
	w.t.Helper()
	samples, sum := regexp.MustCompile(`(?m)^(?:`+pattern+`)(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(w.get("/metrics"), -1), 0.0
	if samples == nil {
		return -1
	}
	for _, sample := range samples {
		value, err := strconv.ParseFloat(sample[1], 64)
		must(w.t, err)
		sum += value
	}
	return sum
}

func (w *watcher) made(kind string) int {
	w.t.Helper()
	return int(w.metric(`etcdform_changes_total\{kind="` + kind + `"\}`))
}

func (w *watcher) reaches(pattern string, least, most float64) {
	w.t.Helper()
	rig.Eventually(w.t, 2*patience, fmt.Sprintf("%s to be from %g to %g", pattern, least, most), func() error {
		value := w.metric(pattern)
		return unless(least <= value && value <= most, "it is %g", value)
	})
}

func (w *watcher) shows(pattern string, value float64) {
	w.t.Helper()
	w.reaches(pattern, value, value)
}

// rounds waits until a task has ended well in n different seconds, the first of which may have begun before the call.
func (w *watcher) rounds(task string, n int) {
	w.t.Helper()
	pattern := `etcdform_last_success_timestamp_seconds\{.*task="` + task + `"\}`
	for range n {
		w.reaches(pattern, max(1, w.metric(pattern)+1), 1e12)
	}
}

// stores waits until the change log has a revision.
func (w *watcher) stores(revision int64) {
	w.t.Helper()
	w.reaches("etcdform_change_log_revision", float64(revision), 1e18)
}

func (w *watcher) log() string {
	text, _ := os.ReadFile(w.logFile) // the test has made it
	return string(text)
}

func (w *watcher) logs(pattern string) {
	w.t.Helper()
	rig.Eventually(w.t, patience, "the log to have "+pattern, func() error {
		return unless(regexp.MustCompile(pattern).MatchString(w.log()), "it has not")
	})
}

func (w *watcher) advises(words advice.Words) {
	w.t.Helper()
	w.logs(regexp.QuoteMeta(string(words)))
}

// stop checks that a signal ends it well.
func (w *watcher) stop() {
	w.t.Helper()
	must(w.t, w.cmd.Process.Signal(syscall.SIGTERM))
	w.waitUpTo(patience).exits(0)
	w.logs("watch stopped")
}

// copyOfFiles is a colleague's checkout on the same machine, with no record.
func (c liveCluster) copyOfFiles() liveCluster {
	c.t.Helper()
	c.operator = c.colleague()
	return c
}

func (c liveCluster) greets(value string) {
	c.t.Helper()
	rig.Eventually(c.t, patience, "the greeting to be "+value, func() error {
		r := c.ctl("get", "/greeting", "--print-value-only")
		return unless(r.code == 0 && strings.TrimSpace(r.stdout) == value, "it is %s%s", r.stdout, r.stderr)
	})
}

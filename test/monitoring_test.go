package test

import (
	"cmp"
	"encoding/json"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/contract"
	"github.com/etcdform/etcdform/test/manual"
	"github.com/etcdform/etcdform/test/rig"
)

func textOf(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	return string(text)
}

const alertRules = "../examples/monitoring/alerts.yml"

func TestAlertRules(t *testing.T) {
	t.Parallel()
	rig.Need(t, "promtool")
	const cases = "testdata/monitoring/alerts_test.yml"
	for _, args := range [][]string{{"check", "config", "../examples/monitoring/prometheus.yml"}, {"test", "rules", cases}} {
		out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput()
		must(t, unless(err == nil, "promtool %s: %v\n%s", args, err, out))
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(textOf(t, alertRules), -1) {
		for _, name := range []string{alert[1] + " is silent", alert[1] + " fires"} {
			must(t, unless(strings.Contains(textOf(t, cases), name), "%s lacks the case %q", cases, name))
		}
	}
}

// startPrometheus runs the example, with the lab's addresses and short intervals. It returns a function that counts an expression's series.
func startPrometheus(t *testing.T, lab *rig.Lab, w *watcher) (count func(expression string) int) {
	t.Helper()
	rig.Need(t, "prometheus")
	dir, address := t.TempDir(), "127.0.0.1:9090"
	settings := strings.NewReplacer("15s", "1s", "127.0.0.1:9379", w.address, "10.0.0.", "10.77.0.").Replace(textOf(t, "../examples/monitoring/prometheus.yml"))
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(settings), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "alerts.yml"), []byte(textOf(t, alertRules)), 0o644))
	server := lab.Command("prometheus", "--config.file", dir+"/prometheus.yml", "--storage.tsdb.path", dir+"/data", "--web.listen-address", address)
	must(t, server.Start())
	t.Cleanup(func() {
		must(t, server.Process.Kill())
		_ = server.Wait() // it was killed
	})
	return func(expression string) int {
		var answer struct {
			Data struct{ Result []json.RawMessage }
		}
		body, err := w.fetch("http://" + address + "/api/v1/query?query=" + url.QueryEscape(expression))
		if err != nil || json.Unmarshal([]byte(body), &answer) != nil {
			return -1
		}
		return len(answer.Data.Result)
	}
}

func TestMonitoring(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 3)
	const markup, value = `/<img src=x onerror="document.title='ran'"><script>document.title='ran'</script>`, "medlar-7c1e"
	metrics, later := set("listen_metrics_urls", "http://0.0.0.0:2381"), maintenance(window(t, 2*time.Hour, 3*time.Hour, ""))
	c.write("keys.hcl", block("etcd_key", "odd", inCluster, set("key", markup), set("value", value)))
	c.withStore(continuous, set("interval", "10s"))
	c = c.bootstrap(ms, metrics)
	w := c.watch("--interval", "2s")
	count := startPrometheus(t, c.lab, w)
	finds := func(t *testing.T, expression string, series int) {
		t.Helper()
		rig.Eventually(t, 3*patience, expression, func() error { return unless(count(expression) == series, "it has %d series", count(expression)) })
	}
	const firing = `ALERTS{alertstate="firing"}`

	step(t, "Prometheus gets every metric that the rules use, and the manual lists", func(t *testing.T) {
		c, w := c.during(t), w.in(t)
		finds(t, "up == 1", 4)
		c.declare(ms, metrics, later)
		c.fragment(ms, 5e6)
		w.stores(1)
		for _, name := range regexp.MustCompile(`\betcd(form)?_\w+`).FindAllString(textOf(t, alertRules), -1) {
			finds(t, "count(count_over_time("+name+"[10m]))", 1)
		}
		equal(t, "alerts on a healthy cluster", count(firing), 0)
		c.declare(ms, metrics, later, "max_txn_ops = 200")
		w.shows(`etcdform_finding\{.*code="fragmented".*\}`, 3)
		scraped := w.get("/metrics")
		var names []string
		for _, found := range regexp.MustCompile(`(?m)^# TYPE (etcdform_\w+)`).FindAllStringSubmatch(scraped, -1) {
			names = append(names, found[1])
			must(t, unless(strings.Contains(textOf(t, "../docs/reference/metrics.md"), "`"+found[1]+"`"), "the manual lacks %s", found[1]))
		}
		contract.Check(t, "metrics", names)
		lint := exec.Command("promtool", "check", "metrics")
		lint.Stdin = strings.NewReader(scraped)
		out, err := lint.CombinedOutput()
		must(t, unless(err == nil, "%v: %s", err, out))
	})
	step(t, "the page in Chromium", func(t *testing.T) {
		rig.Need(t, "chromium")
		c, w := c.during(t), w.in(t)
		put(t, c.connect(ms...), markup, "changed-9d2f")
		w.shows(`etcdform_changes_total\{kind="set_key"\}`, 1)
		w.reaches("etcdform_drift_changes", 3, 10)
		// ETCDFORM_TEST_SCREENSHOT keeps the picture.
		picture, profile := cmp.Or(os.Getenv("ETCDFORM_TEST_SCREENSHOT"), filepath.Join(t.TempDir(), "page.png")), t.TempDir()
		browser := c.lab.Command("timeout", "60", "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--user-data-dir="+profile,
			"--enable-logging=stderr", "--window-size=1100,1700", "--screenshot="+picture, "--dump-dom", "http://"+w.address+"/")
		var console strings.Builder
		browser.Env, browser.Stderr = []string{"HOME=" + profile, "PATH=" + os.Getenv("PATH")}, &console
		out, err := browser.Output()
		must(t, unless(err == nil, "%v\n%s", err, &console))
		page := string(out)
		for _, want := range []string{
			"<title>etcdform watch</title>", "<td>etcd2</td>", "fragmented", "etcdform defrag", "restart etcd1", "&lt;script&gt;", "<polyline", "Backups in " + offsite, "<circle",
		} {
			must(t, unless(strings.Contains(page, want), "the page lacks %q:\n%s", want, page))
		}
		for _, unwanted := range []string{value, "changed-9d2f", "<script", "<img", "<form", "src=\"", "//" + w.address} {
			must(t, unless(!strings.Contains(page+w.get("/metrics"), unwanted), "the page has %q:\n%s", unwanted, page))
		}
		must(t, unless(!strings.Contains(console.String(), "CONSOLE"), "the page needs something that it may not load:\n%s", &console))
		must(t, unless(strings.HasPrefix(textOf(t, picture), "\x89PNG"), "no screenshot"))
		c.declare(ms, metrics)
	})
	step(t, "stopping a member fires an alert, although watch starts it", func(t *testing.T) {
		ms[1].host.Sh("systemctl stop " + ms[1].unit())
		finds(t, `ALERTS{alertstate="firing", alertname="EtcdformMemberWasStopped"}`, 1)
	})
	step(t, "so does a member that stays down", func(t *testing.T) {
		ms[2].host.Crash()
		finds(t, `ALERTS{alertstate="firing", alertname="EtcdformMemberDown", member="etcd2"}`, 1)
		finds(t, `ALERTS{alertstate="firing", alertname="EtcdMemberDown"}`, 1)
	})
}

// The host of the watch is not one of the cluster's.
func TestThePackagedUnit(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 2)
	ms, h, dist := membersAcross(lab.Hosts[:1]), lab.Hosts[1], t.TempDir()
	goCommand(t, "..", []string{"CGO_ENABLED=0"}, "run", "./packaging", "-binary", rig.Etcdform(t), "-nfpm", rig.NFPM(t), "-out", dist)
	packages, err := filepath.Glob(dist + "/*.deb")
	must(t, err)
	h.Install(packages[0], "/srv/"+filepath.Base(packages[0]))
	h.Sh("cd /srv\n" + manual.Read(t, "docs/reference/install.md").Under("From a package").Code("sh"))
	equal(t, "the unit after the installation", h.Sh("systemctl is-enabled etcdform-watch || true"), "disabled")

	c := liveCluster{operator: overSSH(t, lab, "root"), lab: lab}
	h.WriteFile("/root/work/backup.pub", []byte(regexp.MustCompile(`age1\w+`).FindString(c.newKey("backup.key"))), 0o600)
	store := block("etcd_backup_store", "offsite", inCluster, set("url", "/var/lib/etcdform-watch/backups"), continuous, `recipients = [file("backup.pub")]`)
	files := hostBlock(ms[0].host, set("user", "root")) + ms.cluster() + greeting("hello")
	c.configure(files).apply().changed(mainCluster)
	c.tls = ms[0].authority("ca").login(t)
	h.WriteFile("/root/work/main.hcl", []byte(files+store), 0o600)
	h.WriteFile("/root/work/id_ed25519", []byte(textOf(t, lab.KeyFile)), 0o600)
	h.WriteFile("/root/work/known_hosts", []byte(textOf(t, lab.KnownHostsFile)), 0o600)
	h.Sh("cd /root/work\n" + manual.Guide(t, "monitoring").Under("Run watch as a service").Code("sh"))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(h.Sh("journalctl -u etcdform-watch --no-pager"))
		}
	})

	w := &watcher{process: &process{t: t}, address: "127.0.0.1:9379", dial: h.Dial}
	put(t, c.connect(ms...), "/greeting", "changed")
	rig.Eventually(t, patience, "the port", func() error { _, err := w.fetch("http://" + w.address + "/healthz"); return err })
	// The key may have changed after the first round, and the next is a minute later.
	h.Sh("systemctl restart etcdform-watch")
	c.greets("hello")
	w.stores(c.revision())
	w.shows("etcdform_task_failing", 0)
	w.shows(`etcdform_findings\{.*severity="error"\}`, 0)
	must(t, unless(!strings.Contains(h.Sh("journalctl -u etcdform-watch"), "backup_missing"), "it reports the lack of a backup that it was pushing"))
	equal(t, "its user", h.Sh("ps -o user:20= -p $(systemctl show --value -p MainPID etcdform-watch)"), "etcdform-watch")
	h.Sh("systemd-analyze verify --man=no etcdform-watch.service; systemd-analyze security --threshold=20 etcdform-watch; systemctl stop etcdform-watch")
	equal(t, "how it ended", h.Sh("systemctl show --value -p Result etcdform-watch"), "success")
	must(t, unless(!slices.Contains(strings.Fields(h.Sh("ls -A /etc/etcdform-watch")), ".etcdform"), "it writes beside its files"))
}

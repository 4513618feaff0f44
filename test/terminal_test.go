package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/test/rig"
)

const terminalColumns = 80

// A terminal is a window of tmux, in which an operator's script runs from the top left corner.
type terminal struct {
	t      *testing.T
	socket string
}

// atTerminal starts a script as typed does, in a window with that many rows.
func (o *operator) atTerminal(rows int, script string) terminal {
	o.t.Helper()
	rig.Need(o.t, "tmux")
	dir, err := os.MkdirTemp("", "tmux")
	must(o.t, err)
	term := terminal{o.t, filepath.Join(dir, "socket")}
	// The trap keeps the shell alive after Ctrl-C, and read keeps the window open.
	script = fmt.Sprintf(`etcdform() { (exec -a etcdform %s --root %s "$@"); }; trap : INT; %s; echo "[exit $?]"; read`,
		sh.QuoteIfNeeded(o.binary), sh.QuoteIfNeeded(o.root), script)
	cmd := o.command("tmux", "-u", "-f", os.DevNull, "-S", term.socket, "new-session", "-d", "-c", o.dir,
		"-x", fmt.Sprint(terminalColumns), "-y", fmt.Sprint(rows), "bash", "-c", script)
	out, err := cmd.CombinedOutput()
	must(o.t, unless(err == nil, "tmux: %v: %s", err, out))
	o.t.Cleanup(func() {
		term.tmux("kill-server")
		must(o.t, os.RemoveAll(dir))
	})
	return term
}

func (term terminal) tmux(args ...string) string {
	term.t.Helper()
	out, err := exec.Command("tmux", append([]string{"-u", "-S", term.socket}, args...)...).CombinedOutput()
	must(term.t, unless(err == nil, "tmux %q: %v: %s", args, err, out))
	return string(out)
}

func (term terminal) press(keys ...string) { term.tmux(append([]string{"send-keys"}, keys...)...) }

// await returns the scrollback and the screen once they match. Lines that the terminal itself has broken are joined.
func (term terminal) await(pattern string) (text string) {
	term.t.Helper()
	rig.Eventually(term.t, runLimit, "the terminal to show "+pattern, func() error {
		text = term.tmux("capture-pane", "-p", "-J", "-S", "-")
		return unless(regexp.MustCompile(pattern).MatchString(text), "it shows:\n%s", text)
	})
	return text
}

var (
	spinnerFrame = regexp.MustCompile(`[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏█░]|more running`)
	// mayOverflow are the lines that stay whole: a command to paste, a line of a log, a diff or a file, and one long word or quotation.
	mayOverflow = regexp.MustCompile(`^\{"level"|` + "^ +(etcdform |etcdctl |[-+@]|\\d+: |\\S+$|`[^`]*`\\S*$)")
)

// ends waits for the exit code, checks that all output is tidy, and returns it.
func (term terminal) ends(code int) *result {
	term.t.Helper()
	text, end, _ := strings.Cut(term.await(`\[exit \d+\]`), "[exit ")
	term.t.Log("\n" + text)
	r := &result{t: term.t, command: "tmux", stdout: text}
	_, err := fmt.Sscanf(end, "%d]", &r.code)
	must(term.t, err)
	for line := range strings.Lines(text) {
		switch line = strings.TrimRight(line, " \n"); {
		case spinnerFrame.MatchString(line):
			r.fail("a frame was left: %s", line)
		case ansi.StringWidth(line) > terminalColumns && !mayOverflow.MatchString(line):
			r.fail("the terminal broke this line: %s", line)
		}
	}
	if !strings.HasSuffix(text, "\n") {
		r.fail("the shell's prompt would not start a line")
	}
	return r.exits(code)
}

func TestEveryCommandOnATerminal(t *testing.T) {
	t.Parallel()
	o, ms := onThisMachine(t), freeMembers(t, 3)
	rest := block("etcd_key", "/app/问候", inCluster, set("value", "你好")) +
		block("etcd_backup_store", "offsite", inCluster, set("url", "backups")) +
		block("output", "endpoints", "value = etcd_cluster.main.endpoints")
	o.configure(ms.cluster("confirm = true"), rest)
	o.write("changed/main.hcl", "etcd_cluster \"main\" {\n  verzion = \"3.6.17\"\n}\n")
	o.write("empty/.keep", "")
	for _, c := range []struct {
		typed string
		code  int
		// once is for the commands that cannot be repeated in a pipe.
		once bool
	}{
		{typed: "etcdform version"},
		{typed: "cd empty; etcdform init", once: true},
		{typed: "cd empty; etcdform init", code: 1},
		{typed: "etcdform aply", code: 1},
		{typed: "etcdform show", code: 1},
		{typed: "etcdform watch --interval 5", code: 1},
		{typed: "etcdform validate changed", code: 1},
		{typed: "etcdform validate"},
		{typed: "etcdform fmt", once: true},
		{typed: "etcdform status", code: 1},
		{typed: "etcdform plan --out first.plan"},
		{typed: "etcdform apply --plan first.plan"},
		{typed: "etcdform status"},
		{typed: "etcdform doctor --duration 100ms; true"},
		{typed: "etcdform output"},
		{typed: "etcdform workspace list"},
		{typed: "etcdform unlock 1234", code: 1},
		{typed: "etcdform ctl -- get --prefix /app/"},
		{typed: "etcdform snapshot save --file etcd.db"},
		{typed: "etcdform snapshot push"},
		{typed: "etcdform snapshot list"},
		{typed: "etcdform snapshot verify --latest"},
		{typed: "etcdform snapshot restore --latest </dev/null", code: 1},
		{typed: "etcdform defrag"},
		{typed: "etcdform logs --lines 2 --name " + ms[0].name},
		{typed: "etcdform import --out imported.hcl", code: 1},
		{typed: "etcdform member drain --yes --name " + ms[0].name},
		{typed: "etcdform status", code: 1},
		{typed: "etcdform member restart --yes --name " + ms[1].name, code: 1},
		{typed: "etcdform member resume --name " + ms[0].name},
	} {
		step(t, c.typed, func(t *testing.T) {
			o := o.in(t)
			o.atTerminal(24, c.typed).ends(c.code)
			if !c.once {
				piped := o.typed("set +e; " + c.typed).exits(c.code)
				piped.hides("\x1b")
				piped.hides("\r")
			}
		})
	}
	step(t, "a question", func(t *testing.T) {
		o := o.in(t).configure(ms.cluster("confirm = true", "max_txn_ops = 200"), rest)
		o.atTerminal(24, "etcdform apply --no-disruption").ends(0).says("would disrupt")
		term := o.atTerminal(24, "etcdform apply")
		term.await("to go on:")
		term.press("C-c")
		term.ends(1).says(`(?m)go on: \^C *$`, "nothing was changed").hides("Stopping")

		term = o.atTerminal(24, "etcdform destroy --delete-data")
		term.await("to go on:")
		term.press("yes", "Enter")
		term.ends(0).says(`(?m)go on: yes *$`, "Destroy complete")
	})
}

func TestSpinnersStayOutOfTheScrollback(t *testing.T) {
	t.Parallel()
	o, ms := onThisMachine(t), freeMembers(t, 1)
	o.configure(ms.services()).apply().changed()
	// These wait side by side until they are interrupted, with more to say than a line holds.
	var gates []string
	for i := range 12 {
		key := fmt.Sprint("/", strings.Repeat("门", 20), "/", i)
		gates = append(gates, ms.key(fmt.Sprint("gate", i), set("key", key), set("action", "watch"), set("timeout", "1h")))
	}
	o.configure(ms.services(), strings.Join(gates, ""))

	for _, rows := range []int{24, 6} {
		step(t, fmt.Sprint(rows, " rows"), func(t *testing.T) {
			term := o.in(t).atTerminal(rows, "etcdform apply")
			term.await(`more running`)
			term.press("Enter")
			term.await(`\ds *\n`)
			term.press("C-c")
			r := term.ends(1).says(`(?m)^Stopping: no new change will start`, "Apply interrupted")
			equal(t, "mentions of the cause", strings.Count(r.stdout, "partly made"), 1)
		})
	}
	step(t, "commands that change nothing stop without a notice", func(t *testing.T) {
		o := o.in(t).configure(ms.services())
		term := o.atTerminal(24, "etcdform watch --json >log")
		rig.Eventually(t, patience, "watch to start", func() error {
			log, _ := os.ReadFile(filepath.Join(o.dir, "log"))
			return unless(strings.Contains(string(log), "watch started"), "it has logged: %s", log)
		})
		term.press("C-c")
		term.ends(0).hides("Stopping")
	})
}

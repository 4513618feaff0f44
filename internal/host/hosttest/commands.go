package hosttest

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

const awkwardText = "a b\n'\" $HOME `id` * ; % \\ é"

func facts(m *machine) {
	m.equal("has a name and a user", m.Name() != "" && m.facts.User != "", true)
	m.equal("OS", m.facts.OS, strings.ToLower(strings.TrimSpace(m.output("uname", "-s"))))
	m.equal("UID", strconv.Itoa(m.facts.UID), strings.TrimSpace(m.output("id", "-u")))
	if arch, ok := map[string]string{"x86_64\n": "amd64", "aarch64\n": "arm64"}[m.output("uname", "-m")]; ok {
		m.equal("architecture", m.facts.Arch, arch)
	}
}

func run(m *machine) {
	m.equal("arguments", m.output("printf", "[%s]", awkwardText, "", "-x"), "["+awkwardText+"][][-x]")
	m.equal("standard output alone", m.output("sh", "-c", "echo out; echo err >&2"), "out\n")
	m.equal("standard input", m.output("cat"), "")
	m.t.Setenv("ETCD_NAME", "ambient")
	m.equal("the operator's ETCD_NAME", m.output("sh", "-c", `printf %s "$ETCD_NAME"`), "")
}

func runFailures(m *machine) {
	exit := func(argv ...string) host.ExitError {
		m.t.Helper()
		_, err := m.Run(m.ctx, argv...)
		var exit *host.ExitError
		if !errors.As(err, &exit) {
			m.t.Fatalf("Run(%q) = %v, want an *ExitError", argv, err)
		}
		return *exit
	}
	m.equal("failure", exit("sh", "-c", "echo why >&2; exit 3"), host.ExitError{Program: "sh", Code: 3, Stderr: "why\n"})
	m.equal("missing name", exit("etcdform-no-such-program").Code, host.NotFound)
	m.equal("missing path", exit(m.path("absent")).Code, host.NotFound)
	m.write("text", "", 0o644)
	m.equal("not executable", exit(m.path("text")).Code, 126)
}

func runEndsWithContext(m *machine) {
	ctx, cancel := context.WithTimeout(m.ctx, 100*time.Millisecond)
	defer cancel()
	start := time.Now()
	_, err := m.Run(ctx, "sleep", "30")
	if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) > waitLimit {
		m.t.Errorf("Run = %v after %s, want the context's error at once", err, time.Since(start))
	}
}

func spawn(m *machine) {
	m.t.Setenv("AMBIENT", "leaked")
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	// The daemon speaks only once the context that started it has ended.
	const script = `n=0; until [ -e go ] || [ $n -gt 2000 ]; do sleep 0.01; n=$((n+1)); done
		printf '[%s]' "$1" "$VALUE" "$AMBIENT"; echo err >&2`
	d := host.Daemon{
		Argv: []string{"sh", "-c", script, "sh", awkwardText},
		Env:  []string{"PATH=" + host.SystemPath, "VALUE=" + awkwardText},
		Dir:  m.dir, Log: m.path("logs/log"),
	}
	m.must(m.Spawn(ctx, d))
	cancel()
	m.write("go", "", 0o644)
	line := "[" + awkwardText + "][" + awkwardText + "][]err\n"
	m.awaitLog(line)
	m.equal("mode of the log", m.stat("logs/log").Mode, fs.FileMode(0o600))
	m.must(m.Spawn(m.ctx, d))
	m.awaitLog(line + line)
}

func spawnAsUser(m *machine) {
	m.needRoot()
	m.must(m.Spawn(m.ctx, host.Daemon{
		Argv: []string{"sh", "-c", "id -u; id -G"}, Env: []string{"PATH=" + host.SystemPath},
		Dir: "/", Log: m.path("logs/log"), As: &host.Owner{UID: 1234, GID: 5678},
	}))
	m.awaitLog("1234\n5678\n")
}

func (m *machine) awaitLog(want string) {
	m.t.Helper()
	var got []byte
	_ = change.Poll(m.ctx, waitLimit, func() (bool, error) {
		got, _ = m.ReadFile(m.ctx, m.path("logs/log"))
		return string(got) == want, nil
	})
	m.equal("log", string(got), want)
}

// dial can offer a listener only to the machine that the test runs on.
func dial(m *machine) {
	if conn, err := m.Dial(m.ctx, "unix", m.path("absent")); err == nil {
		m.t.Errorf("connected to a socket that is not there: %v", conn.Close())
	}
	if !m.facts.Local {
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	m.must(err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.WriteString(conn, "hello")
			_ = conn.Close()
		}
	}()
	conn, err := m.Dial(m.ctx, "tcp", listener.Addr().String())
	m.must(err)
	defer conn.Close()
	m.must(conn.SetDeadline(time.Now().Add(waitLimit)))
	greeting, err := io.ReadAll(conn)
	m.must(err)
	m.equal("greeting", string(greeting), "hello")
}

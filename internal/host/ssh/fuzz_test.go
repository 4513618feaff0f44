package ssh

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/test/rig"
)

func output(t *testing.T, program string, args ...string) (string, error) {
	rig.Need(t, program)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, program, args...).Output()
	return string(out), err
}

// The real sh reads quoted words as they were, also when they are quoted once more, as a script for sudo is.
func FuzzQuote(f *testing.F) {
	for _, seed := range []string{"", "'", `\'`, "a b", "$HOME `a` $(b) *", "\n", "a\\\nb", "\x01\x81\xff", `"; #`} {
		f.Add(seed, "''")
	}
	// Only literal words reach the shell, so that a fault in quote cannot run the input.
	literal := regexp.MustCompile(`^('[^']*'|\\'| )*$`)
	f.Fuzz(func(t *testing.T, first, second string) {
		if strings.Contains(first+second, "\x00") || len(first+second) > 1000 {
			return
		}
		script := sh.Quote("printf", `%s\0`, first, second)
		for _, script := range []string{script, sh.Quote("eval", script)} {
			if !literal.MatchString(script) {
				t.Fatalf("%s is more than literal words", script)
			}
			if got, err := output(t, "sh", "-c", script); err != nil || got != first+"\x00"+second+"\x00" {
				t.Errorf("%s prints %q, %v", script, got, err)
			}
		}
	})
}

// The user, host name and key file are those that the real ssh takes from the same file. With -G it connects to nothing,
// and the keywords are fixed, so that the input cannot make it run or read anything.
func FuzzUserConfig(f *testing.F) {
	for _, seed := range [][3]string{
		{" d? !x", " ops # why", "db"}, {" DB", " ops", "DB"}, {` d\b`, " ops", "!db,*"}, {" [d]b d*", ` = "a\"b"`, "x"},
		{"=*", `=a\ b`, "real.*"}, {` "db"`, ` 'a\'b'"c d"\e`, "?"}, {" *\r", "\ta#b\r", "*"},
	} {
		f.Add(seed[0], seed[1], seed[2])
	}
	arguments, patternList := regexp.MustCompile(`^[ \t=][\t -~]*\r?$`), regexp.MustCompile(`^[\w*?!,.\[\]-]+$`)
	f.Fuzz(func(t *testing.T, patterns, value, match string) {
		if !arguments.MatchString(patterns) || !arguments.MatchString(value) || !patternList.MatchString(match) {
			return
		}
		file := filepath.Join(t.TempDir(), "config")
		text := "Host" + patterns + "\n User" + value + "\n IdentityFile" + value + "\n HostName real.%h\nMatch host " + match + "\n Port 2\n" +
			"Host *\n User nobody\n Port 3\n IdentityFile last\n"
		must(t, os.WriteFile(file, []byte(text), 0o600))
		want, err := output(t, "ssh", "-G", "-F", file, "db")
		if err != nil {
			t.Skipf("ssh refuses\n%s", text)
		}
		u := &settings{cache: new(Cache), alias: "db", values: map[string][]string{}}
		must(t, u.read(file, "", yes, 0))
		for _, line := range []string{"user " + u.get("user"), "hostname " + u.hostName(), "port " + u.get("port"), "identityfile " + u.get("identityfile")} {
			keyword, _, _ := strings.Cut(line, " ")
			if theirs := regexp.MustCompile(`(?m)^` + keyword + ` .*`).FindString(want); theirs != line {
				t.Errorf("read %q, where ssh reads %q, in\n%s", line, theirs, text)
			}
		}
	})
}

// A jump host's parts come back from each way to write them.
func FuzzJump(f *testing.F) {
	f.Add("me@example", "gate", uint16(2))
	f.Add("", "::1", uint16(22))
	plain := regexp.MustCompile(`^[\w.:-]+$`)
	f.Fuzz(func(t *testing.T, login, address string, port uint16) {
		if !plain.MatchString(address) || strings.TrimSpace(login) != login || strings.HasPrefix(login, "ssh://") {
			return
		}
		text := net.JoinHostPort(address, strconv.Itoa(int(port)))
		if login != "" {
			text = login + "@" + text
		}
		for _, text := range []string{text, " ssh://" + text + " "} {
			if l, a, p, err := parseJump(text); l != login || a != address || p != int(port) || err != nil {
				t.Errorf("%q is read as %q, %q, %d, %v", text, l, a, p, err)
			}
		}
	})
}

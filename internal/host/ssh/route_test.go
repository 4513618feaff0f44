package ssh

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRoute(t *testing.T) {
	for _, c := range []struct {
		name, file string
		config     Config
		want       string
	}{
		{"defaults", "", Config{}, "me@db:22"},
		{"first value wins", "Host d? !x\n HostName=%h.test # why\n Port 2\nHost *\n Port 3\n User \"ops\"", Config{}, "ops@db.test:2"},
		{"the block wins", "User x\nPort 2", Config{User: "ops", Port: 3}, "ops@db:3"},
		{"negation", "Host * !db\n Port 2", Config{}, "me@db:22"},
		{"include", "Include ext*\nUser ops", Config{}, "ops@db:7"},
		{"include for another host", "Host x\n Include extra", Config{}, "me@db:22"},
		{"jumps", "", Config{Jump: "a@one:2,[::1]:3"}, "a@one:2 me@::1:3 me@db:22"},
		{"jump alias", "Host db\n ProxyJump b\nHost b\n HostName gate", Config{}, "me@gate:22 me@db:22"},
		{"jump circle", "ProxyJump b", Config{}, "circle"},
		{"bad jump", "", Config{Jump: "a:b"}, "write [user@]host[:port]"},
		{"match host", "HostName real\nMatch host real\n Port 2", Config{}, "me@real:2"},
		{"match for another host", "Match host x exec true\n Port 2", Config{}, "me@db:22"},
		{"harmless match", "Match exec true\n ForwardAgent yes", Config{}, "me@db:22"},
		{"match that matters", "Match exec true\n Port 2", Config{}, "config:2: port is set in a Match block"},
		{"proxy command", "ProxyCommand nc %h %p", Config{}, "ProxyCommand"},
		{"proxy command overridden", "ProxyCommand nc %h %p", Config{Jump: "none"}, "me@db:22"},
	} {
		t.Run(c.name, func(t *testing.T) {
			home := t.TempDir()
			must(t, os.Mkdir(filepath.Join(home, ".ssh"), 0o700))
			must(t, os.WriteFile(filepath.Join(home, ".ssh/config"), []byte(c.file), 0o600))
			must(t, os.WriteFile(filepath.Join(home, ".ssh/extra"), []byte("Port 7\nHost other\n"), 0o600))
			c.config.Address, c.config.Getenv = "db", variables(map[string]string{"HOME": home, "USER": "me"})
			h, err := New(c.config)
			if err != nil {
				wantError(t, err, c.want)
				return
			}
			var hops []string
			for _, p := range h.route {
				hops = append(hops, p.user+"@"+p.hostName+":"+p.port)
			}
			if got := strings.Join(hops, " "); got != c.want {
				t.Errorf("route = %s, want %s", got, c.want)
			}
		})
	}
}

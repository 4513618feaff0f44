package flags

import (
	"strings"
	"testing"
	"time"
)

func TestDrainTime(t *testing.T) {
	for args, want := range map[string]time.Duration{
		"": 7 * time.Second,
		"--election-timeout=5000 --listen-client-urls=http://127.0.0.1:2379,http://10.0.0.1:2379": 30 * time.Second,
		"--listen-client-http-urls=http://127.0.0.1:2382":                                         14 * time.Second,
	} {
		s, _, _ := ParseCommand(strings.Fields(args), nil)
		if got := s.DrainTime(); got != want {
			t.Errorf("%q: got %s, want %s", args, got, want)
		}
	}
}

func TestClientURL(t *testing.T) {
	for args, want := range map[string]string{
		"": "http://localhost:2379",
		"--listen-client-urls=http://127.0.0.1:1":                                  "http://127.0.0.1:1",
		"--listen-client-urls=http://0.0.0.0:1 --advertise-client-urls=http://a:1": "http://a:1",
	} {
		if s, _, _ := ParseCommand(strings.Fields(args), nil); s.ClientURL() != want {
			t.Errorf("%q: got %s, want %s", args, s.ClientURL(), want)
		}
	}
}

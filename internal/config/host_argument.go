package config

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/etcdform/etcdform/internal/spec"
)

var (
	hostName   = regexp.MustCompile(`^\w[\w-]*(\.[\w-]+)*\.?$`)
	onlyDigits = regexp.MustCompile(`^[\d.]+$`)
)

// ParseHost reads [USER@]HOST[:PORT] from a command line. An IPv6 address needs brackets only before a port.
func ParseHost(text string) (*spec.Host, error) {
	m := &spec.Host{}
	m.Address = strings.TrimPrefix(text, "ssh://")
	if at := strings.LastIndex(m.Address, "@"); at >= 0 {
		m.User, m.Address = m.Address[:at], m.Address[at+1:]
		if !validUser(m.User) {
			// What follows a colon may be a password.
			return nil, fmt.Errorf("what comes before @%s is not the name of a user", strings.Trim(strconv.Quote(m.Address), `"`))
		}
	}
	given := m.Address
	if address, port, err := net.SplitHostPort(given); err == nil && !strings.Contains(given, "/") {
		n, err := strconv.ParseUint(port, 10, 16)
		m.Address, m.Port = address, int(n)
		switch {
		case err != nil || n == 0:
			return nil, fmt.Errorf("%q has no port from 1 to 65535 after its colon", given)
		case n == 2379 || n == 2380:
			return nil, fmt.Errorf("%q has a port of etcd, where that of sshd belongs: leave the port out", given)
		}
	} else if strings.HasPrefix(given, "[") && strings.HasSuffix(given, "]") {
		m.Address = given[1 : len(given)-1]
	}
	switch ip, err := netip.ParseAddr(m.Address); {
	case err == nil && (ip.Zone() != "" || ip.IsUnspecified() || ip.IsMulticast()):
		return nil, fmt.Errorf("%q is not an address at which other hosts can reach a member", given)
	case err == nil:
		m.Address = ip.Unmap().String()
	case !hostName.MatchString(m.Address) || onlyDigits.MatchString(m.Address) || strings.HasSuffix(m.Address, ".hcl"):
		return nil, fmt.Errorf("%q is not a host's name or IP address. A host is given as [USER@]HOST[:PORT]", given)
	}
	m.Name = m.Address
	if m.Port != 0 {
		m.Name = given
	}
	return m, nil
}

func validUser(name string) bool {
	odd := func(c rune) bool { return c == ':' || !unicode.IsGraphic(c) }
	return name != "" && name[0] != '-' && utf8.ValidString(name) && !strings.ContainsFunc(name, odd)
}

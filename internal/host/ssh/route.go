package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	defaultConnectTimeout = 5 * time.Second
	// defaultProxyTimeout is longer because a ProxyCommand often has a login of its own to make.
	defaultProxyTimeout = 20 * time.Second
)

// hop is how to log in to one machine.
type hop struct {
	settings             *settings
	hostName, port, user string
	timeout              time.Duration
	// proxyCommand is ready for a shell. Only the first hop can have one.
	proxyCommand string
	algorithms   algorithms

	identityFiles, certificateFiles []string
	// namedIdentity is true when identityFiles are not just the default names.
	namedIdentity  bool
	identitiesOnly bool
	agentSocket    string

	// knownHostsFiles are the user's, and globalHostsFiles the system's.
	knownHostsFiles, globalHostsFiles []string
	// pinned is true if the host block names the user's file. Other sources can then revoke a key, and cannot add one.
	pinned bool
}

func (p hop) address() string { return net.JoinHostPort(p.hostName, p.port) }

func routeTo(c Config, depth int) ([]hop, error) {
	if depth > 8 {
		return nil, errors.New("the jump hosts lead in a circle: " +
			"give the first one `ProxyJump none` in a Host section at the top of ~/.ssh/config")
	}
	s, err := readSettings(c)
	if err != nil {
		return nil, err
	}
	last, err := newHop(c, s)
	if err != nil {
		return nil, err
	}
	jump := s.optional("proxyjump")
	if jump == "" {
		return []hop{last}, nil
	} else if c.Jump == "" {
		jump = s.expand(jump)
	}
	// The last jump host is reached through those before it.
	previous := c
	previous.Jump = ""
	if i := strings.LastIndex(jump, ","); i >= 0 {
		previous.Jump, jump = jump[:i], jump[i+1:]
	}
	if previous.User, previous.Address, previous.Port, err = parseJump(jump); err != nil {
		return nil, err
	}
	route, err := routeTo(previous, depth+1)
	return append(route, last), err
}

func parseJump(jump string) (login, address string, port int, err error) {
	address = strings.TrimPrefix(strings.TrimSpace(jump), "ssh://")
	if i := strings.LastIndex(address, "@"); i >= 0 {
		login, address = address[:i], address[i+1:]
	}
	if name, number, splitErr := net.SplitHostPort(address); splitErr == nil {
		address = name
		port, err = strconv.Atoi(number)
	}
	if err != nil || address == "" {
		return "", "", 0, fmt.Errorf("jump host %q: write [user@]host[:port]", jump)
	}
	return login, address, port, nil
}

func newHop(c Config, s *settings) (p hop, err error) {
	p = hop{
		settings: s, hostName: s.hostName(), port: s.port(), user: s.user(),
		timeout: defaultConnectTimeout, algorithms: s.algorithms(), identitiesOnly: s.isOn("identitiesonly"),
	}
	if n, err := strconv.ParseUint(p.port, 10, 16); err != nil || n == 0 {
		return p, fmt.Errorf("port %q is not between 1 and 65535", p.port)
	}
	if p.proxyCommand, err = s.shellCommand(s.optional("proxycommand")); err != nil {
		return p, err
	} else if p.proxyCommand != "" {
		p.timeout = defaultProxyTimeout
	}
	if text := s.optional("connecttimeout"); text != "" {
		timeout, err := time.ParseDuration(text)
		if err != nil {
			timeout, err = time.ParseDuration(text + "s")
		}
		if err != nil {
			return p, fmt.Errorf("ConnectTimeout %q in the SSH configuration is not a number of seconds", text)
		}
		p.timeout = cmp.Or(timeout, p.timeout)
	}
	if strings.EqualFold(s.get("pubkeyauthentication"), "no") {
		s.cannotFollow("PubkeyAuthentication is off, and etcdform logs in with keys only")
	}
	p.findIdentities(c.IdentityFile)
	p.findKnownHosts(c)
	return p, nil
}

func (p *hop) findIdentities(first string) {
	s := p.settings
	p.identityFiles, p.certificateFiles = s.paths(s.values["identityfile"]...), s.paths(s.values["certificatefile"]...)
	if first != "" {
		p.identityFiles = slices.Insert(p.identityFiles, 0, underHome(s.home, first))
	}
	// A key that the system's file names for everyone does not take the place of the user's own.
	p.namedIdentity = first != "" || (s.ownIdentity && len(p.identityFiles) > 0)
	if !p.namedIdentity {
		p.identityFiles = append(p.identityFiles, s.ownFiles("id_ed25519", "id_ecdsa", "id_rsa", "id_ed25519_sk", "id_ecdsa_sk")...)
	}
	if agent := s.get("identityagent"); agent == "" || agent == "SSH_AUTH_SOCK" {
		p.agentSocket = s.getenv.Get("SSH_AUTH_SOCK")
	} else {
		p.agentSocket = cmp.Or(s.paths(agent)...)
	}
}

func (p *hop) findKnownHosts(c Config) {
	s := p.settings
	switch {
	case c.KnownHostsFile != "":
		p.knownHostsFiles = []string{underHome(s.home, c.KnownHostsFile)}
	case s.get("userknownhostsfile") != "":
		p.knownHostsFiles = s.paths(s.values["userknownhostsfile"]...)
	default:
		p.knownHostsFiles = s.ownFiles("known_hosts", "known_hosts2")
	}
	p.globalHostsFiles = []string{filepath.Join(c.systemDir, "ssh_known_hosts"), filepath.Join(c.systemDir, "ssh_known_hosts2")}
	if files := s.values["globalknownhostsfile"]; len(files) > 0 {
		p.globalHostsFiles = s.paths(files...)
	}
	p.pinned = c.KnownHostsFile != ""
}

// ownFiles returns paths in ~/.ssh. Without a home, they would resolve in the working directory.
func (s *settings) ownFiles(names ...string) (paths []string) {
	for _, name := range names {
		if s.home != "" {
			paths = append(paths, filepath.Join(s.home, ".ssh", name))
		}
	}
	return paths
}

func localUser(c Config) string {
	if name := cmp.Or(c.Getenv.Get("USER"), c.Getenv.Get("LOGNAME")); name != "" {
		return name
	}
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return ""
}

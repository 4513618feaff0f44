package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const defaultConnectTimeout = 5 * time.Second

// hop is how to log in to one machine.
type hop struct {
	hostName, port, user string
	timeout              time.Duration

	identityFiles, certificateFiles []string
	// namedIdentity is true when identityFiles are not just the default names.
	namedIdentity  bool
	identitiesOnly bool
	agentSocket    string

	knownHostsFiles []string
	// knownAs is the host and port to look up in them.
	knownAs string
}

func (p hop) address() string { return net.JoinHostPort(p.hostName, p.port) }

func routeTo(c Config, depth int) ([]hop, error) {
	if depth > 8 {
		return nil, errors.New("the jump hosts lead in a circle: " +
			"give the first one `ProxyJump none` in a Host section at the top of ~/.ssh/config")
	}
	u, err := readUserConfig(c)
	if err != nil {
		return nil, err
	}
	last, err := newHop(c, u)
	if err != nil {
		return nil, err
	}
	if command := u.get("proxycommand"); command != "" && command != "none" {
		if depth > 0 {
			// The host block has no say in how its first jump host is reached.
			return nil, fmt.Errorf("~/.ssh/config has a ProxyCommand for the jump host %s, which etcdform does not run: "+
				"give that host a ProxyJump (`none` connects directly) in a Host section at the top", c.Address)
		}
		return nil, fmt.Errorf(`~/.ssh/config has a ProxyCommand for %s, which etcdform does not run: `+
			`replace it with ProxyJump, or set jump in the host block ("none" connects directly)`, c.Address)
	}
	jump := u.get("proxyjump")
	if jump == "" || jump == "none" {
		return []hop{last}, nil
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

// readUserConfig starts from what c sets, which thereby wins.
func readUserConfig(c Config) (*userConfig, error) {
	u := &userConfig{home: c.Getenv.Get("HOME"), alias: strings.Trim(c.Address, "[]"), values: map[string][]string{
		"user": {c.User}, "proxyjump": {c.Jump}, "userknownhostsfile": {c.KnownHostsFile},
	}}
	if c.Port != 0 {
		u.values["port"] = []string{strconv.Itoa(c.Port)}
	}
	if u.alias == "" {
		return nil, errors.New("the address is empty")
	}
	if u.home == "" {
		return u, nil
	}
	return u, u.read(filepath.Join(u.home, ".ssh", "config"), yes, 0)
}

func newHop(c Config, u *userConfig) (hop, error) {
	operator := localUser(c)
	p := hop{
		hostName: u.hostName(), port: cmp.Or(u.get("port"), "22"), user: cmp.Or(u.get("user"), operator),
		timeout: defaultConnectTimeout, identitiesOnly: strings.EqualFold(u.get("identitiesonly"), "yes"),
	}
	if n, err := strconv.ParseUint(p.port, 10, 16); err != nil || n == 0 {
		return p, fmt.Errorf("port %q is not between 1 and 65535", p.port)
	}
	if text := u.get("connecttimeout"); text != "" && text != "none" {
		timeout, err := time.ParseDuration(text)
		if err != nil {
			timeout, err = time.ParseDuration(text + "s")
		}
		if err != nil {
			return p, fmt.Errorf("~/.ssh/config: ConnectTimeout %q is not a number of seconds", text)
		}
		p.timeout = cmp.Or(timeout, p.timeout)
	}
	p.knownAs = strings.ToLower(p.address())
	if alias := u.get("hostkeyalias"); alias != "" {
		p.knownAs = net.JoinHostPort(alias, "22")
	}

	tokens := strings.NewReplacer("%%", "%", "%d", u.home, "%h", p.hostName, "%n", u.alias, "%p", p.port, "%r", p.user, "%u", operator,
		"%i", strconv.Itoa(os.Getuid()), "%k", cmp.Or(u.get("hostkeyalias"), u.alias))
	expand := func(files ...string) (paths []string) {
		for _, file := range files {
			if file != "none" && file != "" {
				paths = append(paths, underHome(u.home, tokens.Replace(os.Expand(file, c.Getenv.Get))))
			}
		}
		return paths
	}
	// Without a home, the default names would resolve in the working directory.
	defaults := func(names ...string) (paths []string) {
		for _, name := range names {
			if u.home != "" {
				paths = append(paths, filepath.Join(u.home, ".ssh", name))
			}
		}
		return paths
	}

	p.identityFiles, p.certificateFiles = expand(u.values["identityfile"]...), expand(u.values["certificatefile"]...)
	if c.IdentityFile != "" {
		p.identityFiles = slices.Insert(p.identityFiles, 0, underHome(u.home, c.IdentityFile))
	}
	if p.namedIdentity = len(p.identityFiles) > 0; !p.namedIdentity {
		p.identityFiles = defaults("id_ed25519", "id_ecdsa", "id_rsa")
	}
	if agent := u.get("identityagent"); agent == "" || agent == "SSH_AUTH_SOCK" {
		p.agentSocket = c.Getenv.Get("SSH_AUTH_SOCK")
	} else {
		p.agentSocket = cmp.Or(expand(agent)...)
	}
	switch {
	case c.KnownHostsFile != "":
		p.knownHostsFiles = []string{underHome(u.home, c.KnownHostsFile)}
	case u.get("userknownhostsfile") != "":
		p.knownHostsFiles = append(expand(u.values["userknownhostsfile"]...), systemKnownHosts)
	default:
		p.knownHostsFiles = append(defaults("known_hosts", "known_hosts2"), systemKnownHosts)
	}
	return p, nil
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

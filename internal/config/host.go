package config

import (
	"net/netip"
	"strings"
	"unicode"

	"github.com/etcdform/etcdform/internal/spec"
)

func decodeHost(r *reader) {
	c := &spec.Host{
		Name:    r.block.Address,
		Address: strings.Trim(r.textOr("address", r.block.Name), "[]"),
		User:    r.text("user"),
		Port:    r.integer("port"),
		Jump:    strings.Join(r.commaList("jump"), ","),
	}
	if !validAddress(c.Address) {
		r.invalid("address",
			"address takes an IP address, a DNS name or a name from ~/.ssh/config; the login and the port have attributes of their own.")
	}
	if name := r.text("identity_file"); name != "" {
		c.IdentityFile = r.config.files.Resolve(r.block.Dir, name)
	}
	if name := r.text("known_hosts_file"); name != "" {
		c.KnownHostsFile = r.config.files.Resolve(r.block.Dir, name)
	}
	if r.has("sudo") {
		c.Sudo = new(r.boolean("sudo"))
	}
	c.SudoPassword = r.text("sudo_password")
	if strings.ContainsAny(c.SudoPassword, "\r\n") {
		r.invalid("sudo_password", "sudo_password must not contain a line break. For a password from a file, use chomp(file(...)).")
	}
	if c.SudoPassword != "" && (c.Sudo == nil && c.User == "root" || c.Sudo != nil && !*c.Sudo) {
		r.warnf("sudo_password", "sudo_password has no effect", "This host is used without sudo.")
	}
	var err error
	if c.HostName, err = r.config.lookUp(c); err != nil {
		r.errorf("", "Cannot use this host", "%v.", err)
		return
	}
	if len(c.Unfollowed) > 0 {
		r.warnf("", "An SSH setting is not followed", "In the SSH configuration for this host, %s.", strings.Join(c.Unfollowed, "; "))
	}
	r.config.Hosts[r.block.Address] = c
}

func validAddress(address string) bool {
	if _, err := netip.ParseAddr(address); err == nil {
		return true
	}
	return address != "" && address[0] != '-' && !strings.ContainsFunc(address, func(c rune) bool {
		return c > unicode.MaxASCII || (!unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("-._", c))
	})
}

// AddressOf is where other hosts reach a host.
func (c *Config) AddressOf(on string) string {
	if block := c.Hosts[on]; block != nil {
		return block.HostName
	}
	return "127.0.0.1"
}

// SameMachine reports whether two host blocks name one machine.
func (c *Config) SameMachine(a, b string) bool {
	x, y := c.Hosts[a], c.Hosts[b]
	return a == b || x != nil && y != nil && x.HostName == y.HostName && x.Port == y.Port && x.Jump == y.Jump
}

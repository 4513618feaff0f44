package config

import (
	"net/netip"
	"strings"
	"unicode"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/host/ssh"
	"github.com/etcdform/etcdform/providers/resolve"
	"github.com/etcdform/etcdform/resources"
)

var hostAttributes = []string{"address", "user", "port", "identity_file", "known_hosts_file", "jump", "sudo"}

func decodeHost(r *reader) {
	c := ssh.Config{
		Name:    r.block.Address,
		Address: strings.Trim(r.text("address", r.block.Name), "[]"),
		User:    r.text("user", ""),
		Port:    r.integer("port", 0, 1, 65535),
		Jump:    strings.Join(r.commaList("jump"), ","),
		Getenv:  r.config.options.Getenv,
	}
	if !validAddress(c.Address) {
		r.invalid("address", "address takes an IP address, a DNS name or a name from ~/.ssh/config; the login and the port have attributes of their own.")
	}
	if name := r.text("identity_file", ""); name != "" {
		c.IdentityFile = r.config.files.Resolve(r.block.Dir, name)
	}
	if name := r.text("known_hosts_file", ""); name != "" {
		c.KnownHostsFile = r.config.files.Resolve(r.block.Dir, name)
	}
	if r.has("sudo") {
		c.Sudo = new(r.boolean("sudo", false))
	}
	// Without connecting, this reads ~/.ssh/config, which may know the real address.
	h, err := ssh.New(c)
	if err != nil {
		r.errorf("", "Cannot use this host", "%v.", err)
		return
	}
	defer h.Close()
	r.config.hosts[r.block.Address] = &remote{Config: c, hostName: h.HostName()}
}

// remote is a host block.
type remote struct {
	ssh.Config
	hostName string
}

func validAddress(address string) bool {
	if _, err := netip.ParseAddr(address); err == nil {
		return true
	}
	return address != "" && address[0] != '-' && !strings.ContainsFunc(address, func(c rune) bool {
		return c > unicode.MaxASCII || (!unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("-._", c))
	})
}

// openHosts makes a site for this machine and for each host block.
func (r *Run) openHosts() error {
	r.addSite("", &host.Local{Layout: host.Layout{Root: r.options.Root}, Getenv: r.config.options.Getenv})
	limits := ssh.NewLimits()
	for address, block := range r.config.hosts {
		c := block.Config
		c.Logger, c.Limits = r.options.Logger, limits
		h, err := ssh.New(c)
		if err != nil {
			return err
		}
		r.closers = append(r.closers, h.Close)
		r.addSite(address, h)
	}
	return nil
}

func (r *Run) addSite(on string, h host.Host) {
	r.sites[on] = &resources.Site{Machine: resolve.NewMachine(h, r.store, r.config.options.Getenv), Installations: r.config.declaredFor(on)}
}

// site returns the machine behind a host's address, or this one for "".
func (r *Run) site(on string) *resources.Site { return r.sites[on] }

// addressOf is where other hosts reach a host.
func (c *Config) addressOf(on string) string {
	if block := c.hosts[on]; block != nil {
		return block.hostName
	}
	return "127.0.0.1"
}

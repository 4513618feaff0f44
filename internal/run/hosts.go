package run

import (
	"slices"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/host/ssh"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers/resolve"
)

// Load reads and checks the files.
func Load(o config.Options) (*config.Config, error) {
	cache := new(ssh.Cache)
	return config.Load(o, func(h *spec.Host) (string, error) { return lookUpHost(h, o, cache) })
}

func lookUpHost(h *spec.Host, o config.Options, cache *ssh.Cache) (hostName string, err error) {
	remote, err := ssh.New(sshConfig(h, o, cache))
	if err != nil {
		return "", err
	}
	defer remote.Close()
	h.Unfollowed = remote.Unfollowed()
	return remote.HostName(), nil
}

func sshConfig(h *spec.Host, o config.Options, cache *ssh.Cache) ssh.Config {
	return ssh.Config{
		Name: h.Name, Address: h.Address, User: h.User, Port: h.Port, Jump: h.Jump, Sudo: h.Sudo, SudoPassword: h.SudoPassword,
		IdentityFile: h.IdentityFile, KnownHostsFile: h.KnownHostsFile, Getenv: o.Getenv, Cache: cache,
	}
}

// openHosts makes a site for this machine and for each host block. None connects before its first use.
func (r *run) openHosts() error {
	store, limits, getenv := release.NewStore(r.options.CacheDir, r.options.Builtin), ssh.NewLimits(), r.files.Options.Getenv
	r.hosts = site.Hosts{}
	add := func(address string, h host.Host) {
		r.hosts[address] = &site.Site{Machine: resolve.NewMachine(h, store, getenv), Installations: r.files.InstallationsOn(address)}
	}
	var closers []func()
	r.onClose(func() {
		for _, s := range r.hosts {
			s.Close()
		}
		parallel.Each(closers, func(_ int, f func()) { f() })
	})
	add("", &host.Local{Layout: host.Layout{Root: r.options.Root}, Getenv: getenv})
	// The SSH configuration is read again for each run, since a Match command may fetch a key that is soon out of date.
	cache := new(ssh.Cache)
	for address, h := range r.files.Hosts {
		c := sshConfig(h, r.files.Options, cache)
		c.Logger, c.Limits, c.Refused = r.options.Logger, limits, r.options.Refused[address]
		remote, err := ssh.New(c)
		if err != nil {
			return err
		}
		closers = append(closers, remote.Close)
		add(address, remote)
	}
	for _, i := range r.files.Installations {
		if s := r.hosts[i.Host]; r.covers(i.Block) {
			s.Covered = append(s.Covered, i.Address)
		}
	}
	kept, deleted := r.members()
	for _, m := range slices.Concat(kept, deleted) {
		r.hosts[m.Host].Leave(m.Name)
	}
	for _, m := range deleted {
		r.hosts[m.Host].Deleted = append(r.hosts[m.Host].Deleted, m.Name)
	}
	return nil
}

// members returns those that the run works on, by whether an apply keeps or deletes them.
func (r *run) members() (kept, deleted []*spec.Member) {
	for _, s := range r.files.Services {
		if r.covers(s.Block) && s.Action == spec.ActionDelete {
			deleted = append(deleted, &s.Spec)
		} else if r.covers(s.Block) {
			kept = append(kept, &s.Spec)
		}
	}
	for _, c := range r.files.Clusters {
		for _, m := range c.Spec.Members {
			if r.covers(c.Block) {
				kept = append(kept, &m.Spec)
			}
		}
	}
	for _, orphan := range r.orphans.Servers {
		for _, m := range orphan.Members {
			if r.options.Prune {
				deleted = append(deleted, m.Spec)
			}
		}
	}
	return kept, deleted
}

package config

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/etcdform/etcdform/internal/change"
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

// lockHosts takes the lock of each host that the run has members on. One that
// does not answer now is locked if it answers later, before it is observed.
func (r *Run) lockHosts(ctx context.Context, operation string, deadline time.Time) (context.Context, error) {
	ctx, lose := context.WithCancelCause(ctx)
	machine, _ := os.Hostname()
	facts, _ := r.site("").Facts(ctx)
	holder := fmt.Sprintf("%s by %s on %s (pid %d) since %s [%s]", operation, facts.User, machine, os.Getpid(), time.Now().Format(time.RFC3339), strings.ToLower(rand.Text()[:6]))
	for on, site := range r.sites {
		// The others are claimed in the middle of a step, which shows its own progress.
		var waiting func(error)
		if r.managed[on] {
			waiting = r.options.Waiting
		}
		lock := &hostLock{host: site.Host, holder: holder, deadline: deadline, waiting: waiting, lose: lose, released: make(chan struct{})}
		site.Claim, r.unlockers = lock.claim, append(r.unlockers, lock.release)
	}
	r.unlockers = append(r.unlockers, func() { lose(nil) })

	managed := slices.Sorted(maps.Keys(r.managed))
	slices.SortStableFunc(managed, func(a, b string) int { return strings.Compare(r.config.addressOf(a), r.config.addressOf(b)) })
	var connected sync.WaitGroup
	reachable := make([]bool, len(managed))
	for i, on := range managed {
		connected.Go(func() {
			facts, err := r.site(on).Facts(ctx)
			if reachable[i] = err == nil; reachable[i] && facts.Systemd && !facts.Local {
				r.site(on).Systemd().Connect(ctx)
			}
		})
	}
	connected.Wait()
	// Whoever gets the first host gets the others, so of two runs one proceeds.
	errs, first := make([]error, len(managed)), slices.Index(reachable, true)
	var locked sync.WaitGroup
	for i, on := range managed {
		if i == first {
			if err := r.site(on).Claim(ctx); change.ClassOf(err) == change.Refused {
				return nil, err
			}
		} else if reachable[i] {
			locked.Go(func() { errs[i] = r.site(on).Claim(ctx) })
		}
	}
	locked.Wait()
	if at := slices.IndexFunc(errs, func(err error) bool { return change.ClassOf(err) == change.Refused }); at >= 0 {
		return nil, errs[at]
	}
	return ctx, nil
}

// addressOf is where other hosts reach a host.
func (c *Config) addressOf(on string) string {
	if block := c.hosts[on]; block != nil {
		return block.hostName
	}
	return "127.0.0.1"
}

// hostLock is one host's lock for one run.
type hostLock struct {
	host     host.Host
	holder   string
	deadline time.Time
	waiting  func(error)
	lose     context.CancelCauseFunc
	released chan struct{}

	mu      sync.Mutex
	claimed bool
	held    *host.Lock
}

func (l *hostLock) claim(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claimed {
		return nil
	}
	var held *host.Lock
	err := awaitLock[*host.LockedError](ctx, l.deadline, l.waiting, func() (err error) {
		held, err = l.host.Lock(ctx, l.holder)
		// Two host blocks may name one machine.
		if locked, ok := errors.AsType[*host.LockedError](err); ok && locked.Holder == l.holder {
			l.claimed, err = true, nil
		}
		return err
	})
	if _, locked := errors.AsType[*host.LockedError](err); locked {
		return change.Refuse("%w", err)
	} else if err != nil || l.claimed {
		return err
	}
	l.claimed, l.held = true, held
	go func() {
		select {
		case <-held.Lost():
			l.lose(fmt.Errorf("the connection to %s was lost, and its lock with it, so the run stops: apply again", l.host.Name()))
		case <-l.released:
		}
	}()
	return nil
}

func (l *hostLock) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.released)
	if l.held != nil {
		l.held.Release()
	}
}

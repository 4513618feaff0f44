package prune

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/spec"
)

// A route is how to reach the server of a recorded connection now.
type route struct {
	via config.Connection
	// gone says that the server is being removed as well.
	gone bool
	err  error
}

func recordedConnection(on string, k *record.Key) config.Connection {
	return config.Connection{
		Cluster: k.Cluster, Host: on, URLs: strings.Join(k.Endpoints, ","),
		CAFile: k.CAFile, CertFile: k.CertFile, KeyFile: k.KeyFile, Username: k.Username,
	}
}

// route takes the addresses of the servers that the connection once reached.
func (p *pruner) route(via config.Connection, servers []string) route {
	found, known := p.routes[via]
	if known {
		return found
	}
	s := p.files.ServerOf(via)
	stays := func(s *config.Service) bool { return s.Action != spec.ActionDelete }
	switch {
	case s.Cluster == nil && s.Services == nil && len(servers) > 0:
		found.gone = !slices.ContainsFunc(servers, func(address string) bool { return p.declared[address] != nil })
	case s.Services != nil && !slices.ContainsFunc(s.Services, stays):
		found.gone = true
	case s.Services != nil && !slices.ContainsFunc(s.Services, (*config.Service).Runs):
		found.err = errors.New("the files do not run its server: start that, then prune")
	}
	if via.Cluster != "" && s.Cluster == nil {
		found.gone = true
	}
	if found.err == nil {
		found.err = p.checkHost(via.Host)
	}
	if found.err == nil {
		found.via, found.err = p.logIn(via, s)
	}
	p.routes[via] = found
	return found
}

// logIn finds the password that the record does not hold.
func (p *pruner) logIn(via config.Connection, s config.Server) (config.Connection, error) {
	g := p.files.AuthGroupOf(via)
	managesAuth := g != nil && g.Auth != nil && len(g.Logins()) > 0
	hasCertificate := via.Cluster != "" && s.Cluster != nil && s.Cluster.Spec.TLS.Enabled
	if managesAuth || hasCertificate {
		// The connection logs in as root.
		return via.Anonymous(), nil
	}
	logins := p.loginsAt(p.locate(via))
	if g != nil && g.Users[via.Username] != nil && g.Users[via.Username].User.Password != "" {
		logins = append(logins, login{username: via.Username, password: g.Users[via.Username].User.Password})
	}
	at := slices.IndexFunc(logins, func(l login) bool { return l.username == via.Username })
	if at < 0 {
		at = slices.IndexFunc(logins, func(l login) bool { return l.username == spec.Root })
	}
	switch {
	case via.Username == "" && via.CertFile != "":
	case len(logins) > 0:
		via.Username, via.Password = logins[max(at, 0)].username, logins[max(at, 0)].password
	case via.Username != "":
		return via, fmt.Errorf(
			`it was applied as user %s, the record holds no password, and no block logs in to that server any more: `+
				`keep one that does, or put this block back with action = "delete"`, via.Username)
	}
	return via, nil
}

type login struct {
	by                 *config.Block
	username, password string
}

// loginsAt returns the logins that the files use at a destination.
func (p *pruner) loginsAt(at *config.Destination) (logins []login) {
	add := func(by *config.Block, via config.Connection) {
		if via.Username != "" && *p.locate(via) == *at {
			logins = append(logins, login{by, via.Username, via.Password})
		}
	}
	for _, b := range p.files.AuthBlocks {
		add(b.Block, b.Connection)
	}
	for _, k := range p.files.Keys {
		add(k.Block, k.Connection)
	}
	for _, block := range p.files.Prefixes {
		add(block.Block, block.Connection)
	}
	if block := p.files.Cluster(at.Cluster); block != nil {
		own := block.Spec.Members[0].Spec.Login
		add(block.Block, config.Connection{Cluster: at.Cluster, Username: own.Username, Password: own.Password})
	}
	for _, group := range config.GroupServices(p.files.Services) {
		for _, s := range group {
			if own := s.Spec.Login; group[0].Address == at.Service && own.Username != "" {
				logins = append(logins, login{s.Block, own.Username, own.Password})
			}
		}
	}
	return logins
}

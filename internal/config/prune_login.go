package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/resources"
)

// An approach is how to get to the server of a recorded connection today.
type approach struct {
	via connection
	// gone says that the server is being removed as well.
	gone bool
	err  error
}

func recalledConnection(on string, k *record.Key) connection {
	return connection{
		cluster: k.Cluster, on: on, urls: strings.Join(k.Endpoints, ","),
		caFile: k.CAFile, certFile: k.CertFile, keyFile: k.KeyFile, username: k.Username,
	}
}

// approach takes the addresses of the servers that the connection once reached.
func (p *pruner) approach(via connection, servers []string) approach {
	way, known := p.approaches[via]
	if known {
		return way
	}
	s := p.config.serverOf(via)
	stays := func(s *service) bool { return s.action != resources.ActionDelete }
	switch {
	case s.cluster == nil && s.services == nil && len(servers) > 0:
		way.gone = !slices.ContainsFunc(servers, func(address string) bool { return p.run.declared[address] != nil })
	case s.services != nil && !slices.ContainsFunc(s.services, stays):
		way.gone = true
	case s.services != nil && !slices.ContainsFunc(s.services, (*service).runs):
		way.err = errors.New("the files do not run its server: start that, then prune")
	}
	if way.gone = way.gone || via.cluster != "" && s.cluster == nil; way.err == nil {
		way.err = p.checkHost(via.on)
	}
	if way.err == nil {
		way.via, way.err = p.logIn(via, s)
	}
	p.approaches[via] = way
	return way
}

// logIn finds the password that the record does not hold.
func (p *pruner) logIn(via connection, s server) (connection, error) {
	g := p.config.authGroupOf(via)
	if g != nil && g.auth != nil && len(g.logins()) > 0 || via.cluster != "" && s.cluster != nil && s.cluster.tls.Enabled {
		// The route logs in as root.
		return via.anonymous(), nil
	}
	logins := p.loginsAt(p.locate(via))
	if g != nil && g.users[via.username] != nil && g.users[via.username].user.Password != "" {
		logins = append(logins, login{username: via.username, password: g.users[via.username].user.Password})
	}
	at := slices.IndexFunc(logins, func(l login) bool { return l.username == via.username })
	if at < 0 {
		at = slices.IndexFunc(logins, func(l login) bool { return l.username == resources.Root })
	}
	switch {
	case via.username == "" && via.certFile != "":
	case len(logins) > 0:
		via.username, via.password = logins[max(at, 0)].username, logins[max(at, 0)].password
	case via.username != "":
		return via, fmt.Errorf(`it was applied as user %s, the record holds no password, and no block logs in to that server any more: keep one that does, or put this block back with action = "delete"`, via.username)
	}
	return via, nil
}

type login struct {
	by                 *resource
	username, password string
}

// loginsAt returns those with which the files get in at a destination.
func (p *pruner) loginsAt(at *destination) (logins []login) {
	add := func(by *resource, via connection) {
		if via.username != "" && *p.locate(via) == *at {
			logins = append(logins, login{by, via.username, via.password})
		}
	}
	for _, b := range p.config.authBlocks {
		add(b.resource, b.connection)
	}
	for _, k := range p.config.keys {
		add(k.resource, k.connection)
	}
	for _, block := range p.config.prefixes {
		add(block.resource, block.connection)
	}
	if block := p.config.cluster(at.cluster); block != nil {
		own := block.members[0].Spec.Login
		add(block.resource, connection{cluster: at.cluster, username: own.Username, password: own.Password})
	}
	for _, group := range groupServices(p.config.services) {
		for _, s := range group {
			if own := s.spec.Login; group[0].Address == at.service && own.Username != "" {
				logins = append(logins, login{s.resource, own.Username, own.Password})
			}
		}
	}
	return logins
}

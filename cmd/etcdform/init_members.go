package main

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/config"
)

// A firstMember is a member in the file that init writes: on a host, or on ports of this machine.
type firstMember struct {
	Name                          string
	Address, User                 string
	SSHPort, ClientPort, PeerPort int
}

// plainName is good for a member, and in a reference such as host.NAME.
var plainName = regexp.MustCompile(`^[A-Za-z][\w-]{0,62}$`)

func firstMembers(hosts []string) (members []firstMember, err error) {
	if len(hosts) == 0 {
		return localMembers()
	}
	for _, text := range hosts {
		h, err := config.ParseHost(text)
		if err != nil {
			return nil, err
		}
		m := firstMember{Address: h.Address, User: h.User, SSHPort: h.Port}
		if slices.ContainsFunc(members, func(other firstMember) bool { return strings.EqualFold(other.Address, m.Address) }) {
			return nil, fmt.Errorf("%s is given twice, and each member needs a host with an address of its own", m.Address)
		}
		members = append(members, m)
	}
	nameMembers(members)
	return members, nil
}

// nameMembers uses the hosts' short names if all are usable and differ, and numbers otherwise.
func nameMembers(members []firstMember) {
	usable := map[string]bool{}
	for i, m := range members {
		members[i].Name, _, _ = strings.Cut(m.Address, ".")
		if plainName.MatchString(members[i].Name) {
			usable[members[i].Name] = true
		}
	}
	if len(usable) < len(members) {
		for i := range members {
			members[i].Name = fmt.Sprint("etcd", i+1)
		}
	}
}

// localMembers keeps away from 2379 and 2380, which an etcd of this machine may have, and from any port in use.
func localMembers() (members []firstMember, err error) {
	const count, firstPort, lastPort = 3, 23810, 24810
	for port := firstPort; port < lastPort; port += 2 {
		if !portIsFree(port) || !portIsFree(port+1) {
			continue
		}
		members = append(members, firstMember{ClientPort: port, PeerPort: port + 1})
		if len(members) == count {
			nameMembers(members)
			return members, nil
		}
	}
	return nil, errors.New("no port of 127.0.0.1 from 23810 to 24809 is free for the members")
}

func portIsFree(port int) bool {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	return err == nil && listener.Close() == nil
}

package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
)

// verdict is whether a block applies.
type verdict int

const (
	no verdict = iota
	unknown
	yes
)

func verdictOf(b bool) verdict {
	if b {
		return yes
	}
	return no
}

// match evaluates the conditions of a Match line.
func (s *settings) match(args []string) (verdict, error) {
	result := yes
	for len(args) > 0 {
		criterion, negated := strings.CutPrefix(args[0], "!")
		criterion, value, joined := strings.Cut(criterion, "=")
		criterion, args = strings.ToLower(criterion), args[1:]
		if !joined && len(args) > 0 && !slices.Contains([]string{"all", "canonical", "final"}, criterion) {
			value, args = args[0], args[1:]
		}
		s.needsFinal = s.needsFinal || criterion == "final"
		// A command runs only if the conditions before it hold.
		if result == no {
			continue
		}
		one, err := s.holds(criterion, value)
		if err != nil {
			return no, err
		}
		if negated && one != unknown {
			one = verdictOf(one == no)
		}
		result = min(result, one)
	}
	return result, nil
}

func (s *settings) holds(criterion, value string) (verdict, error) {
	switch criterion {
	case "all":
		return yes, nil
	case "canonical", "final":
		return verdictOf(s.finalName != ""), nil
	case "host":
		// Unlike Host, Match ignores the case of a name.
		return verdictOf(matchesList(strings.ToLower(value), strings.ToLower(s.hostName()))), nil
	case "originalhost":
		return verdictOf(matchesList(strings.ToLower(value), strings.ToLower(s.alias))), nil
	case "user":
		return verdictOf(matchesList(value, s.user())), nil
	case "localuser":
		return verdictOf(matchesList(value, s.localUser)), nil
	case "tagged":
		return verdictOf(matchesList(value, s.get("tag"))), nil
	case "sessiontype":
		return verdictOf(matchesList(value, "exec")), nil
	case "command":
		return verdictOf(matchesList(value, "/bin/sh")), nil
	case "localnetwork":
		return onNetwork(value)
	case "version":
		if version, err := s.cache.version.get("", s.sshVersion); err == nil {
			return verdictOf(matchesList(value, version)), nil
		}
	case "exec":
		command, err := s.shellCommand(value)
		if err != nil {
			return no, err
		}
		succeeds, err := s.cache.commands.get(command, func() (bool, error) { return s.succeeds(command) })
		return verdictOf(succeeds), err
	}
	return unknown, nil
}

func (s *settings) succeeds(command string) (bool, error) {
	ctx, cancel := context.WithTimeout(context.Background(), loginTimeout)
	defer cancel()
	err := localCommand(ctx, s.getenv, inShell(s.getenv, command)...).Run()
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		return true, nil
	case ctx.Err() != nil:
		return false, fmt.Errorf("the command of Match exec did not end within %s", loginTimeout)
	case exited && exit.Exited():
		return false, nil
	}
	return false, fmt.Errorf("the command of Match exec failed: %w", err)
}

// sshVersion returns a word such as OpenSSH_10.0p2.
func (s *settings) sshVersion() (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), loginTimeout)
	defer cancel()
	out, err := localCommand(ctx, s.getenv, "ssh", "-V").CombinedOutput()
	version, _, _ := strings.Cut(string(out), " ")
	return strings.TrimSuffix(version, ","), err
}

// onNetwork is whether this machine has an address in one of the networks.
func onNetwork(networks string) (verdict, error) {
	own, err := net.InterfaceAddrs()
	if err != nil {
		return no, err
	}
	for text := range strings.SplitSeq(networks, ",") {
		network, networkErr := netip.ParsePrefix(text)
		single, singleErr := netip.ParseAddr(text)
		if networkErr != nil && singleErr != nil {
			return no, fmt.Errorf("%q in Match localnetwork is not an address or a network", text)
		}
		network = cmp.Or(network, netip.PrefixFrom(single, single.BitLen()))
		if slices.ContainsFunc(own, func(a net.Addr) bool { return network.Contains(interfaceAddress(a)) }) {
			return yes, nil
		}
	}
	return no, nil
}

func interfaceAddress(a net.Addr) netip.Addr {
	prefix, _ := netip.ParsePrefix(a.String()) // the zero address is in no network
	return prefix.Addr()
}

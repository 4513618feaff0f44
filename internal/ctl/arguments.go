package ctl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/etcd"
)

// hasFlag searches only the arguments that etcdctl reads flags from.
func hasFlag(args []string, name string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.ContainsFunc(args, func(arg string) bool { return arg == name || strings.HasPrefix(arg, name+"=") })
}

func checkArgs(args []string) error {
	for _, name := range []string{"--endpoints", "--discovery-srv", "--cacert", "--cert", "--key"} {
		if hasFlag(args, name) {
			return fmt.Errorf("ctl makes the connection itself: leave out %s", name)
		}
	}
	return nil
}

func needsOneMember(args []string) bool {
	at := slices.Index(args, "snapshot")
	return at >= 0 && slices.Contains(args[at:], "save")
}

// withoutDiscovery drops --cluster, with which etcdctl would connect to the members' own
// URLs, past the sockets. It is given every member already.
func withoutDiscovery(args []string) []string {
	if !hasFlag(args, "--cluster") {
		return args
	}
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--cluster" || arg == "--cluster=true" })
}

// environment carries the login too, since other users can read an argument list.
func environment(ambient, args, sockets []string, login etcd.Endpoint) []string {
	env := slices.DeleteFunc(slices.Clone(ambient), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasPrefix(name, "ETCDCTL_") || strings.HasSuffix(name, "_PROXY")
	})
	env = append(env, "ETCDCTL_ENDPOINTS="+strings.Join(sockets, ","))
	if login.Username != "" && !hasFlag(args, "--user") {
		env = append(env, "ETCDCTL_USER="+login.Username, "ETCDCTL_PASSWORD="+login.Password)
	}
	return env
}

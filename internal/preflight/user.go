package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/mounts"
	"github.com/etcdform/etcdform/internal/parallel"
)

// A user is who a process runs as. The zero user is the one that etcdform acts as.
type user struct {
	name     string
	uid, gid int
	groups   []int
	// become is the command that runs a program as the user.
	become []string
	// create is the shell command that creates the user, if it does not exist yet.
	create string
	// mounted is true in a container, which gets a file without the directories above the file.
	mounted bool
}

// unassignedID stands in for the IDs of a user who is yet to be created, and so owns nothing. Distributions reserve this ID.
const unassignedID = 65533

func (s Start) findUser(ctx context.Context) (u user, err error) {
	u = user{name: cmp.Or(s.Service.User, s.Facts.User), uid: s.Facts.UID, mounted: s.Manager.Isolation != nil}
	sandboxed := s.Manager.Sandbox != nil
	if s.Facts.UID != 0 || (u.name == s.Facts.User && !sandboxed) {
		return u, nil
	}
	account, err := converge.LookUp(ctx, s.Host, u.name)
	if err != nil {
		return u, err
	}
	if account.Exists() {
		ids, _ := account.IDs(ctx, s.Host)
		u.uid, u.gid = ids.UID, ids.GID
		if sandboxed {
			u.groups = account.Groups
		}
	} else {
		gid, exists, err := findGroup(ctx, s.Host, u.name)
		if err != nil {
			return u, err
		}
		u.uid, u.gid, u.create = unassignedID, gid, account.CreateCommand(exists)
	}
	for i, name := range append([]string{s.limits.Group}, s.limits.Groups...) {
		if name == "" || (name == u.name && !account.Exists()) {
			continue
		}
		gid, exists, err := findGroup(ctx, s.Host, name)
		switch {
		case err != nil:
			return u, err
		case !exists:
			return u, change.Refuse("the member's unit names the group %s, which %s does not have: create the group, or correct its name", name, s.Host.Name())
		case i == 0:
			u.gid = gid
		default:
			u.groups = append(u.groups, gid)
		}
	}
	u.groups = append(u.groups, u.gid)
	var groups []string
	for _, gid := range u.groups {
		groups = append(groups, strconv.Itoa(gid))
	}
	u.become = []string{"setpriv", fmt.Sprint("--reuid=", u.uid), fmt.Sprint("--regid=", u.gid), "--groups=" + strings.Join(groups, ",")}
	if u.uid == 0 && s.limits.ReadsAll {
		u.become = append(u.become, "--bounding-set=-dac_override")
	} else if u.uid == 0 && sandboxed {
		u.become = append(u.become, "--bounding-set=-dac_override,-dac_read_search")
	}
	return u, nil
}

// findGroup gives unassignedID for a group that does not exist, or that the host has no means to find.
func findGroup(ctx context.Context, h host.Host, name string) (gid int, exists bool, err error) {
	if gid, err := strconv.Atoi(name); err == nil {
		return gid, true, nil
	}
	out, err := h.Run(ctx, "getent", "group", name)
	if _, exited := errors.AsType[*host.ExitError](err); exited {
		return unassignedID, false, nil
	}
	if fields := strings.Split(string(out), ":"); err == nil && len(fields) > 2 {
		gid, err = strconv.Atoi(fields[2])
	}
	return gid, true, err
}

// A gate is one right to one file.
type gate struct {
	mounts.Entry
	right right
}

// tryGates takes pairs of a right and a path, and prints 0 for each that is granted.
const tryGates = `while [ $# -gt 0 ]; do
	case $1 in
	enter) cd -- "$2" ;;
	read) true <"$2" ;;
	write) test -w "$2" ;;
	execute) test -x "$2" ;;
	esac 2>/dev/null
	echo $?
	shift 2
done`

// try asks the kernel, which also knows of ACLs. It returns nil if the host cannot run a command as the user.
func (u user) try(ctx context.Context, h host.Host, gates []gate) (map[gate]bool, error) {
	size := max(len(gates), 1)
	if u.mounted {
		size = 1
	}
	answers, err := parallel.TryMap(slices.Collect(slices.Chunk(gates, size)), func(batch []gate) ([]string, error) {
		argv := slices.Concat(u.become, []string{"sh", "-c", tryGates, "sh"})
		for _, g := range batch {
			argv = append(argv, string(g.right), g.Path)
		}
		if u.mounted {
			// Root opens the file, as the engine does, and the user reaches it through the descriptor.
			argv[len(argv)-1] = "/proc/self/fd/0"
			argv = slices.Concat([]string{"sh", "-c", `exec <"$1"; shift; exec "$@"`, "sh", batch[0].Path}, argv)
		}
		out, err := h.Run(ctx, argv...)
		return strings.Fields(string(out)), err
	})
	codes := slices.Concat(answers...)
	if _, exited := errors.AsType[*host.ExitError](err); exited || (err == nil && len(codes) != len(gates)) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	allowed := map[gate]bool{}
	for i, g := range gates {
		allowed[g] = codes[i] == "0"
	}
	return allowed, nil
}

// class is the part of a file's mode that applies to the user, as chmod spells it, and the place of its bits.
func (u user) class(info host.Info) (letter string, shift int) {
	switch {
	case info.UID == u.uid:
		return "u", 6
	case slices.Contains(u.groups, info.GID):
		return "g", 3
	}
	return "o", 0
}

// modeAllows judges by the mode alone.
func (u user) modeAllows(g gate) bool {
	_, shift := u.class(g.Info)
	_, bit := g.right.permission()
	return int(g.Info.Mode.Perm())>>shift&bit != 0
}

func (r right) permission() (letter string, bit int) {
	switch r {
	case read:
		return "r", 4
	case write:
		return "w", 2
	}
	return "x", 1
}

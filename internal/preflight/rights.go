package preflight

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/mounts"
	"github.com/etcdform/etcdform/internal/sh"
)

// gates are the rights that a route takes, in order. What does not exist yet, etcdform creates for the user.
func (r route) gates(mounted bool) (gates []gate) {
	entered := r.trail.Entered
	if mounted {
		// Of the directories, a container sees only the one that holds a log.
		entered = slices.DeleteFunc(slices.Clone(entered), func(e mounts.Entry) bool { return r.use != asLog || e.Path != r.directory() })
	}
	for _, dir := range entered {
		gates = append(gates, gate{dir, enter})
	}
	if r.trail.Exists && r.use != asData {
		gates = append(gates, gate{r.trail.Entry, r.right})
	}
	return gates
}

// rotation is the right to rename a log, if its directory exists.
func (r route) rotation() (gate, bool) {
	dir := r.trail.Entered[len(r.trail.Entered)-1]
	return gate{dir, write}, dir.Path == r.directory()
}

func (s Start) checkRights(ctx context.Context, u user, routes []route, found *findings) error {
	if u.uid == 0 && u.become == nil {
		return nil
	}
	managed, err := resolve(ctx, s.Host, s.managed())
	if err != nil {
		return err
	}
	// The directories above the data are on the way to the data directory too.
	routes = slices.DeleteFunc(slices.Clone(routes), func(r route) bool { return r.use == asDataFile && s.changesOwner(r.path) })
	var gates []gate
	for _, r := range routes {
		own := r.gates(u.mounted)
		if r.use == asLog {
			rename, _ := r.rotation()
			own = append(own, rename)
		}
		gates = append(gates, slices.DeleteFunc(own, func(g gate) bool { return slices.Contains(gates, g) })...)
	}
	allowed, err := u.try(ctx, s.Host, gates)
	if err != nil {
		return err
	}
	denied, report := func(g gate) bool { return !allowed[g] }, found.suspect
	if allowed == nil {
		// An ACL may grant what the mode does not.
		denied, report = func(g gate) bool { return !u.modeAllows(g) }, found.warn
	}
	for _, r := range routes {
		own := r.gates(u.mounted)
		if at := slices.IndexFunc(own, denied); at >= 0 {
			if g := own[at]; !slices.Contains(managed, g.Path) && found.isNew(g.Path) {
				s.reportDenial(u, r, g, report, found)
			}
		} else if r.use == asLog && s.Service.RotatesLog() {
			rename, exists := r.rotation()
			mayNotRename := exists && denied(rename) && !slices.Contains(managed, rename.Path)
			ownedByOther := r.trail.Exists && r.trail.Info.UID != u.uid
			if mayNotRename || ownedByOther {
				found.warn("etcd cannot rotate %s, and will stop logging when that is due, because the user %s must own the file and "+
					"write its directory: name a file in a new directory, which etcdform creates for the user", r, u.name)
			}
		}
	}
	return nil
}

func (s Start) reportDenial(u user, r route, g gate, report func(string, ...any), found *findings) {
	command := u.grant(g, r.use)
	if tree := s.dataTree(r); tree != "" && g.Info.UID != u.uid {
		command = fmt.Sprintf("chown -R -H %s: %s", sh.QuoteIfNeeded(u.name), sh.QuoteIfNeeded(tree))
		if !found.isNew(command) {
			return
		}
	}
	report("%s. To allow it, run this as root on %s, and then apply again:\n  %s", describeDenial(u, r, g), s.Host.Name(), command)
}

// dataTree is the directory of etcd's own files that a route leads into, or "".
func (s Start) dataTree(r route) string {
	for _, tree := range []string{path.Join(s.Service.DataDir, "member"), s.Service.WAL()} {
		if r.use == asDataFile && host.Within(r.path, tree) {
			return tree
		}
	}
	return ""
}

func describeDenial(u user, r route, g gate) string {
	who := "the user " + u.name
	if u.uid == 0 {
		who += ", which has no special rights in the member's sandbox,"
	}
	what := r.String()
	if g.Path != r.path {
		what = fmt.Sprintf("%s, on the way to %s", g.Path, r)
	}
	why := fmt.Sprintf("%s has owner %d, group %d and mode %04o", g.Path, g.Info.UID, g.Info.GID, g.Info.Mode.Perm())
	if u.modeAllows(g) {
		why += ", and an ACL that denies it"
	}
	return fmt.Sprintf("%s cannot %s %s: %s", who, g.right, what, why)
}

// grant returns a shell command that gives the user a right, takes none from anyone else, and shows no file's content to other users.
func (u user) grant(g gate, purpose use) string {
	file, name := sh.QuoteIfNeeded(g.Path), sh.QuoteIfNeeded(u.name)
	class, _ := u.class(g.Info)
	letter, _ := g.right.permission()
	if g.right == write && purpose != asLog {
		letter = "rwX"
	}
	var command string
	switch {
	case !u.modeAllows(g) && (class == "u" || letter == "x"):
		return fmt.Sprintf("chmod %s+%s %s", class, letter, file)
	case !u.modeAllows(g) && g.Info.UID == 0 && purpose != asParent:
		command = fmt.Sprintf("chown %s %s && chmod u+%s %[2]s", name, file, letter)
	case !u.modeAllows(g) && g.Info.Mode.Perm()&0o070 == 0:
		command = fmt.Sprintf(`chgrp "$(id -g %s)" %s && chmod g+%s %[2]s`, name, file, letter)
	default:
		command = fmt.Sprintf("setfacl -m u:%s:%s %s", name, letter, file)
	}
	if u.create != "" {
		// Another command of the same plan may have created the user.
		command = fmt.Sprintf("{ id %s || %s; } && %s", name, u.create, command)
	}
	return command
}

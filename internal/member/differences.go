package member

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/foreign"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/secret"
	"github.com/etcdform/etcdform/providers"
)

// Differences says what a takeover changes in the member's behaviour. define are the changes that define the member as
// s. Where it can, the text leaves out the member's name, so that a cluster can say it once for all.
func (m *Instance) Differences(s providers.Service, define []change.Change) (notes change.Notes) {
	e := m.Former.Found
	if e == nil {
		return nil
	}
	remark := func(format string, args ...any) { notes.Addf(change.Remark, format, args...) }
	remark("%s", m.describeOwners(s))
	if user := cmp.Or(s.User, m.Facts.User); user != e.User {
		remark("etcd runs as %s, no longer as %s", user, e.User)
	}
	for _, c := range define {
		if c.Kind == change.SetAccess && !host.Within(c.Subject, m.Facts.Layout.Members()) {
			remark("ownership: %s", c.Summary)
		}
	}
	if changed := m.changedSettings(s); len(changed) > 0 {
		remark("settings: %s", strings.Join(changed, "; "))
	}
	if lost := lostDirectives(e, s); len(lost) > 0 {
		remark("not carried over: %s", strings.Join(lost, ", "))
	}
	for _, unit := range e.Dependents {
		if !m.Former.Owner().SharesName {
			remark("%s requires %s: it keeps running, but no longer waits for etcd at boot", unit, e.Owner.Unit)
		}
	}
	if e.Forces {
		notes.Addf(change.Warning, "the old %s has force-new-cluster, which is not carried over. Beside other members it would split the cluster, "+
			"so a rollback does not start it", e.Owner.Kind())
	}
	if len(e.Edited) > 0 {
		notes.Addf(change.Warning, "the old %s's files have changed since etcd started (%s), so a rollback would start it with other settings",
			e.Owner.Kind(), strings.Join(e.Edited, ", "))
	}
	if e.FileIsNewer {
		notes.Addf(change.Warning, "%s", e.NewerFile())
	}
	notes.Addf(change.Warning, "%s", e.Threat())
	return notes
}

func (m *Instance) describeOwners(s providers.Service) string {
	e, unit := m.Former.Found, s.Unit
	if unit == "etcd-"+s.Name {
		unit = "etcd-MEMBER"
	}
	text := fmt.Sprintf("the old %s can no longer start etcd, and its files are kept. etcd then runs ", e.Owner.Kind())
	switch properties := m.Manager.Properties(); {
	case properties.Isolation != nil:
		return text + "in the container " + unit
	case properties.Sandbox == nil:
		return text + "as a plain process, which does not survive a reboot"
	}
	text += "as " + unit + ".service, in a sandbox"
	if m.Spec.Program == "" && s.Program != m.Current.Program {
		text += ", from etcdform's own copy of the program"
	}
	setsRestart := slices.ContainsFunc(s.UnitOptions, func(o providers.UnitOption) bool { return o.Name == "Restart" })
	if e.Restart != "on-failure" && e.Restart != "" && !setsRestart {
		text += ", with Restart=on-failure (it had Restart=" + e.Restart + ")"
	}
	return text
}

// changedSettings leaves the certificates that etcdform issues to the cluster.
func (m *Instance) changedSettings(s providers.Service) (changed []string) {
	e, version := m.Former.Found, s.Version
	if current := m.Version(); current != nil && *current != version {
		changed, version = append(changed, fmt.Sprintf("version from %s to %s", current, s.Version)), *current
	}
	old, _ := e.Settings.InEffect(version, e.ConfigFile != "")
	desired, _ := s.Settings().InEffect(s.Version, false)
	names := slices.Concat(old.Set(), desired.Set())
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		from, to := old.TextIn(name, version), desired.TextIn(name, s.Version)
		switch {
		case from == to, flags.IsBootstrap(name), name == "data_dir", host.Within(to, m.Facts.Layout.Members()):
		case strings.HasSuffix(name, "_urls") && flags.SameURLs(old.URLs(name), desired.URLs(name)):
		case strings.Contains(name, "advertise") && !old.Has(name):
			// etcd has then worked the address out, and the files have it from the member list.
		case old.Hides(name) || desired.Hides(name) || slices.Contains(m.everSensitive(), name):
			changed = append(changed, name+" "+secret.Hidden)
		default:
			changed = append(changed, fmt.Sprintf("%s from %s to %s", name, cmp.Or(from, "none"), cmp.Or(to, "none")))
		}
	}
	return changed
}

// lostDirectives has no variable's value, which may be a secret.
func lostDirectives(e *foreign.Etcd, s providers.Service) []string {
	lost := slices.DeleteFunc(slices.Clone(e.Dropped), func(dropped string) bool {
		return slices.ContainsFunc(s.UnitOptions, func(o providers.UnitOption) bool { return strings.HasPrefix(dropped, o.Name) })
	})
	for _, o := range e.UnitOptions {
		if !slices.Contains(s.UnitOptions, o) {
			lost = append(lost, o.Name+"="+o.Value)
		}
	}
	for _, entry := range e.Env {
		if name, _, _ := strings.Cut(entry, "="); !slices.Contains(s.Env, entry) {
			lost = append(lost, "the variable "+name)
		}
	}
	for _, flag := range e.UnknownFlags {
		if name, _, _ := strings.Cut(flag, "="); !slices.Contains(s.Args, flag) {
			lost = append(lost, name)
		}
	}
	return lost
}

package foreign

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/systemd"
)

// inUnit describes a process outside any container.
func (f *finder) inUnit(ctx context.Context, p process) (*Etcd, error) {
	e, err := p.launch(nil).read(ctx, f.machine)
	if err != nil {
		return nil, err
	}
	var u systemd.ForeignUnit
	if p.unit != "" && f.facts.Systemd {
		if u, err = f.machine.Systemd().ReadForeign(ctx, p.unit); err != nil {
			return nil, err
		}
	}
	next, starts := commandOf(u).Unwrap()
	// Stopping cron, or a supervisor, would stop other programs too.
	if !u.Active || (!starts && !strings.Contains(u.Name, "etcd") && (u.MainPID != p.pid || u.Type == "forking")) {
		e.Refusal = change.Refuse("process %d was started by %s, and has no unit, container or static pod of its own to roll back to: "+
			"run it from a systemd unit", p.pid, cmp.Or(p.unit, "hand or by a script"))
		return e, nil
	}
	e.ownedBy(u)
	if starts {
		defined, err := launch{Command: next}.read(ctx, f.machine)
		if err != nil {
			return nil, err
		}
		e.compare(defined)
	}
	return e, nil
}

func commandOf(u systemd.ForeignUnit) Command {
	return Command{Argv: u.Argv, Env: u.Env, Dir: u.WorkDir}
}

// stoppedUnits puts the enabled units first, so an enabled unit is chosen if two units have the same data.
func (f *finder) stoppedUnits(ctx context.Context) ([]*Etcd, error) {
	units, err := f.namedUnits(ctx)
	if err != nil {
		return nil, err
	}
	return parallel.TryMap(units, func(u systemd.ForeignUnit) (*Etcd, error) {
		next, starts := commandOf(u).Unwrap()
		if !starts {
			return nil, nil
		}
		e, err := launch{Command: next}.read(ctx, f.machine)
		if err != nil {
			return nil, err
		}
		e.ownedBy(u)
		if e.User, err = userName(ctx, f.machine, u.User); err == nil && !path.IsAbs(e.Program) {
			e.Program, err = f.lookPath(ctx, next)
		}
		return e, err
	})
}

// lookPath finds a program that a command names without its directory.
func (f *finder) lookPath(ctx context.Context, c Command) (string, error) {
	if strings.Contains(c.Argv[0], "/") {
		return absolute(c.Dir, c.Argv[0]), nil
	}
	for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin"} {
		if there, err := host.Exists(ctx, f.machine, path.Join(dir, c.Argv[0])); there || err != nil {
			return path.Join(dir, c.Argv[0]), err
		}
	}
	return path.Join("/usr/bin", c.Argv[0]), nil
}

// namedUnits are the services with etcd in their names that are not etcdform's, and that etcdform has not disarmed.
func (f *finder) namedUnits(ctx context.Context) ([]systemd.ForeignUnit, error) {
	if !f.facts.Systemd {
		return nil, nil
	}
	names, err := f.machine.Systemd().ServicesNamed(ctx, "etcd")
	if err != nil {
		return nil, err
	}
	units, err := parallel.TryMap(names, func(name string) (systemd.ForeignUnit, error) {
		if blocked, err := host.Exists(ctx, f.machine, systemd.BlockFile(name)); blocked || err != nil {
			return systemd.ForeignUnit{}, err
		}
		return f.machine.Systemd().ReadForeign(ctx, name)
	})
	units = slices.DeleteFunc(units, func(u systemd.ForeignUnit) bool { return u.Name == "" || u.Ours })
	slices.SortStableFunc(units, func(a, b systemd.ForeignUnit) int {
		switch {
		case a.Enabled == b.Enabled:
			return 0
		case a.Enabled:
			return -1
		}
		return 1
	})
	return units, err
}

var (
	// priorities are the directives that are carried over.
	priorities = regexp.MustCompile(`^(Nice|(Startup)?(CPU|IO|BlockIO)\w+|Memory(Min|Low|High|Max|SwapMax|Limit|Accounting)|OOM\w+|Limit[A-Z]+|` +
		`TasksMax|Slice|Allowed(CPUs|MemoryNodes)|NUMA\w+|Group|SupplementaryGroups)$`)
	// replaced are the directives that etcdform's unit has its own form of.
	replaced = regexp.MustCompile(`^(Description|Documentation|Type|NotifyAccess|User|Environment|EnvironmentFile|ExecStart|WorkingDirectory|` +
		`Restart\w*|Timeout\w*Sec|StartLimit\w+|PermissionsStartOnly|SyslogIdentifier|WantedBy|Alias|KillMode|PIDFile|NoNewPrivileges|` +
		`Protect\w+|Private(Tmp|Devices)|Restrict\w+|SystemCall\w+|ReadWritePaths|LockPersonality|MemoryDenyWriteExecute|UMask)$`)
	ordering = regexp.MustCompile(`^(After|Wants|Requires)$`)
	// usualOrder are the units that every member starts after.
	usualOrder = regexp.MustCompile(`^((network(-online)?|local-fs|remote-fs|time-sync|syslog|basic|sysinit)\.target|docker\.(service|socket))$`)
)

// ownedBy fills in what a unit says beyond etcd's settings.
func (e *Etcd) ownedBy(u systemd.ForeignUnit) {
	e.wrappedBy(u)
	e.Restart = u.Restart
	for _, d := range u.Directives {
		d.Section = "Service"
		switch {
		case priorities.MatchString(d.Name):
			e.UnitOptions = carry(e.UnitOptions, d)
		case d.Name == "RequiresMountsFor" && d.Value != "":
			d.Section = "Unit"
			e.UnitOptions = append(e.UnitOptions, d)
		case ordering.MatchString(d.Name):
			for _, other := range slices.DeleteFunc(strings.Fields(d.Value), usualOrder.MatchString) {
				e.drop(d.Name + "=" + other)
			}
		case !replaced.MatchString(d.Name) && d.Value != "":
			// A command may hold a password.
			e.drop(d.Name)
		}
	}
	e.UnitOptions = slices.DeleteFunc(e.UnitOptions, func(o providers.UnitOption) bool {
		const ownFileLimit = 65536
		limit, err := strconv.Atoi(o.Value)
		return systemd.CheckOption(o) != nil || (o.Name == "LimitNOFILE" && err == nil && limit <= ownFileLimit) ||
			(o.Name == "Group" && o.Value == cmp.Or(u.User, "root"))
	})
}

// carry lets a later value replace an earlier one, unless the directive is a list.
func carry(options []providers.UnitOption, d providers.UnitOption) []providers.UnitOption {
	isList := d.Name == "SupplementaryGroups" || d.Name == "CPUAffinity" || strings.HasPrefix(d.Value, "/")
	if !isList || d.Value == "" {
		options = slices.DeleteFunc(options, func(o providers.UnitOption) bool { return o.Name == d.Name })
	}
	if d.Value == "" {
		return options
	}
	return append(options, d)
}

func (e *Etcd) drop(what string) {
	if !slices.Contains(e.Dropped, what) {
		e.Dropped = append(e.Dropped, what)
	}
}

// wrappedBy makes a unit the owner, or the one that starts the owner's container.
func (e *Etcd) wrappedBy(u systemd.ForeignUnit) {
	e.Owner.Unit, e.Dependents, e.Origin = u.Name, u.RequiredBy, cmp.Or(e.Origin, originOf(u, e))
	if len(u.BoundBy) > 0 && e.Refusal == nil {
		e.Refusal = change.Refuse("%s has BindsTo=%s, so it would stop for good with that unit: "+
			"change that line to Wants=, and run `systemctl daemon-reload`", u.BoundBy[0], u.Name)
	}
}

// refuseSharedUnits finds a unit that runs several members, all of which would stop together.
func refuseSharedUnits(all []*Etcd) {
	for _, e := range all {
		at := slices.IndexFunc(all, func(other *Etcd) bool { return other != e && other.Owner.Unit == e.Owner.Unit })
		if e.Owner.Unit != "" && at >= 0 {
			e.Refusal = change.Refuse("%s also runs process %d, and the two cannot be stopped one at a time", e.Owner.Unit, all[at].PID)
		}
	}
}

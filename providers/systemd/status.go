package systemd

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
)

// status is what systemd said of a unit at one instant.
type status struct {
	load, active, sub, result string
	loadError                 string
	fragment                  string
	needsReload               bool
	hasJob                    bool
	pid                       int
	restarts                  uint32
	invocation                string

	user             string
	command          []string
	environment      []string
	environmentFiles []string
	// These are read only of other tools' units.
	id, kind, restart, workDir          string
	names, dropIns, requiredBy, boundBy []string
	// streams are a socket's addresses.
	streams []string
}

func (b *bus) status(ctx context.Context, unit string) (status, error) {
	var all map[string]any
	err := b.query(ctx, func(ctx context.Context, c *connection) (err error) {
		all, err = c.GetAllPropertiesContext(ctx, unit)
		return err
	})
	if err != nil {
		return status{}, fmt.Errorf("observe %s: %w", unit, err)
	}
	st := status{
		load:        as[string](all["LoadState"]),
		active:      as[string](all["ActiveState"]),
		sub:         as[string](all["SubState"]),
		result:      as[string](all["Result"]),
		loadError:   field[string](as[[]any](all["LoadError"]), 1),
		fragment:    as[string](all["FragmentPath"]),
		needsReload: as[bool](all["NeedDaemonReload"]),
		hasJob:      field[uint32](as[[]any](all["Job"]), 0) != 0,
		pid:         int(as[uint32](all["MainPID"])),
		restarts:    as[uint32](all["NRestarts"]),
		invocation:  hex.EncodeToString(as[[]byte](all["InvocationID"])),
		user:        as[string](all["User"]),
		environment: as[[]string](all["Environment"]),
	}
	st.id, st.kind, st.restart = as[string](all["Id"]), as[string](all["Type"]), as[string](all["Restart"])
	st.workDir, st.names, st.dropIns = as[string](all["WorkingDirectory"]), as[[]string](all["Names"]), as[[]string](all["DropInPaths"])
	st.requiredBy, st.boundBy = as[[]string](all["RequiredBy"]), as[[]string](all["BoundBy"])
	if commands := as[[][]any](all["ExecStart"]); len(commands) > 0 {
		st.command = field[[]string](commands[0], 1)
	}
	for _, file := range as[[][]any](all["EnvironmentFiles"]) {
		st.environmentFiles = append(st.environmentFiles, field[string](file, 0))
	}
	for _, listen := range as[[][]any](all["Listen"]) {
		if field[string](listen, 0) == "Stream" {
			st.streams = append(st.streams, field[string](listen, 1))
		}
	}
	return st, nil
}

func managerProperty[T any](ctx context.Context, b *bus, name string) (value T, err error) {
	err = b.query(ctx, func(ctx context.Context, c *connection) error {
		return c.manager.CallWithContext(ctx, "org.freedesktop.DBus.Properties.Get", 0, "org.freedesktop.systemd1.Manager", name).Store(&value)
	})
	if err != nil {
		return value, fmt.Errorf("observe systemd's %s: %w", name, err)
	}
	return value, nil
}

// environment is what systemd gives every unit: DefaultEnvironment, and what `systemctl set-environment` has added.
func (b *bus) environment(ctx context.Context) ([]string, error) {
	return managerProperty[[]string](ctx, b, "Environment")
}

// as gives the zero value for a property that this systemd does not have.
func as[T any](property any) T {
	value, _ := property.(T)
	return value
}

func field[T any](structure []any, i int) (value T) {
	if i < len(structure) {
		value = as[T](structure[i])
	}
	return value
}

func (st status) down() bool { return st.active == "inactive" || st.active == "failed" }

// backingOff also covers the states that newer systemds pass on the way there.
func (st status) backingOff() bool { return strings.Contains(st.sub, "auto-restart") }

func (st status) crashed() bool {
	return st.active == "failed" || st.backingOff() || (st.active == "deactivating" && st.pid == 0 && st.result != "success")
}

// fileState is "enabled", "masked" and so on, or empty where there is no file.
// The unit's property of the same meaning is cached until a reload.
func (b *bus) fileState(ctx context.Context, unit string) (state string, err error) {
	err = b.query(ctx, func(ctx context.Context, c *connection) error {
		return c.manager.CallWithContext(ctx, "org.freedesktop.systemd1.Manager.GetUnitFileState", 0, unit).Store(&state)
	})
	if isReply(err, "org.freedesktop.DBus.Error.InvalidArgs", "org.freedesktop.DBus.Error.InconsistentMessage", "System.Error.ENOBUFS") {
		// A file that systemd cannot parse is drift to repair.
		return "bad", nil
	}
	return state, unlessNoUnit(err)
}

// unit asks for the status and the fileState at once.
func (b *bus) unit(ctx context.Context, unit string) (st status, fileState string, err error) {
	var group errgroup.Group
	group.Go(func() (err error) { st, err = b.status(ctx, unit); return err })
	fileState, err = b.fileState(ctx, unit)
	err = cmp.Or(group.Wait(), err)
	return st, fileState, err
}

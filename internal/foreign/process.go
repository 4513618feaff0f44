package foreign

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/providers"
)

// A process is an etcd, or a program that may have started one.
type process struct {
	pid int
	// name is the kernel's, of at most 15 bytes.
	name      string
	argv, env []string
	// program and dir are as the process sees them.
	program, dir string
	uid          string
	// unit and container come from the control group.
	unit, container string
	nice, oomScore  int
	// sinceBoot is when it started.
	sinceBoot time.Duration
}

// processes are those of one host.
type processes struct {
	all []process
	// cpus is what nproc prints.
	cpus string
}

const listProcesses = `echo "$(nproc 2>/dev/null)"; grep -sHE '^(etcd|kubelet$|docker$|docker-compose$|k3s)' /proc/[0-9]*/comm; true`

var (
	listedProcess = regexp.MustCompile(`(?m)^/proc/(\d+)/comm:(.*)$`)
	realUID       = regexp.MustCompile(`(?m)^Uid:\s+(\d+)`)
)

func procFile(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

func readProcesses(ctx context.Context, h host.Host) (found processes, err error) {
	out, err := h.Run(ctx, "sh", "-c", listProcesses)
	if err != nil {
		return found, fmt.Errorf("list the processes: %w", err)
	}
	found.cpus, _, _ = strings.Cut(string(out), "\n")
	found.all, err = parallel.TryMap(listedProcess.FindAllStringSubmatch(string(out), -1), func(line []string) (process, error) {
		pid, _ := strconv.Atoi(line[1])
		p, err := readProcess(ctx, h, pid)
		p.name = line[2]
		return p, err
	})
	found.all = slices.DeleteFunc(found.all, func(p process) bool { return len(p.argv) == 0 })
	return found, err
}

// readProcess gives no arguments to a process that has ended.
func readProcess(ctx context.Context, h host.Host, pid int) (process, error) {
	p := process{pid: pid}
	var cmdline, environ, cgroup, hostCgroup, status, stat, oomScore []byte
	var group errgroup.Group
	for name, into := range map[string]*[]byte{
		procFile(pid, "cmdline"): &cmdline, procFile(pid, "environ"): &environ, procFile(pid, "cgroup"): &cgroup, procFile(1, "cgroup"): &hostCgroup,
		procFile(pid, "status"): &status, procFile(pid, "stat"): &stat, procFile(pid, "oom_score_adj"): &oomScore,
	} {
		group.Go(func() (err error) { *into, err = h.ReadFile(ctx, name); return err })
	}
	for name, into := range map[string]*string{"exe": &p.program, "cwd": &p.dir} {
		group.Go(func() error {
			info, err := h.Stat(ctx, procFile(pid, name))
			*into = strings.TrimSuffix(info.Link, " (deleted)")
			return err
		})
	}
	if err := group.Wait(); err != nil {
		if hasEnded(ctx, h, pid) {
			return p, nil
		}
		return p, fmt.Errorf("read process %d: %s", pid, err.Error())
	}
	p.argv, p.env = splitNUL(cmdline), splitNUL(environ)
	if found := realUID.FindSubmatch(status); found != nil {
		p.uid = string(found[1])
	}
	// The host may itself be a container.
	if _, outer := ParseCgroup(string(hostCgroup)); outer != "" {
		cgroup = []byte(strings.ReplaceAll(string(cgroup), outer, ""))
	}
	p.unit, p.container = ParseCgroup(string(cgroup))
	// The fields that follow the name start with the third.
	const niceField, startField, tick = 19 - 3, 22 - 3, 10 * time.Millisecond
	if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > startField {
		p.nice, _ = strconv.Atoi(fields[niceField])
		ticks, _ := strconv.ParseInt(fields[startField], 10, 64)
		p.sinceBoot = time.Duration(ticks) * tick
	}
	p.oomScore, _ = strconv.Atoi(strings.TrimSpace(string(oomScore)))
	return p, nil
}

// hasEnded asks for the command line, which anyone may read, and which is the first thing that an ending process gives up.
func hasEnded(ctx context.Context, h host.Host, pid int) bool {
	out, err := h.Run(ctx, "sh", "-c", `cat "$1" 2>/dev/null; true`, "sh", procFile(pid, "cmdline"))
	return err == nil && len(out) == 0
}

func splitNUL(list []byte) []string {
	if len(list) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(list), "\x00"), "\x00")
}

var (
	cgroupUnit      = regexp.MustCompile(`(?m)^\d+:(?:name=systemd)?:.*/([^/\n]+\.service)(?:/.*)?$`)
	cgroupContainer = regexp.MustCompile(`[/:-]([0-9a-f]{64})\b`)
)

// ParseCgroup returns the service and the ID of the container that a process's cgroup file names. Either may be empty.
func ParseCgroup(text string) (unit, container string) {
	if found := cgroupUnit.FindStringSubmatch(text); found != nil {
		unit = found[1]
	}
	if found := cgroupContainer.FindStringSubmatch(text); found != nil {
		container = found[1]
	}
	return unit, container
}

// members leaves out a script that is named etcd, whose first argument is its interpreter.
func (ps processes) members() []process {
	return slices.DeleteFunc(slices.Clone(ps.all), func(p process) bool { return !isServer(p.argv) })
}

func (ps processes) named(prefix string) []process {
	return slices.DeleteFunc(slices.Clone(ps.all), func(p process) bool { return !strings.HasPrefix(p.name, prefix) })
}

func (p process) isOwn() bool {
	return slices.ContainsFunc(p.env, func(entry string) bool { return strings.HasPrefix(entry, "ETCDFORM_DEFINITION=") })
}

func (p process) launch(mounts []providers.Mount) launch {
	return launch{Command: Command{Argv: p.argv, Env: p.env, Dir: p.dir}, contained: p.container != "", mounts: mounts}
}

// withPriorities adds the priorities that a wrapper or the kubelet gave the process.
func (p process) withPriorities(options []providers.UnitOption, isPod bool) []providers.UnitOption {
	add := func(name string, value int) {
		if value < 0 && !slices.ContainsFunc(options, func(o providers.UnitOption) bool { return o.Name == name }) {
			options = append(options, providers.UnitOption{Section: "Service", Name: name, Value: strconv.Itoa(value)})
		}
	}
	if p.container == "" || isPod {
		add("Nice", p.nice)
	}
	if isPod {
		add("OOMScoreAdjust", p.oomScore)
	}
	return options
}

// flagValue returns the value of a flag of another program, given with = or as the next argument.
func (p process) flagValue(flag string) string {
	for i, arg := range p.argv {
		if value, ok := strings.CutPrefix(arg, flag+"="); ok {
			return path.Clean(value)
		} else if arg == flag && i+1 < len(p.argv) {
			return path.Clean(p.argv[i+1])
		}
	}
	return ""
}

// userName takes a name or a number, and gives the number of a user who has no name.
func userName(ctx context.Context, h host.Host, user string) (string, error) {
	if user == "" || user == "0" {
		return "root", nil
	}
	if _, err := strconv.Atoi(user); err != nil {
		return user, nil
	}
	out, err := h.Run(ctx, "id", "-nu", user)
	if _, exited := errors.AsType[*host.ExitError](err); exited {
		return user, nil
	}
	return strings.TrimSpace(string(out)), err
}

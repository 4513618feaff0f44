package preflight

import (
	"context"
	"encoding/hex"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/foreign"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// A Held is a listener that a member needs, and that another socket has.
type Held struct {
	spec.Listener
	// inode identifies the other socket, where the host lists its sockets.
	inode string
	// outgoing is true when that socket is a connection, to which the kernel gave the port.
	outgoing bool
}

// HeldPorts returns those of the desired listeners that are taken, other than by the member's own.
func HeldPorts(ctx context.Context, h host.Host, desired, own []spec.Listener) (held []Held, err error) {
	isOwn := func(l spec.Listener) bool {
		return slices.ContainsFunc(own, func(o spec.Listener) bool { return o.Overlaps(l) && o.IP.IsUnspecified() == l.IP.IsUnspecified() })
	}
	if desired = slices.DeleteFunc(slices.Clone(desired), isOwn); len(desired) == 0 {
		return nil, nil
	}
	tables, err := parallel.TryMap([]string{"/proc/net/tcp", "/proc/net/tcp6"}, func(name string) (string, error) { return readOptional(ctx, h, name) })
	if err != nil {
		return nil, fmt.Errorf("list the ports in use: %w", err)
	}
	bound := parseSockets(strings.Join(tables, "\n"))
	for _, l := range desired {
		if at := slices.IndexFunc(bound, func(b Held) bool { return b.Overlaps(l) && !isOwn(b.Listener) }); at >= 0 {
			held = append(held, Held{l, bound[at].inode, bound[at].outgoing})
		} else if tables[0] == "" && !slices.ContainsFunc(own, l.Overlaps) {
			if conn, err := h.Dial(ctx, "tcp", l.String()); err == nil {
				conn.Close()
				held = append(held, Held{Listener: l})
			}
		}
	}
	return held, nil
}

// parseSockets reads the sockets that hold a port from /proc/net/tcp or tcp6, where an
// address is 32-bit words in the byte order of a little-endian host.
func parseSockets(table string) (bound []Held) {
	const listening = "0A"
	served := map[int]bool{}
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		// A connection that its process has closed has no inode.
		if len(fields) < 10 || fields[9] == "0" {
			continue
		}
		address, portText, _ := strings.Cut(fields[1], ":")
		raw, addressErr := hex.DecodeString(address)
		port, portErr := strconv.ParseUint(portText, 16, 16)
		for word := range slices.Chunk(raw, 4) {
			slices.Reverse(word)
		}
		if ip, ok := netip.AddrFromSlice(raw); ok && addressErr == nil && portErr == nil {
			bound = append(bound, Held{spec.Listener{IP: ip.Unmap(), Port: int(port)}, fields[9], fields[3] != listening})
			served[int(port)] = served[int(port)] || fields[3] == listening
		}
	}
	// The connections at a port that is listened on came in.
	return slices.DeleteFunc(bound, func(b Held) bool { return b.outgoing && served[b.Port] })
}

// Refusal names the program that has the port. ifEtcd, if not empty, is the first advice where that program is an etcd.
func (p Held) Refusal(ctx context.Context, h host.Host, units []providers.BootUnit, ifEtcd string) error {
	o := findOwner(ctx, h, p.inode)
	for _, unit := range units {
		if o.pid == 1 && slices.ContainsFunc(socketListeners(unit), p.Overlaps) {
			o.unit = unit.Name
		}
	}
	fact := fmt.Sprintf("port %d (%s in %s) is in use by %s on %s", p.Port, p.Listener, p.Setting, o, h.Name())
	if p.outgoing {
		return change.Refuse("%s, for an outgoing connection: choose a port outside the sysctl net.ipv4.ip_local_port_range", fact)
	} else if o.program != "etcd" {
		return change.Refuse("%s: stop that program, or choose another port", fact)
	}
	how := ""
	if at := slices.IndexFunc(units, func(u providers.BootUnit) bool { return u.Name == o.unit }); at >= 0 {
		how = " with `" + units[at].DisableCommand + "`"
	}
	fact += ", and the files do not describe that etcd. "
	if ifEtcd != "" {
		fact += ifEtcd + "\n"
	}
	return change.Refuse("%sTo run beside it, choose another port. If nothing needs that etcd, stop it%s", fact, how)
}

// An owner is the process that has a socket. It is zero if the process is another user's, or in another PID namespace.
type owner struct {
	pid                      int
	program, unit, container string
}

func (o owner) String() string {
	switch {
	case o.program == "":
		return "another program"
	case o.container != "":
		return fmt.Sprintf("%s (process %d, container %.12s)", o.program, o.pid, o.container)
	case o.unit != "":
		return fmt.Sprintf("%s (process %d, unit %s)", o.program, o.pid, o.unit)
	}
	return fmt.Sprintf("%s (process %d)", o.program, o.pid)
}

// findSocket prints the directories of the processes that have socket $1. The second operand makes ls print headings.
const findSocket = `ls -l /proc/[0-9]*/fd /proc/self/fd 2>/dev/null | while read -r line; do
	case $line in /proc/[0-9]*/fd:) process=${line%/fd:} ;; *" socket:[$1]") echo "$process" ;; esac
done`

func findOwner(ctx context.Context, h host.Host, inode string) (o owner) {
	if inode == "" {
		return o
	}
	// The port is taken whether or not its owner can be found.
	out, _ := h.Run(ctx, "sh", "-c", findSocket, "sh", inode)
	for _, dir := range strings.Fields(string(out)) {
		// Init keeps the socket that it has passed to a service, and workers have that of their parent.
		if pid, err := strconv.Atoi(path.Base(dir)); err == nil && (o.pid == 0 || pid < o.pid) {
			o.pid = pid
		}
	}
	if o.pid == 0 {
		return o
	}
	texts, _ := parallel.TryMap([]string{"comm", "cgroup"}, func(name string) (string, error) {
		return readOptional(ctx, h, fmt.Sprintf("/proc/%d/%s", o.pid, name))
	})
	// A process chooses its own name.
	o.program = strings.Trim(strconv.Quote(texts[0]), `"`)
	o.unit, o.container = foreign.ParseCgroup(texts[1])
	return o
}

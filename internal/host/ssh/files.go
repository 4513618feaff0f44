package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/etcdform/etcdform/internal/host"
)

// observe runs a function of the shell on a path, as a query.
func (h *Host) observe(ctx context.Context, op, path string) ([]byte, error) {
	r, err := h.queryPath(ctx, op, path)
	if err = cmp.Or(err, h.pathError(op, path, r)); err != nil {
		return nil, err
	}
	return r.out, nil
}

// alter runs a command that changes a path, as a task: a job without output, which takes a third of the processes.
func (h *Host) alter(ctx context.Context, op, path string, argv ...string) error {
	r, err := h.ask(ctx, "ef_task", argv)
	return cmp.Or(err, h.pathError(op, path, r))
}

func (h *Host) Stat(ctx context.Context, path string) (host.Info, error) {
	out, err := h.observe(ctx, "stat", path)
	if err != nil {
		return host.Info{}, err
	}
	info, ok := parseStat(string(out))
	if !ok {
		return host.Info{}, h.failure(fmt.Errorf("stat %s: cannot read the answer %q", path, out))
	}
	return info, nil
}

// parseStat reads a line of stat, and a link's target after it.
func parseStat(answer string) (info host.Info, ok bool) {
	line, link, _ := strings.Cut(answer, "\n")
	info.Link = strings.TrimSuffix(link, "\n")
	var mode uint32
	var seconds int64
	var date, clock string
	if _, err := fmt.Sscanf(line, "%x %d %d %d %d %s %s", &mode, &info.Size, &info.UID, &info.GID, &seconds, &date, &clock); err != nil {
		return host.Info{}, false
	}
	_, fraction, _ := strings.Cut(clock, ".")
	nanoseconds, err := strconv.ParseInt(fraction, 10, 64)
	info.Mode, info.Stamp = fileMode(mode), host.Stamp(info.Size, seconds, nanoseconds)
	return info, err == nil
}

var specialBits = map[uint32]fs.FileMode{syscall.S_ISUID: fs.ModeSetuid, syscall.S_ISGID: fs.ModeSetgid, syscall.S_ISVTX: fs.ModeSticky}

var fileTypes = map[uint32]fs.FileMode{
	syscall.S_IFDIR: fs.ModeDir, syscall.S_IFLNK: fs.ModeSymlink, syscall.S_IFIFO: fs.ModeNamedPipe,
	syscall.S_IFSOCK: fs.ModeSocket, syscall.S_IFBLK: fs.ModeDevice, syscall.S_IFCHR: fs.ModeDevice | fs.ModeCharDevice,
}

func fileMode(raw uint32) fs.FileMode {
	mode := fs.FileMode(raw).Perm() | fileTypes[raw&syscall.S_IFMT]
	for bit, flag := range specialBits {
		if raw&bit != 0 {
			mode |= flag
		}
	}
	return mode
}

// accessWords returns the arguments for chmod and chown. With fewer than five
// digits, chmod would keep a directory's setgid bit.
func accessWords(access host.Access) (mode, owner string) {
	raw := uint32(access.Mode.Perm())
	for bit, flag := range specialBits {
		if access.Mode&flag != 0 {
			raw |= bit
		}
	}
	if access.Owner != nil {
		owner = fmt.Sprintf("%d:%d", access.Owner.UID, access.Owner.GID)
	}
	return fmt.Sprintf("%05o", raw), owner
}

func (h *Host) ReadFile(ctx context.Context, path string) ([]byte, error) {
	return h.observe(ctx, "read", path)
}

func (h *Host) ReadDir(ctx context.Context, path string) ([]string, error) {
	out, err := h.observe(ctx, "list", path)
	names := strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })
	slices.Sort(names)
	return names, err
}

func (h *Host) Digest(ctx context.Context, path string) (string, error) {
	r, err := h.job(ctx, "ef_digest", path)
	if err = cmp.Or(err, h.pathError("digest", path, r)); err != nil {
		return "", err
	}
	// The backslash announces an escaped file name.
	digest, _, _ := strings.Cut(strings.TrimPrefix(string(r.out), `\`), " ")
	return digest, nil
}

func (h *Host) MkdirAll(ctx context.Context, path string, access host.Access) error {
	mode, owner := accessWords(access)
	return h.alter(ctx, "mkdir", path, "ef_mkdir", path, mode, owner)
}

func (h *Host) SetAccess(ctx context.Context, path string, access host.Access) error {
	mode, owner := accessWords(access)
	return h.alter(ctx, "set access to", path, "ef_access", path, mode, owner)
}

func (h *Host) Symlink(ctx context.Context, target, path string) error {
	return h.alter(ctx, "link", path, "ef_link", target, path, host.TemporaryName(path))
}

func (h *Host) Rename(ctx context.Context, from, to string) error {
	return h.alter(ctx, "rename "+from+" to", to, "ef_move", from, to)
}

func (h *Host) RemoveAll(ctx context.Context, path string) error {
	return h.alter(ctx, "remove", path, "ef_remove", path)
}

// pathError turns a utility's complaint back into the error that Local gives.
func (h *Host) pathError(op, path string, r reply) error {
	if r.status == 0 {
		return nil
	}
	said := strings.TrimSpace(cmp.Or(string(r.err), string(r.out)))
	// A query may have printed part of a file before it failed.
	said = said[strings.LastIndex(said, "\n")+1:]
	cause := errors.New(cmp.Or(said, fmt.Sprintf("status %d", r.status)))
	// Higher statuses are the shell's: it is then the utility that is missing.
	if errno := errnoOf(said); errno != 0 && r.status > 0 && r.status < 126 {
		cause = errno
	}
	err := fmt.Errorf("%s: %w", h.name, &fs.PathError{Op: op, Path: path, Err: cause})
	if errors.Is(cause, syscall.ENOSPC) || errors.Is(cause, syscall.EDQUOT) {
		return fmt.Errorf("%w: free some space there, then run again", err)
	}
	return err
}

// errnoOf knows the wording of glibc, musl, dash, busybox and uutils, and returns 0 for any other.
func errnoOf(message string) syscall.Errno {
	// The number is Linux's, and this machine's may differ.
	if i := strings.LastIndex(message, " (os error "); i >= 0 && !strings.Contains(message[i:], ": ") {
		message = message[:i]
	}
	if i := strings.LastIndex(message, ": "); i >= 0 {
		message = message[i+2:]
	}
	return errnos[message]
}

var errnos = map[string]syscall.Errno{
	"No such file or directory":         syscall.ENOENT,
	"No such file":                      syscall.ENOENT,
	"no such file":                      syscall.ENOENT,
	"Not a directory":                   syscall.ENOTDIR,
	"Is a directory":                    syscall.EISDIR,
	"File exists":                       syscall.EEXIST,
	"Already exists":                    syscall.EEXIST,
	"No storage space":                  syscall.ENOSPC,
	"Directory not empty":               syscall.ENOTEMPTY,
	"Permission denied":                 syscall.EACCES,
	"Operation not permitted":           syscall.EPERM,
	"No space left on device":           syscall.ENOSPC,
	"Disk quota exceeded":               syscall.EDQUOT,
	"Quota exceeded":                    syscall.EDQUOT,
	"Read-only file system":             syscall.EROFS,
	"Device or resource busy":           syscall.EBUSY,
	"Resource busy":                     syscall.EBUSY,
	"Invalid cross-device link":         syscall.EXDEV,
	"Invalid argument":                  syscall.EINVAL,
	"Too many levels of symbolic links": syscall.ELOOP,
	"Symbolic link loop":                syscall.ELOOP,
	"No such process":                   syscall.ESRCH,
	"Connection refused":                syscall.ECONNREFUSED,
}

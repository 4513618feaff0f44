package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
)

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

// errnoOf knows the wording of glibc, musl, dash and busybox, and returns 0 for any other.
func errnoOf(message string) syscall.Errno {
	if i := strings.LastIndex(message, ": "); i >= 0 {
		message = message[i+2:]
	}
	return map[string]syscall.Errno{
		"No such file or directory":         syscall.ENOENT,
		"No such file":                      syscall.ENOENT,
		"no such file":                      syscall.ENOENT,
		"Not a directory":                   syscall.ENOTDIR,
		"Is a directory":                    syscall.EISDIR,
		"File exists":                       syscall.EEXIST,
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
	}[message]
}

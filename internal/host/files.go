package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
)

// Exists reports whether a path is there, a dangling link included.
func Exists(ctx context.Context, h Host, name string) (bool, error) {
	_, err := h.Stat(ctx, name)
	return err == nil, UnlessAbsent(err)
}

// UnlessAbsent drops the error of a path that is not there.
func UnlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Follow describes what a path finally points to.
func Follow(ctx context.Context, h Host, name string) (Info, error) {
	for range 16 {
		info, err := h.Stat(ctx, name)
		if err != nil || info.Link == "" {
			return info, err
		}
		if path.IsAbs(info.Link) {
			name = info.Link
		} else {
			name = path.Dir(name) + "/" + info.Link
		}
	}
	return Info{}, fmt.Errorf("%s: too many links", name)
}

// RemoveEmpty removes those of the directories that are empty, in order. One
// that stays, such as a mount point, is no failure.
func RemoveEmpty(ctx context.Context, h Host, dirs ...string) error {
	_, err := h.Run(ctx, append([]string{"rmdir"}, dirs...)...)
	if exit := (*ExitError)(nil); errors.As(err, &exit) {
		return nil
	}
	return err
}

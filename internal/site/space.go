package site

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

// CheckSpace refuses a directory, present or to come, whose disk has less than need bytes free.
func CheckSpace(ctx context.Context, h host.Host, dir string, need int64) error {
	existing := dir
	for ; existing != "/"; existing = path.Dir(existing) {
		if there, err := host.Exists(ctx, h, existing); err != nil {
			return err
		} else if there {
			break
		}
	}
	out, err := h.Run(ctx, "df", "-Pk", existing)
	if err != nil {
		return fmt.Errorf("measure the free space for %s: %w", dir, err)
	}
	// The free blocks stand before the percentage; the names around may hold spaces.
	fields := strings.Fields(string(out))
	for i := 1; i < len(fields); i++ {
		if free, err := strconv.ParseInt(fields[i-1], 10, 64); err == nil && strings.HasSuffix(fields[i], "%") && free<<10 < need {
			return change.Refuse("no space left for %s: its disk has %s free, and %s are needed. Free some space there",
				dir, humanize.IBytes(uint64(max(free, 0))<<10), humanize.IBytes(uint64(need)))
		}
	}
	return nil
}

package host

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ClockSkew returns how far a host's clock is at least ahead of this machine's. Not every date(1) tells less than a
// second, so the true skew may be larger by that, and by the time of the command.
func ClockSkew(ctx context.Context, h Host) (time.Duration, error) {
	asked := time.Now()
	out, err := h.Run(ctx, "date", "+%s")
	if err != nil {
		return 0, fmt.Errorf("read the clock: %w", err)
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("read the clock: %w", err)
	}
	told := time.Unix(seconds, 0)
	if ahead := time.Until(told); ahead > 0 {
		return ahead, nil
	}
	return min(0, told.Add(time.Second).Sub(asked)), nil
}

package docker

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/etcdform/etcdform/providers"
)

// ReadLog implements providers.LogReader. The cursor is a time by the engine's clock. A new container has a new log.
func (m *Manager) ReadLog(ctx context.Context, s providers.Service, cursor string, last int) (providers.LogPart, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	part := providers.LogPart{Cursor: cursor}
	_, c, err := m.find(ctx, s)
	if c == nil {
		return part, err
	}
	options := container.LogsOptions{ShowStdout: true, ShowStderr: true, Timestamps: true, Since: cursor}
	if cursor == "" {
		options.Tail = strconv.Itoa(last)
	}
	stamped, err := c.logs(ctx, options)
	if err != nil {
		return part, fmt.Errorf("read the log of %s: %w", s.Unit, err)
	}
	var text strings.Builder
	for line := range strings.Lines(stamped) {
		stamp, rest, _ := strings.Cut(line, " ")
		if written, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			line, part.Cursor = rest, written.Add(time.Nanosecond).Format(time.RFC3339Nano)
		}
		text.WriteString(line)
	}
	part.Text = text.String()
	return part, nil
}

// logs returns both outputs of a container as one text.
func (c *inspected) logs(ctx context.Context, options container.LogsOptions) (string, error) {
	stream, err := c.api.ContainerLogs(ctx, c.ID, options)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	var log strings.Builder
	if c.Config.Tty {
		_, err = io.Copy(&log, stream)
	} else {
		_, err = stdcopy.StdCopy(&log, &log, stream)
	}
	return log.String(), err
}

func (m *Manager) Log(ctx context.Context, s providers.Service) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, c, err := m.find(ctx, s)
	if c == nil {
		return "", err
	}
	if !c.alive() && c.State.Error != "" {
		return "etcdform: the container did not start: " + c.State.Error + "\n", nil
	}
	options := container.LogsOptions{ShowStdout: true, ShowStderr: true, Tail: "500"}
	// The engine sets StartedAt late, when the process may have written its last lines already.
	if ended, err := time.Parse(time.RFC3339Nano, c.State.FinishedAt); err == nil && !ended.IsZero() && c.running() {
		options.Since = c.State.FinishedAt
	}
	log, err := c.logs(ctx, options)
	if err != nil {
		return log, fmt.Errorf("read the log of %s: %w", s.Unit, err)
	}
	return log, nil
}

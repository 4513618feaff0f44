package providers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/host"
)

// A LogReader reads a service's output for the operator, across restarts as far as the manager keeps it.
type LogReader interface {
	// ReadLog returns the whole lines that follow a cursor. Without a cursor it returns the last lines, up to a number.
	ReadLog(ctx context.Context, s Service, cursor string, last int) (LogPart, error)
}

// A LogPart is some lines of a log, each with its line break, and the cursor that follows them.
type LogPart struct{ Text, Cursor string }

// ReadLogFile is ReadLog for a file that grows, and that a new start or a rotation may replace.
func ReadLogFile(ctx context.Context, h host.Host, file, cursor string, last int) (LogPart, error) {
	info, err := h.Stat(ctx, file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return LogPart{Cursor: "0 "}, nil
	case err != nil:
		return LogPart{}, err
	case !info.Mode.IsRegular():
		// The file is read as root, and the member's user can put a link in its place.
		return LogPart{}, fmt.Errorf("the log %s is not a regular file", file)
	}
	// The first line has a time, so it tells the file from the one before.
	head, err := h.Run(ctx, "head", "-n", "1", file)
	if err != nil {
		return LogPart{}, err
	}
	if !strings.HasSuffix(string(head), "\n") {
		// Lines that arrive now could not be matched to their file, and would be read twice.
		return LogPart{Cursor: "0 "}, nil
	}
	const mostAtFirst = 16 << 20
	from := max(0, info.Size-mostAtFirst)
	if position, first, resumes := strings.Cut(cursor, " "); resumes {
		from, _ = strconv.ParseInt(position, 10, 64)
		if first != string(head) || from > info.Size {
			from = 0
		}
	}
	out, err := h.Run(ctx, "tail", "-c", fmt.Sprintf("+%d", from+1), file)
	if err != nil {
		return LogPart{}, err
	}
	text := string(out[:strings.LastIndexByte(string(out), '\n')+1])
	part := LogPart{Text: text, Cursor: fmt.Sprintf("%d %s", from+int64(len(text)), head)}
	if cursor == "" {
		lines := strings.SplitAfter(text, "\n")
		part.Text = strings.Join(lines[max(0, len(lines)-1-last):], "")
	}
	return part, nil
}

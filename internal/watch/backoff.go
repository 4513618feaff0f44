package watch

import "time"

// A backoff doubles the pause after each failure in a row.
type backoff struct {
	failures int
	until    time.Time
}

func (b *backoff) fail(base time.Duration) {
	const mostDoublings = 3
	b.until, b.failures = time.Now().Add(base<<min(b.failures, mostDoublings)), b.failures+1
}

func (b *backoff) waiting() bool { return time.Now().Before(b.until) }

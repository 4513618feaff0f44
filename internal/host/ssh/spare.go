package ssh

import "context"

// spareSessions covers what nearly every run needs beside the shell: the lock or, in a
// plan, Docker. Opening it with the shell saves two round trips.
const spareSessions = 1

// A spare is an sh that waits for its script.
type spare struct {
	// session and err are set once opened is closed.
	opened  chan struct{}
	session *session
	err     error
}

func (s *spare) await(context.Context) (*session, error) {
	<-s.opened
	return s.session, s.err
}

func (h *Host) openSpares(c *connection) {
	for range spareSessions {
		select {
		case c.sessions <- struct{}{}:
		default:
			return
		}
		s := &spare{opened: make(chan struct{})}
		c.spares <- s
		go func() {
			defer close(s.opened)
			s.session, s.err = h.open(h.life, c, c.sessions.release)
		}()
	}
}

package engine

import "github.com/etcdform/etcdform/internal/change"

// obstacles maps a Base address to a block that failed or was skipped: one of
// its own instances or, when destroying, one that needs it.
type obstacles map[string]*blockRun

func (o obstacles) add(base string, b *blockRun) {
	if o[base] == nil {
		o[base] = b
	}
}

// reason says why a block that depends on one of bases is skipped, or is nil.
func (o obstacles) reason(format string, bases ...string) error {
	for _, base := range bases {
		if b := o[base]; b != nil {
			fate := "failed"
			if b.status() == Skipped {
				fate = "was skipped"
			}
			return change.Errorf(change.Skipped, format, b.Address, fate)
		}
	}
	return nil
}

// skipBehind ends the blocks that an obstacle stands in the way of.
func (n *nodeRun) skipBehind(o obstacles) {
	if len(o) == 0 {
		return
	}
	var reason error
	for i, b := range n.blocks {
		switch {
		case n.run.reverse:
			reason = o.reason("%s, which needs it, %s", b.Base)
		case i == 0 || !sameSlice(b.Needs, n.blocks[i-1].Needs):
			reason = o.reason("it needs %s, which %s", b.Needs...)
		}
		if reason != nil {
			b.problem, b.finished = reason, true
		}
	}
}

// leaveObstacles tells later nodes what did not succeed here.
func (n *nodeRun) leaveObstacles() {
	var needs []string
	for _, b := range n.blocks {
		status := b.status()
		n.stale = n.stale || status == Failed || status == Ignored
		switch {
		case status != Failed && status != Skipped:
		case !n.run.reverse:
			n.obstacles.add(b.Base, b)
		case !sameSlice(needs, b.Needs):
			needs = b.Needs
			for _, base := range needs {
				n.obstacles.add(base, b)
			}
		}
	}
}

package connect

import (
	"strconv"
	"time"

	"github.com/etcdform/etcdform/internal/flags"
)

// A Server is a group of members that the same files declare. Blocks that hold
// data use it to plan for a server that does not exist yet.
type Server interface {
	// Availability is as of the server's last observation in this run.
	Availability() Availability
	// Limits are those that the files set; a zero field is etcd's default.
	Limits() Limits
}

// Availability is what a run expects of a server.
type Availability int

const (
	// Available servers are there, or should be: a client waits for them.
	Available Availability = iota
	// Starting servers do not serve yet, and the plan starts them.
	Starting
	// Failed servers failed in this run, and may or may not have a quorum.
	Failed
	// Stopped servers are stopped, absent or being removed, as the files or the
	// command ask.
	Stopped
)

// Limits are the settings of a server that its clients must respect.
type Limits struct {
	RequestBytes    int
	TxnOps          int
	ElectionTimeout time.Duration
}

// LimitsOf reads the limits from a member's settings.
func LimitsOf(s flags.Settings) Limits {
	number := func(name string) int {
		n, _ := strconv.Atoi(s.Text(name)) // unset is zero
		return n
	}
	return Limits{
		RequestBytes:    number("max_request_bytes"),
		TxnOps:          number("max_txn_ops"),
		ElectionTimeout: time.Duration(number("election_timeout")) * time.Millisecond,
	}
}

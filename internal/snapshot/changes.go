package snapshot

import "time"

// A Revision is all that one transaction has changed. It is a line of the change log, and so a stored format.
type Revision struct {
	Number int64 `json:"revision"`
	// Time is when watch received the revision, since etcd keeps no time. With Late, the revision may be much older.
	Time    time.Time   `json:"time"`
	Late    bool        `json:"late,omitempty"`
	Changes []KeyChange `json:"changes"`
}

// A KeyChange is a put or a deletion.
type KeyChange struct {
	Key     []byte `json:"key"`
	Value   []byte `json:"value,omitempty"`
	Deleted bool   `json:"deleted,omitempty"`
	Lease   int64  `json:"lease,omitempty,string"`
	// TTL is that of the lease, in seconds. It is zero if the lease had ended when watch asked.
	TTL int64 `json:"ttl,omitempty"`
}

// GuessedTTL is given to a lease whose TTL is not known.
const GuessedTTL = time.Minute

// A Moment is a revision, and when the cluster had it.
type Moment struct {
	Revision int64
	Time     time.Time
}

// A Span is a run of revisions, each of which can be restored.
type Span struct {
	// Block is the address of its store.
	Block, ClusterID string
	From, To         Moment
}

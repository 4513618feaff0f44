// Package status holds what the status command reports.
package status

import "time"

// Cluster is one group of members.
type Cluster struct {
	Name    string
	Healthy bool
	Members []Row
	// Problems are the reasons why the cluster is unhealthy, beyond its members' own.
	Problems     []string
	Backups      []Backup
	Stores       []Store
	Certificates []Certificate
	// Authorities are the CAs that etcdform manages. Rotation is the phase of a CA rotation, or empty.
	Authorities []Authority
	Rotation    string
	// Revoked counts the certificates that the members are to refuse.
	Revoked int
	// Notes tell of changes that have begun and not ended. They have no bearing on health.
	Notes []string
}

// Authority is one CA.
type Authority struct {
	// Side is client or peer.
	Side, Name string
	Generation int
	Expiry     time.Time
}

// Certificate is one etcd_certificate on its client's host.
type Certificate struct {
	Address, Host, File string
	// CommonName and Expiry are zero if the file could not be read.
	CommonName string
	Expiry     time.Time
	// Detail says what is wrong, if anything.
	Detail string
}

// Backup is one etcd_backup on one member's host.
type Backup struct {
	Name, Member, Host string
	// File is the newest snapshot, and Newest its time. Both are zero without one.
	File   string
	Newest time.Time
	// Failed is true when the last run since boot failed.
	Failed bool
	// Detail says what is wrong, if anything.
	Detail string
}

// Store is one etcd_backup_store.
type Store struct {
	Name, URL, Address string
	Interval           time.Duration
	// Sizes are those of the proven backups, oldest first.
	Sizes []Size
	Fault StoreFault
	// ID and Newest are those of the newest proven backup, and zero without one.
	ID     string
	Newest time.Time
	// Detail says what is wrong, if anything.
	Detail string
}

// A Size is the size of a backup or a database at one time.
type Size struct {
	Time  time.Time
	Bytes int64
}

// A StoreFault classifies a Store's Detail.
type StoreFault int

// The faults of a store. ClusterLost is for backups whose cluster no host has.
const (
	StoreSound StoreFault = iota
	StoreUnreachable
	BackupMissing
	BackupDamaged
	BackupOverdue
	ClusterLost
)

// Row is one row of the table.
type Row struct {
	Name string
	// ID is in hexadecimal, as etcdctl prints it.
	ID       string
	Host     string
	Endpoint string
	Version  string
	// Role is leader, follower or learner, or empty when unknown.
	Role string
	// Health is one of the constants below.
	Health string
	Alarms []string
	// DBSize is in bytes.
	DBSize int64
	// CertificateExpiry is the earliest of the member's, and zero without TLS.
	CertificateExpiry time.Time
	// Detail says why a member is not healthy.
	Detail string
}

// A member's health.
const (
	Healthy     = "healthy"
	Unhealthy   = "unhealthy"
	NoQuorum    = "no quorum"
	Stopped     = "stopped"
	Drained     = "drained"
	Absent      = "absent"
	Unreachable = "unreachable"
)

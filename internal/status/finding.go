package status

// A Finding is something that doctor has found wrong with a cluster.
type Finding struct {
	Code     FindingCode
	Severity Severity
	// Subject is the member, the block or the CA that it is about, or empty for the whole cluster.
	Subject           string
	Summary, Evidence string
	// Advice is what to do before Command, and may be empty.
	Advice, Command string
}

// Hidden returns the finding with all its text passed through hide.
func (f Finding) Hidden(hide func(string) string) Finding {
	for _, text := range []*string{&f.Subject, &f.Summary, &f.Evidence, &f.Advice, &f.Command} {
		*text = hide(*text)
	}
	return f
}

// Severity is how urgent a finding is.
type Severity string

// An Error has done harm, or is about to. A Warning can wait for the morning.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// A FindingCode is a stable word for programs. None may change. docs/reference/codes.md is generated from these constants.
type FindingCode string

// The codes. A finding is a warning, unless its line says that it is an error.
const (
	ClusterUnhealthy    FindingCode = "cluster_unhealthy"    // Error: `status` reports a problem of the whole cluster.
	MemberUnhealthy     FindingCode = "member_unhealthy"     // Error: a member does not serve, or has an alarm.
	MemberDrained       FindingCode = "member_drained"       // A member is drained.
	DataDiffers         FindingCode = "data_differs"         // Error: a voter's hash of the keys differs from the majority's, or there is no majority.
	NotChecked          FindingCode = "not_checked"          // A check could not be made. For example, two minor versions cannot compare hashes.
	SlowLogSync         FindingCode = "slow_disk_sync"       // Error: the 99th percentile of a member's log syncs is over 0.5 s.
	SlowCommit          FindingCode = "slow_disk_commit"     // The 99th percentile of a member's database commits is over 0.25 s.
	SlowPeer            FindingCode = "slow_peer"            // The 99th percentile of the round trips to a peer is over 0.15 s.
	LeaderChanges       FindingCode = "leader_changes"       // The leader changed during the check.
	FailedProposals     FindingCode = "failed_proposals"     // A proposal failed during the check.
	MemberLags          FindingCode = "member_lags"          // At the end of the check, a member has not applied what was committed at its start.
	NearQuota           FindingCode = "near_quota"           // A database is at 80% of its quota. From 90% it is an error.
	Fragmented          FindingCode = "fragmented"           // A database is due for defragmentation.
	LowDiskSpace        FindingCode = "low_disk_space"       // The disk lacks room for the quota and a defragmentation. Under 160 MiB it is an error.
	ClockSkew           FindingCode = "clock_skew"           // A host's clock is over 1 s from this machine's. Only 2 s are sure to show.
	CertificateExpiring FindingCode = "certificate_expiring" // A certificate ends within 30 days or `renew_before`. Under 7 days and a quarter of `renew_before`, it is an error.
	CertificateMissing  FindingCode = "certificate_missing"  // A client's certificate cannot be read.
	CAExpiring          FindingCode = "ca_expiring"          // A CA ends within 180 days. Within 30 days it is an error.
	StaleBackup         FindingCode = "backup_stale"         // Error: the newest backup is older than twice the `interval`. Without one, a warning after two days.
	NoBackup            FindingCode = "backup_missing"       // Error: a store has no proven backup of this cluster.
	DamagedBackup       FindingCode = "backup_damaged"       // Error: the newest backup in a store is damaged.
	FailingTimer        FindingCode = "backup_timer"         // The timer of an `etcd_backup` is stopped, or its last run failed.
	UnreachableStore    FindingCode = "store_unreachable"    // Error: a store cannot be listed.
	ChangeLogStopped    FindingCode = "change_log_stopped"   // No `watch` writes to a store with `continuous`. For a directory, only one on this machine counts.
	DataBug             FindingCode = "data_bug"             // A later patch fixes lost or corrupt data. It is an error if etcd's maintainers advise against this patch.
	NoCorruptionChecks  FindingCode = "no_corruption_checks" // An `etcd_cluster` runs without etcd's own checks, and the files do not turn them off.
	EvenSize            FindingCode = "even_size"            // The number of voters is even.
	SharedHost          FindingCode = "shared_host"          // Several members are on one machine, even under different `host` blocks.
)

// A Database is one member's, in bytes. What is not known is zero.
type Database struct {
	Member             string
	Size, InUse, Quota int64
}

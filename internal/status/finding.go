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

// A FindingCode is a stable word for programs. docs/doctor.md lists them, and none may change.
type FindingCode string

// The codes.
const (
	ClusterUnhealthy    FindingCode = "cluster_unhealthy"
	MemberUnhealthy     FindingCode = "member_unhealthy"
	MemberDrained       FindingCode = "member_drained"
	DataDiffers         FindingCode = "data_differs"
	NotChecked          FindingCode = "not_checked"
	SlowLogSync         FindingCode = "slow_disk_sync"
	SlowCommit          FindingCode = "slow_disk_commit"
	SlowPeer            FindingCode = "slow_peer"
	LeaderChanges       FindingCode = "leader_changes"
	FailedProposals     FindingCode = "failed_proposals"
	MemberLags          FindingCode = "member_lags"
	NearQuota           FindingCode = "near_quota"
	Fragmented          FindingCode = "fragmented"
	LowDiskSpace        FindingCode = "low_disk_space"
	ClockSkew           FindingCode = "clock_skew"
	CertificateExpiring FindingCode = "certificate_expiring"
	CertificateMissing  FindingCode = "certificate_missing"
	CAExpiring          FindingCode = "ca_expiring"
	StaleBackup         FindingCode = "backup_stale"
	NoBackup            FindingCode = "backup_missing"
	DamagedBackup       FindingCode = "backup_damaged"
	FailingTimer        FindingCode = "backup_timer"
	UnreachableStore    FindingCode = "store_unreachable"
	ChangeLogStopped    FindingCode = "change_log_stopped"
	DataBug             FindingCode = "data_bug"
	NoCorruptionChecks  FindingCode = "no_corruption_checks"
	EvenSize            FindingCode = "even_size"
	SharedHost          FindingCode = "shared_host"
)

// A Database is one member's, in bytes. What is not known is zero.
type Database struct {
	Member             string
	Size, InUse, Quota int64
}

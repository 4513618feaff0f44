package change

import (
	"slices"
	"strings"
)

// A Kind is the stable name of what a change does, for programs. docs/commands.md lists them, and none may change.
type Kind string

// The kinds of change on a host.
const (
	Install          Kind = "install"
	Uninstall        Kind = "uninstall"
	Configure        Kind = "configure"
	SetAccess        Kind = "set_access"
	RemoveFile       Kind = "remove_file"
	IssueCertificate Kind = "issue_certificate"
	DeleteData       Kind = "delete_data"
	Start            Kind = "start"
	Stop             Kind = "stop"
	Restart          Kind = "restart"
	TakeOver         Kind = "take_over"
	Drain            Kind = "drain"
	Resume           Kind = "resume"
	Reload           Kind = "reload"
	MoveData         Kind = "move_data"
)

// The kinds of change to a cluster.
const (
	Bootstrap          Kind = "bootstrap"
	ForceNewCluster    Kind = "force_new_cluster"
	AddLearner         Kind = "add_learner"
	Join               Kind = "join"
	Promote            Kind = "promote"
	RemoveMember       Kind = "remove_member"
	TransferLeadership Kind = "transfer_leadership"
	Snapshot           Kind = "snapshot"
	RaftSnapshot       Kind = "raft_snapshot"
	Restore            Kind = "restore"
	Compact            Kind = "compact"
	Defragment         Kind = "defragment"
	DisarmAlarm        Kind = "disarm_alarm"
	RotateCA           Kind = "rotate_ca"
	Revoke             Kind = "revoke"
	Downgrade          Kind = "downgrade"
	CancelDowngrade    Kind = "cancel_downgrade"
)

// The kinds of work on a backup.
const (
	Upload       Kind = "upload"
	Download     Kind = "download"
	Verify       Kind = "verify"
	DeleteBackup Kind = "delete_backup"
)

// The kinds of change to a cluster's data, and the two that change nothing there.
const (
	SetKey      Kind = "set_key"
	DeleteKey   Kind = "delete_key"
	SetRole     Kind = "set_role"
	DeleteRole  Kind = "delete_role"
	SetUser     Kind = "set_user"
	SetPassword Kind = "set_password"
	ReplaceUser Kind = "replace_user"
	DeleteUser  Kind = "delete_user"
	EnableAuth  Kind = "enable_auth"
	DisableAuth Kind = "disable_auth"
	Wait        Kind = "wait"
	Forget      Kind = "forget"
)

// Label puts a member's label before the subjects and the summaries of the member's changes.
func Label(label string, changes []Change) []Change {
	for i, c := range changes {
		if c.Summary != "" {
			changes[i].Subject, changes[i].Summary = label+": "+c.Subject, label+": "+c.Summary
		}
	}
	return changes
}

// Members returns the labels of the members that a subject names. A step names its members, and Label names one.
func Members(subject string) []string {
	members, _, _ := strings.Cut(subject, ": ")
	return strings.Split(members, ", ")
}

// Irreversible reports whether no later run can undo a change of this kind.
func (k Kind) Irreversible() bool {
	return slices.Contains([]Kind{DeleteData, DeleteBackup, ForceNewCluster, RemoveMember, Restore, Compact, Revoke, DeleteKey, DeleteRole, DeleteUser}, k)
}

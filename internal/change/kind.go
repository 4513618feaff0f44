package change

import (
	"slices"
	"strings"
)

// A Kind is the stable name of what a change does, for programs. None may change. docs/reference/codes.md is generated from these constants.
type Kind string

// The kinds of change on a host.
const (
	Install          Kind = "install"           // Installs etcd's programs or its image.
	Uninstall        Kind = "uninstall"         // Removes programs, an image, or a member's definition.
	Configure        Kind = "configure"         // Writes a file, a directory, a user or a unit.
	SetAccess        Kind = "set_access"        // Gives a file a new owner or mode.
	RemoveFile       Kind = "remove_file"       // Removes a file.
	IssueCertificate Kind = "issue_certificate" // Issues or renews a certificate.
	DeleteData       Kind = "delete_data"       // Deletes a member's data.
	Start            Kind = "start"             // Starts a member.
	Stop             Kind = "stop"              // Stops a member.
	Restart          Kind = "restart"           // Restarts a member, also for an upgrade.
	TakeOver         Kind = "take_over"         // Takes a member over from another tool.
	Drain            Kind = "drain"             // Stops a member, and keeps it stopped.
	Resume           Kind = "resume"            // Starts a drained member.
	Reload           Kind = "reload"            // Reloads another program's unit.
	MoveData         Kind = "move_data"         // Moves a member's data or log.
)

// The kinds of change to a cluster.
const (
	Bootstrap          Kind = "bootstrap"           // Creates a new cluster.
	ForceNewCluster    Kind = "force_new_cluster"   // Starts a service as the only member of its cluster.
	AddLearner         Kind = "add_learner"         // Adds a learner to the member list.
	Join               Kind = "join"                // Starts a member that was added.
	Promote            Kind = "promote"             // Makes a learner a voter.
	RemoveMember       Kind = "remove_member"       // Removes a member from the member list.
	TransferLeadership Kind = "transfer_leadership" // Makes another member the leader.
	Snapshot           Kind = "snapshot"            // Saves a snapshot of the database.
	RaftSnapshot       Kind = "raft_snapshot"       // Makes etcd take a Raft snapshot.
	Restore            Kind = "restore"             // Replaces the cluster's data.
	Compact            Kind = "compact"             // Drops the history of the keys.
	Defragment         Kind = "defragment"          // Gives a database's free space back.
	DisarmAlarm        Kind = "disarm_alarm"        // Turns an alarm off.
	RotateCA           Kind = "rotate_ca"           // Is a step between the restarts of a rotation.
	Revoke             Kind = "revoke"              // Revokes client certificates.
	Downgrade          Kind = "downgrade"           // Enables etcd's downgrade.
	CancelDowngrade    Kind = "cancel_downgrade"    // Cancels a downgrade.
)

// The kinds of work on a backup.
const (
	Upload       Kind = "upload"        // Uploads a backup to a store.
	Download     Kind = "download"      // Downloads a snapshot.
	Verify       Kind = "verify"        // Checks a snapshot.
	DeleteBackup Kind = "delete_backup" // Deletes old backups.
)

// The kinds of change to a cluster's data, and the two that change nothing there.
const (
	SetKey      Kind = "set_key"      // Writes keys.
	DeleteKey   Kind = "delete_key"   // Deletes keys.
	SetRole     Kind = "set_role"     // Creates a role, or changes its permissions.
	DeleteRole  Kind = "delete_role"  // Deletes a role.
	SetUser     Kind = "set_user"     // Creates a user, or changes its roles.
	SetPassword Kind = "set_password" // Sets a user's password.
	ReplaceUser Kind = "replace_user" // Deletes a user and creates it again.
	DeleteUser  Kind = "delete_user"  // Deletes a user.
	EnableAuth  Kind = "enable_auth"  // Turns auth on.
	DisableAuth Kind = "disable_auth" // Turns auth off.
	Wait        Kind = "wait"         // Waits, and changes nothing.
	Forget      Kind = "forget"       // Takes a block out of the record.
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

// Package templates holds the files that etcdform writes to hosts.
package templates

import _ "embed"

// Service is the text/template of a member's systemd unit. Package
// providers/systemd supplies its data and its quoting functions.
//
//go:embed etcd.service
var Service string

// BackupService and BackupTimer are the text/templates of the units that run a
// backup. Package providers/systemd renders them.
var (
	//go:embed backup.service
	BackupService string
	//go:embed backup.timer
	BackupTimer string
)

// BackupScript is the text/template of the shell script that takes a backup.
// Package resources/cluster renders it.
//
//go:embed backup.sh
var BackupScript string

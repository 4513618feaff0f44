package config

import (
	"path"
	"regexp"
	"slices"

	"github.com/etcdform/etcdform/providers/systemd"
)

var (
	backupName = regexp.MustCompile(`^\w[\w-]*$`)
	// commonDirectories would break a host if they were closed to all but root.
	commonDirectories = []string{
		"/", "/bin", "/dev", "/etc", "/home", "/lib", "/media", "/mnt", "/opt", "/opt/etcdform", "/run", "/sbin", "/srv", "/tmp",
		"/usr", "/usr/local", "/var", "/var/backups", "/var/cache", "/var/lib", "/var/log", "/var/tmp",
	}
)

// Backup is an etcd_backup block.
type Backup struct {
	*Block
	Name, Cluster, Schedule, Directory string
	Keep                               int
}

func decodeBackup(r *reader) {
	b := &Backup{
		Block: r.resource(), Name: r.block.Name, Cluster: r.reference("cluster"),
		Schedule: r.text("schedule"), Keep: r.integer("keep"),
	}
	if !r.has("cluster") {
		r.errorf("", "Missing cluster", "Name the cluster to back up, as in cluster = etcd_cluster.NAME.")
	}
	if r.has("on") {
		r.errorf("on", "on does not apply to a backup", "It runs on the host of each member of its cluster.")
	}
	if !backupName.MatchString(b.Name) {
		r.errorf("", "Invalid backup name", "A backup's name may hold only letters, digits, _ and after the first character -.")
	}
	sameName := func(other *Backup) bool { return other.Name == b.Name && other.Cluster == b.Cluster }
	if at := slices.IndexFunc(r.config.Backups, sameName); at >= 0 {
		r.errorf("", "Duplicate backup",
			"%s has the name %s too, and hosts know a cluster's backups by their names.", r.config.Backups[at].Address, b.Name)
	}
	r.invalidIf("schedule", systemd.CheckSchedule(b.Schedule))
	if given := r.hostPath("directory"); given != "" {
		b.Directory = given
	} else if c := r.config.Cluster(b.Cluster); c != nil {
		b.Directory = path.Join("/var/backups/etcd", c.Spec.Name)
	}
	if slices.Contains(commonDirectories, b.Directory) {
		r.invalid("directory", "The directory gets mode 0700, and others need %s. Name one inside it.", b.Directory)
	}
	r.config.Backups = append(r.config.Backups, b)
}

package config

import (
	"context"
	"math"
	"path"
	"regexp"
	"slices"

	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/status"
	"github.com/etcdform/etcdform/providers/systemd"
	"github.com/etcdform/etcdform/resources/cluster"
)

var (
	backupAttributes = []string{"cluster", "schedule", "directory", "keep"}
	backupName       = regexp.MustCompile(`^\w[\w-]*$`)
	// commonDirectories would break a host if they were closed to all but root.
	commonDirectories = []string{
		"/", "/bin", "/dev", "/etc", "/home", "/lib", "/media", "/mnt", "/opt", "/opt/etcdform", "/run", "/sbin", "/srv", "/tmp",
		"/usr", "/usr/local", "/var", "/var/backups", "/var/cache", "/var/lib", "/var/log", "/var/tmp",
	}
)

type backup struct {
	*resource
	name, cluster, schedule, directory string
	keep                               int
}

func decodeBackup(r *reader) {
	b := &backup{
		resource: r.resource(), name: r.block.Name, cluster: r.reference("cluster", "etcd_cluster"),
		schedule: r.text("schedule", "daily"), keep: r.integer("keep", 7, 1, math.MaxInt32),
	}
	if !r.has("cluster") {
		r.errorf("", "Missing cluster", "Name the cluster to back up, as in cluster = etcd_cluster.NAME.")
	}
	if r.has("on") {
		r.errorf("on", "on does not apply to a backup", "It runs on the host of each member of its cluster.")
	}
	if !backupName.MatchString(b.name) {
		r.errorf("", "Invalid backup name", "A backup's name may hold only letters, digits, _ and after the first character -.")
	}
	if at := slices.IndexFunc(r.config.backups, func(other *backup) bool { return other.name == b.name && other.cluster == b.cluster }); at >= 0 {
		r.errorf("", "Duplicate backup", "%s has the name %s too, and hosts know a cluster's backups by their names.", r.config.backups[at].Address, b.name)
	}
	if err := systemd.CheckSchedule(b.schedule); err != nil {
		r.invalid("schedule", "%v.", err)
	}
	if given := r.hostPath("directory"); given != "" {
		b.directory = given
	} else if c := r.config.cluster(b.cluster); c != nil {
		b.directory = path.Join("/var/backups/etcd", c.name)
	}
	if slices.Contains(commonDirectories, b.directory) {
		r.invalid("directory", "The directory gets mode 0700, and others need %s. Name one inside it.", b.directory)
	}
	r.config.backups = append(r.config.backups, b)
}

func (r *Run) addBackups() {
	for _, b := range r.config.backups {
		if !r.covers(b.resource) {
			continue
		}
		node := r.addNode(r.bindBackup(b), r.dataBlock(b.resource, connection{cluster: b.cluster}))
		at := slices.IndexFunc(r.servers, func(s server) bool { return s.resource == r.clusters[b.cluster] })
		node.After = []*engine.Node{r.servers[at].node}
	}
}

func (r *Run) bindBackup(b *backup) *cluster.Backup {
	return &cluster.Backup{
		Address: b.Address, Name: b.name, Cluster: r.clusters[b.cluster], Schedule: b.schedule, Directory: b.directory, Keep: b.keep,
	}
}

// backupStatus covers all of a cluster's backups, targeted or not.
func (r *Run) backupStatus(ctx context.Context, s server) (rows []status.Backup) {
	for _, b := range r.config.backups {
		if s.cluster != nil && s.cluster.Address == b.cluster {
			rows = append(rows, r.bindBackup(b).Status(ctx)...)
		}
	}
	return rows
}

package etcdform

import (
	"context"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/run"
	"github.com/etcdform/etcdform/internal/status"
)

// StatusOptions narrows [Config.Status].
type StatusOptions struct {
	// Targets are the addresses to report on. None means all.
	Targets []string
	// Cluster is the name or address of the one cluster to report on. Empty means all.
	Cluster string
	// Wait is how long to observe again while a cluster is unhealthy.
	Wait time.Duration

	_ struct{}
}

// StatusResult is the state of the declared members.
type StatusResult struct {
	Format   int       `json:"format"`
	Clusters []Cluster `json:"clusters"`
	// Warnings have no bearing on health, such as that the record cannot be used.
	Warnings []string `json:"warnings,omitempty"`
	// Unreachable are the hosts that could not be logged in to.
	Unreachable []HostFailure `json:"unreachable,omitempty"`
	// Error says why the members could not be observed.
	Error string `json:"error,omitempty"`
	// Code is the [ErrorCode] of Error.
	Code string `json:"code,omitempty"`
}

// Cluster is one group of members.
type Cluster struct {
	Name    string   `json:"name"`
	Healthy bool     `json:"healthy"`
	Members []Member `json:"members"`
	// Problems make the cluster unhealthy, beyond its members' own.
	Problems []string `json:"problems,omitempty"`
	// Backups have no bearing on Healthy.
	Backups []Backup `json:"backups,omitempty"`
	// Stores have no bearing on Healthy either.
	Stores []Store `json:"stores,omitempty"`
	// Certificates are those of the clients, and have no bearing on Healthy.
	Certificates []Certificate `json:"certificates,omitempty"`
	// Authorities are the members' CAs. In a rotation each side has two.
	Authorities []Authority `json:"authorities,omitempty"`
	// Rotation is the phase of a rotation of the CAs: "trust_both", "use_new" or "drop_old". It is empty without one.
	Rotation string `json:"rotation,omitempty"`
	// Revoked counts the client certificates that have been revoked.
	Revoked int `json:"revoked,omitempty"`
	// Notes tell of changes that have begun and not ended, and have no bearing on Healthy.
	Notes []string `json:"notes,omitempty"`
}

// Authority is a CA of a cluster.
type Authority struct {
	// Side is "client" or "peer".
	Side       string    `json:"side"`
	Name       string    `json:"name"`
	Generation int       `json:"generation"`
	Expiry     time.Time `json:"expiry"`
}

// Certificate is one etcd_certificate on its client's host.
type Certificate struct {
	Address string `json:"address"`
	Host    string `json:"host"`
	File    string `json:"file"`
	// CommonName and Expiry are those in File, and empty if it could not be read.
	CommonName string     `json:"common_name"`
	Expiry     *time.Time `json:"expiry"`
	// Detail says what is wrong, if anything.
	Detail string `json:"detail"`
}

// Backup is one etcd_backup on one member's host.
type Backup struct {
	Name   string `json:"name"`
	Member string `json:"member"`
	Host   string `json:"host"`
	// File, Time and AgeSeconds are the newest snapshot's, and empty without one.
	File       string     `json:"file"`
	Time       *time.Time `json:"time"`
	AgeSeconds *int64     `json:"age_seconds"`
	// LastRunFailed knows only of runs since the host booted.
	LastRunFailed bool `json:"last_run_failed"`
	// Detail says what is wrong, if anything.
	Detail string `json:"detail"`
}

// Store is one etcd_backup_store.
type Store struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	// ID, Time and AgeSeconds are the newest proven backup's, and empty without one.
	ID         string     `json:"id"`
	Time       *time.Time `json:"time"`
	AgeSeconds *int64     `json:"age_seconds"`
	// Detail says what is wrong, if anything.
	Detail string `json:"detail"`
}

// Member is one etcd server. What could not be learned is empty.
type Member struct {
	Name string `json:"name"`
	// ID is in hexadecimal, as etcdctl prints it.
	ID       string   `json:"id"`
	Host     string   `json:"host"`
	Endpoint string   `json:"endpoint"`
	Version  string   `json:"version"`
	Role     Role     `json:"role"`
	Health   Health   `json:"health"`
	Alarms   []string `json:"alarms"`
	// DBSize is in bytes.
	DBSize int64 `json:"db_size"`
	// CertificateExpiry is the earliest of the member's, and nil without TLS.
	CertificateExpiry *time.Time `json:"certificate_expiry"`
	// Detail says why a member is not healthy.
	Detail string `json:"detail"`
}

// Role is a member's part in its cluster.
type Role string

// The roles.
const (
	Leader   Role = "leader"
	Follower Role = "follower"
	Learner  Role = "learner"
)

// Health is the state of a member.
type Health string

// The states of a member.
const (
	// Healthy members serve a linearizable read.
	Healthy   Health = "healthy"
	Unhealthy Health = "unhealthy"
	// NoQuorum is a member that runs and cannot reach enough of its peers.
	NoQuorum Health = "no quorum"
	Stopped  Health = "stopped"
	// Drained is a member that stays stopped until [Config.ResumeMember].
	Drained Health = "drained"
	// Absent is a member that its host does not have.
	Absent Health = "absent"
	// Unreachable is a member that could not be observed.
	Unreachable Health = "unreachable"
)

// Healthy reports whether the members could be observed and every cluster is
// healthy.
func (r *StatusResult) Healthy() bool {
	return r.Error == "" && !slices.ContainsFunc(r.Clusters, func(c Cluster) bool { return !c.Healthy })
}

// Status observes the declared members, and writes nothing to any host. An
// unhealthy cluster is not an error, nor is a record that cannot be used.
// The result is never nil.
func (c *Config) Status(ctx context.Context, o StatusOptions) (*StatusResult, error) {
	deadline, options := time.Now().Add(o.Wait), c.clusterOptions(ClusterOptions{Cluster: o.Cluster, Targets: o.Targets})
	// Each round logs in to every host again, so the rounds grow rarer.
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		report, err := run.Status(ctx, c.loaded, options)
		if err != nil {
			err = c.secrets.error(err)
			return &StatusResult{Format: Format, Clusters: []Cluster{}, Error: err.Error(), Code: ErrorCode(err)}, err
		}
		result := c.secrets.status(report)
		lockedOut := slices.ContainsFunc(report.Unreachable, func(h run.Unreachable) bool { return h.Lasting })
		if result.Healthy() || lockedOut || !time.Now().Before(deadline) {
			return result, nil
		}
		// The next round reports a cancellation.
		_ = change.Sleep(ctx, min(pause, time.Until(deadline)))
	}
}

func (f secretFilter) status(report run.Report[status.Cluster]) *StatusResult {
	result := &StatusResult{Format: Format, Clusters: []Cluster{}, Unreachable: f.hosts(report.Unreachable)}
	for _, cluster := range report.Clusters {
		result.Clusters = append(result.Clusters, f.cluster(cluster))
	}
	result.Warnings = f.texts(report.Warnings)
	return result
}

func (f secretFilter) cluster(c status.Cluster) Cluster {
	cluster := Cluster{Name: f.Text(c.Name), Healthy: c.Healthy, Members: make([]Member, len(c.Members))}
	cluster.Problems, cluster.Notes = f.texts(c.Problems), f.texts(c.Notes)
	cluster.Rotation, cluster.Revoked = c.Rotation, c.Revoked
	for _, ca := range c.Authorities {
		cluster.Authorities = append(cluster.Authorities, Authority{Side: ca.Side, Name: f.Text(ca.Name), Generation: ca.Generation, Expiry: ca.Expiry.UTC()})
	}
	for i, m := range c.Members {
		cluster.Members[i] = Member{
			Name: f.Text(m.Name), ID: m.ID, Host: f.Text(m.Host), Endpoint: f.Text(m.Endpoint),
			Version: m.Version, Role: Role(m.Role), Health: Health(m.Health), Alarms: append([]string{}, m.Alarms...),
			DBSize: m.DBSize, Detail: f.Text(m.Detail),
		}
		if !m.CertificateExpiry.IsZero() {
			cluster.Members[i].CertificateExpiry = new(m.CertificateExpiry.UTC())
		}
	}
	for _, client := range c.Certificates {
		certificate := Certificate{
			Address: f.Text(client.Address), Host: f.Text(client.Host), File: f.Text(client.File),
			CommonName: f.Text(client.CommonName), Detail: f.Text(client.Detail),
		}
		if !client.Expiry.IsZero() {
			certificate.Expiry = new(client.Expiry.UTC())
		}
		cluster.Certificates = append(cluster.Certificates, certificate)
	}
	for _, b := range c.Backups {
		backup := Backup{
			Name: f.Text(b.Name), Member: f.Text(b.Member), Host: f.Text(b.Host), File: f.Text(b.File),
			LastRunFailed: b.Failed, Detail: f.Text(b.Detail),
		}
		backup.Time, backup.AgeSeconds = timeAndAge(b.Newest)
		cluster.Backups = append(cluster.Backups, backup)
	}
	for _, s := range c.Stores {
		store := Store{Name: f.Text(s.Name), URL: f.Text(s.URL), ID: s.ID, Detail: f.Text(s.Detail)}
		store.Time, store.AgeSeconds = timeAndAge(s.Newest)
		cluster.Stores = append(cluster.Stores, store)
	}
	return cluster
}

func timeAndAge(t time.Time) (*time.Time, *int64) {
	if t.IsZero() {
		return nil, nil
	}
	return &t, new(int64(max(0, time.Since(t).Seconds())))
}

package etcdform

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/etcdform/etcdform/internal/adopt"
	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/localfs"
	"github.com/etcdform/etcdform/internal/run"
	"github.com/etcdform/etcdform/internal/spec"
)

// ImportOptions say what [Config.Import] reads and writes.
type ImportOptions struct {
	// Out is the absolute path of the file to write. It must not exist.
	Out string
	// Hosts, each as [USER@]HOST[:PORT], are read beside those that the configuration declares. With neither, this machine is.
	Hosts []string
	// Name is that of the etcd_cluster, or of the first of several. It defaults to "main".
	Name string
	// Cluster is the name or the ID of the one cluster to import. Empty means all that the hosts run.
	Cluster string

	_ struct{}
}

// ImportResult describes the file that [Config.Import] has written.
type ImportResult struct {
	Format   int               `json:"format"`
	File     string            `json:"file"`
	Clusters []ImportedCluster `json:"clusters"`
	// Variables are the secrets that the file declares. Each needs a value before Apply.
	Variables []string `json:"variables,omitempty"`
	// Warnings say what was left out, and what could still bring an old owner back.
	Warnings []string `json:"warnings,omitempty"`
	// Unreachable are the hosts that could not be logged in to.
	Unreachable []HostFailure `json:"unreachable,omitempty"`
	// Error says why no file was written.
	Error string `json:"error,omitempty"`
	// Code is the [ErrorCode] of Error.
	Code string `json:"code,omitempty"`
}

// ImportedCluster is one etcd_cluster of the file.
type ImportedCluster struct {
	Name    string           `json:"name"`
	ID      string           `json:"id"`
	Version string           `json:"version"`
	Members []ImportedMember `json:"members"`
	TLS     bool             `json:"tls"`
	// IssuesCertificates is true if etcdform has found the CA's private key, and takes over the certificates too.
	IssuesCertificates bool `json:"issues_certificates"`
}

// ImportedMember is one member block of the file.
type ImportedMember struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	Host string `json:"host"`
	// Owner is the unit, the container or the static pod that runs the member now, in words for people.
	Owner string `json:"owner"`
}

// Import writes a file that describes the clusters which other tools run on the hosts. It changes nothing on a host: the
// next [Config.Apply] of that file takes the clusters over. Where there are no files yet, [Load] with ObserveOnly and no
// Paths gives a Config to call it on.
func (c *Config) Import(ctx context.Context, o ImportOptions) (*ImportResult, error) {
	result := &ImportResult{Format: Format, Clusters: []ImportedCluster{}}
	found, unreachable, err := c.runImport(ctx, o)
	result.Unreachable = c.secrets.hosts(unreachable)
	if err != nil {
		err = c.secrets.error(err)
		result.Error, result.Code = err.Error(), ErrorCode(err)
		return result, err
	}
	result.File, result.Variables = o.Out, found.Variables
	result.Warnings = c.secrets.texts(found.Warnings)
	for _, from := range found.Clusters {
		cluster := ImportedCluster{Name: from.Name, ID: from.ID, Version: from.Version, TLS: from.TLS, IssuesCertificates: from.IssuesCertificates}
		for _, m := range from.Members {
			cluster.Members = append(cluster.Members, ImportedMember(m))
		}
		result.Clusters = append(result.Clusters, cluster)
	}
	return result, nil
}

func (c *Config) runImport(ctx context.Context, o ImportOptions) (found adopt.Result, unreachable []run.Unreachable, err error) {
	if !filepath.IsAbs(o.Out) {
		return found, nil, change.Refuse(hint.Out+" needs the absolute path of a new file, and is %q", o.Out)
	}
	if _, err := os.Lstat(o.Out); err == nil {
		return found, nil, refuseOverwrite(o.Out)
	}
	if _, err := os.Stat(filepath.Dir(o.Out)); err != nil {
		return found, nil, change.Refuse("%s cannot be written: %w", o.Out, err)
	}
	hosts := make([]*spec.Host, len(o.Hosts))
	for i, text := range o.Hosts {
		if hosts[i], err = config.ParseHost(text); err != nil {
			return found, nil, change.Refuse("%w", err)
		}
	}
	options := c.run
	options.Cluster = o.Cluster
	if found, unreachable, err = run.Import(ctx, c.loaded, options, hosts, o.Name); err != nil {
		return found, unreachable, err
	}
	if err = localfs.Create(o.Out, found.Text); errors.Is(err, fs.ErrExist) {
		err = refuseOverwrite(o.Out)
	}
	return found, unreachable, err
}

func refuseOverwrite(file string) error {
	return change.Refuse("%s exists, and import overwrites no file: give "+hint.Out+" another name", file)
}

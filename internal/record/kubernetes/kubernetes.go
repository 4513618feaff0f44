// Package kubernetes keeps records in Secrets, and locks in Leases.
package kubernetes

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/record/remote"
)

// secretKey is where a Secret holds the record.
const secretKey = "record.json.gz"

// The labels that make an object a workspace's.
const (
	manager        = "etcdform"
	suffixLabel    = record.OwnLabels + "secret-suffix"
	workspaceLabel = record.OwnLabels + "workspace"
)

type secret struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Type              string            `json:"type,omitempty"`
	Data              map[string][]byte `json:"data,omitempty"`
}

type backend struct {
	remote.Records
	api               api
	namespace, suffix string
	labels            map[string]string
}

// Open reads the credentials, and does not connect yet.
func Open(c record.Kubernetes) (record.Backend, error) { return open(c, podAccountDir) }

func open(c record.Kubernetes, accountDir string) (record.Backend, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	config, namespace, err := login(c, accountDir)
	if err != nil {
		return nil, err
	}
	b := &backend{namespace: namespace, suffix: c.SecretSuffix, labels: maps.Clone(c.Labels)}
	b.Store = b
	if b.api, err = newAPI(config); err != nil {
		return nil, fmt.Errorf("cannot use the credentials for %s: %w", config.Host, err)
	}
	return b, nil
}

func (b *backend) Close() error {
	utilnet.CloseIdleConnectionsFor(b.api.client.Transport)
	return nil
}

// name is unambiguous because neither a suffix nor a workspace has a dot.
func (b *backend) name(workspace string) string {
	return manager + "." + b.suffix + "." + workspace
}

func (b *backend) secrets() string { return "/api/v1/namespaces/" + b.namespace + "/secrets" }

func (b *backend) Place(workspace string) string {
	return "the Secret " + b.namespace + "/" + b.name(workspace)
}

// claim names and labels an object that was read, or found missing, so that it
// can be saved. It refuses an object that is not etcdform's.
func (b *backend) claim(kind, workspace string, object *metav1.ObjectMeta) error {
	if object.ResourceVersion != "" && object.Labels[record.ManagerLabel] != manager {
		return fmt.Errorf("a %s of that name lacks the label %s=%s, so %w: choose another secret_suffix",
			kind, record.ManagerLabel, manager, record.ErrForeign)
	}
	object.Name, object.ManagedFields = b.name(workspace), nil
	for key, value := range b.labels {
		metav1.SetMetaDataLabel(object, key, value)
	}
	metav1.SetMetaDataLabel(object, record.ManagerLabel, manager)
	metav1.SetMetaDataLabel(object, suffixLabel, b.suffix)
	metav1.SetMetaDataLabel(object, workspaceLabel, workspace)
	return nil
}

func (b *backend) Load(ctx context.Context, workspace string) (remote.Slot, error) {
	s := &secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, Data: map[string][]byte{}}
	if _, err := b.api.get(ctx, b.secrets(), b.name(workspace), s); err != nil {
		return remote.Slot{}, err
	}
	if err := b.claim("Secret", workspace, &s.ObjectMeta); err != nil {
		return remote.Slot{}, err
	}
	return remote.Slot{
		Exists: s.ResourceVersion != "",
		Packed: s.Data[secretKey],
		Write: func(ctx context.Context, packed []byte) error {
			s.Data[secretKey] = packed
			return b.api.save(ctx, b.secrets(), s)
		},
		Remove: func(ctx context.Context) error { return b.api.remove(ctx, b.secrets(), s) },
	}, nil
}

func (b *backend) Workspaces(ctx context.Context) ([]string, error) {
	if err := b.api.logIn(ctx); err != nil {
		return nil, fmt.Errorf("list the records: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, remote.CallLimit)
	defer cancel()
	var list metav1.PartialObjectMetadataList
	query := url.Values{"labelSelector": {record.ManagerLabel + "=" + manager + "," + suffixLabel + "=" + b.suffix}}
	if _, err := b.api.do(ctx, apiRequest{method: http.MethodGet, path: b.secrets(), query: query, into: &list}); err != nil {
		return nil, fmt.Errorf("list the records: %w", err)
	}
	var names []string
	for _, s := range list.Items {
		// A copy under another name has the labels too.
		if workspace := s.Labels[workspaceLabel]; s.Name == b.name(workspace) {
			names = append(names, workspace)
		}
	}
	slices.Sort(names)
	return names, nil
}

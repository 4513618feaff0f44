package record

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// secretKey is where a Secret holds the record.
const secretKey = "record.json.gz"

type secret struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Type              string            `json:"type,omitempty"`
	Data              map[string][]byte `json:"data,omitempty"`
}

type kubeBackend struct {
	remote
	api               kubeAPI
	namespace, suffix string
	labels            map[string]string
}

// Open reads the credentials, and does not connect yet.
func (c Kubernetes) Open() (Backend, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	config, namespace, err := c.login()
	if err != nil {
		return nil, err
	}
	b := &kubeBackend{namespace: namespace, suffix: c.SecretSuffix, labels: maps.Clone(c.Labels)}
	b.store = b
	if b.api, err = newKubeAPI(config); err != nil {
		return nil, fmt.Errorf("cannot use the credentials for %s: %w", config.Host, err)
	}
	return b, nil
}

// Close implements Backend.
func (b *kubeBackend) Close() error {
	utilnet.CloseIdleConnectionsFor(b.api.client.Transport)
	return nil
}

// name is unambiguous because neither a suffix nor a workspace has a dot.
func (b *kubeBackend) name(workspace string) string {
	return manager + "." + b.suffix + "." + workspace
}

func (b *kubeBackend) secrets() string { return "/api/v1/namespaces/" + b.namespace + "/secrets" }

func (b *kubeBackend) place(workspace string) string {
	return "the Secret " + b.namespace + "/" + b.name(workspace)
}

// claim names and labels an object that was read, or found missing, so that it
// can be saved. It refuses another's.
func (b *kubeBackend) claim(kind, workspace string, object *metav1.ObjectMeta) error {
	if object.ResourceVersion != "" && object.Labels[managerLabel] != manager {
		return fmt.Errorf("a %s of that name lacks the label %s=%s, so %w: choose another secret_suffix",
			kind, managerLabel, manager, ErrForeign)
	}
	object.Name, object.ManagedFields = b.name(workspace), nil
	for key, value := range b.labels {
		metav1.SetMetaDataLabel(object, key, value)
	}
	metav1.SetMetaDataLabel(object, managerLabel, manager)
	metav1.SetMetaDataLabel(object, suffixLabel, b.suffix)
	metav1.SetMetaDataLabel(object, workspaceLabel, workspace)
	return nil
}

func (b *kubeBackend) load(ctx context.Context, workspace string) (slot, error) {
	s := &secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, Data: map[string][]byte{}}
	if _, err := b.api.get(ctx, b.secrets(), b.name(workspace), s); err != nil {
		return slot{}, err
	}
	if err := b.claim("Secret", workspace, &s.ObjectMeta); err != nil {
		return slot{}, err
	}
	return slot{
		exists: s.ResourceVersion != "",
		packed: s.Data[secretKey],
		write: func(ctx context.Context, packed []byte) error {
			s.Data[secretKey] = packed
			return b.api.save(ctx, b.secrets(), s)
		},
		remove: func(ctx context.Context) error { return b.api.remove(ctx, b.secrets(), s) },
	}, nil
}

// Workspaces implements Backend.
func (b *kubeBackend) Workspaces(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	found, err := b.api.list(ctx, b.secrets(), managerLabel+"="+manager+","+suffixLabel+"="+b.suffix)
	var names []string
	for _, s := range found {
		// A copy under another name has the labels too.
		if workspace := s.Labels[workspaceLabel]; s.Name == b.name(workspace) {
			names = append(names, workspace)
		}
	}
	slices.Sort(names)
	return names, err
}

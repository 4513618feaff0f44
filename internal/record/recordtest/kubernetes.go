package recordtest

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/test/rig"
)

// Secrets is the collection in which OnKubernetes keeps records.
const Secrets = "/api/v1/namespaces/" + rig.KubeNamespace + "/secrets"

// OnKubernetes returns a Subject with a secret_suffix of its own.
func OnKubernetes(t *testing.T, k *rig.Kube) Subject {
	suffix := strings.ToLower(rand.Text())
	name := func(workspace string) string { return "etcdform." + suffix + "." + workspace }
	return Subject{
		Config: Config{Kubernetes: &record.Kubernetes{Kubeconfig: k.Kubeconfig, SecretSuffix: suffix}},
		Plant: func(workspace string, stored []byte) {
			Is(t, k.Do(http.MethodPost, Secrets, rig.KubeObject{
				Metadata: rig.KubeMetadata{Name: name(workspace), Labels: map[string]string{"app.kubernetes.io/managed-by": "etcdform"}},
				Data:     map[string][]byte{"record.json.gz": stored},
			}, nil), nil)
		},
		Stored: func(workspace string) []byte {
			var secret rig.KubeObject
			Is(t, k.Do(http.MethodGet, Secrets+"/"+name(workspace), nil, &secret), nil)
			return secret.Data["record.json.gz"]
		},
	}
}

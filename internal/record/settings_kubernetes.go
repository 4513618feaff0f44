package record

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// Kubernetes describes a Backend in a namespace. A workspace's Secret and Lease
// are both named etcdform.SUFFIX.WORKSPACE.
type Kubernetes struct {
	// Kubeconfig defaults to $KUBECONFIG, and then to $HOME/.kube/config.
	Kubeconfig string
	// Context defaults to the kubeconfig's current one.
	Context string
	// InCluster uses the pod's service account. It is never assumed.
	InCluster bool
	// Namespace defaults to the context's or the pod's.
	Namespace string
	// SecretSuffix is required. It tells configurations in one namespace apart.
	SecretSuffix string
	// Labels are added to what is written.
	Labels map[string]string
	// Getenv is the only way to the environment. Nil means an empty one.
	Getenv func(string) string
}

// The labels that etcdform sets itself: ManagerLabel, and all that begin with OwnLabels.
const (
	ManagerLabel = "app.kubernetes.io/managed-by"
	OwnLabels    = "etcdform/"
)

const labelRule = "at most 63 letters, digits, '-', '_' or '.', and begin and end with a letter or a digit"

// Validate reads no file, and returns a *SettingError.
func (c Kubernetes) Validate() error {
	if c.InCluster && c.Kubeconfig+c.Context != "" {
		return BadSetting("in_cluster", "excludes a kubeconfig and a context")
	}
	if err := ValidateName("secret_suffix", c.SecretSuffix); err != nil {
		return err
	}
	if err := ValidateName("namespace", c.Namespace); err != nil && c.Namespace != "" {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		switch value := c.Labels[key]; {
		case key == ManagerLabel || strings.HasPrefix(key, OwnLabels):
			return BadSetting("labels", "has the key %q, which is reserved for etcdform", key)
		case len(content.IsLabelKey(key)) > 0:
			return BadSetting("labels", "has the key %q: after an optional DNS name and '/', a key must be %s", key, labelRule)
		case len(content.IsLabelValue(value)) > 0:
			return BadSetting("labels", "has the value %q: a value must be %s", value, labelRule)
		}
	}
	return nil
}

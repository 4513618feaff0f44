package record

import (
	"maps"
	"regexp"
	"slices"
	"strings"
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

	// accountDir stands in for the pod's service account directory.
	accountDir string
}

// The labels that make an object a workspace's.
const (
	managerLabel   = "app.kubernetes.io/managed-by"
	ownLabels      = "etcdform/"
	suffixLabel    = ownLabels + "secret-suffix"
	workspaceLabel = ownLabels + "workspace"
	manager        = "etcdform"
)

var (
	labelWord   = regexp.MustCompile(`^[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$`)
	labelDomain = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
)

const labelRule = "at most 63 letters, digits, '-', '_' or '.', and begin and end with a letter or a digit"

// Validate reads no file, and returns a *SettingError.
func (c Kubernetes) Validate() error {
	if c.InCluster && c.Kubeconfig+c.Context != "" {
		return badSetting("in_cluster", "excludes a kubeconfig and a context")
	}
	if err := validateName("secret_suffix", c.SecretSuffix); err != nil {
		return err
	}
	if err := validateName("namespace", c.Namespace); err != nil && c.Namespace != "" {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		switch value := c.Labels[key]; {
		case key == managerLabel || strings.HasPrefix(key, ownLabels):
			return badSetting("labels", "has the key %q, which is reserved for etcdform", key)
		case !validLabelKey(key):
			return badSetting("labels", "has the key %q: after an optional DNS name and '/', a key must be %s", key, labelRule)
		case value != "" && !labelWord.MatchString(value):
			return badSetting("labels", "has the value %q: a value must be %s", value, labelRule)
		}
	}
	return nil
}

func validLabelKey(key string) bool {
	domain, word, qualified := strings.Cut(key, "/")
	if !qualified {
		return labelWord.MatchString(key)
	}
	return len(domain) <= 253 && labelDomain.MatchString(domain) && labelWord.MatchString(word)
}

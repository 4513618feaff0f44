package record

// WithAccountDir stands a directory in for the pod's service account.
func (c Kubernetes) WithAccountDir(dir string) Kubernetes {
	c.accountDir = dir
	return c
}

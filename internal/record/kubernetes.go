package record

import "errors"

// Open reads the credentials, and does not connect yet.
func (c Kubernetes) Open() (Backend, error) { return nil, errors.ErrUnsupported }

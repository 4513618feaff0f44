package resources

import (
	"context"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
)

// CertificateRemoval deletes the files of a client's certificate. Their directories may not be ours, and stay.
type CertificateRemoval struct {
	Address string
	Host    host.Host
	Files   []string
	// Spared are the files of the certificates that stay on the host.
	Spared []string
	// CheckRevoked, if set, keeps the files until their certificate has been revoked.
	CheckRevoked func() error
}

// Plan implements change.Resource, for a certificate that has left the files.
func (r CertificateRemoval) Plan(ctx context.Context) change.Plan { return r.Destroy(ctx, false) }

// Destroy implements change.Resource.
func (r CertificateRemoval) Destroy(ctx context.Context, _ bool) (plan change.Plan) {
	if r.CheckRevoked != nil {
		plan.Add(r.Address, "", change.Change{Do: func(context.Context) error { return r.CheckRevoked() }})
	}
	for _, file := range r.Files {
		if info, err := r.Host.Stat(ctx, file); err == nil && info.Mode.IsDir() || slices.Contains(r.Spared, file) {
			continue
		}
		switch spared, err := r.keptName(ctx, file); {
		case err != nil:
			return plan.Fail(r.Address, err)
		case spared != "":
			plan.Notef(r.Address, change.Remark, "%s stays, since it is the same file as %s", file, spared)
			continue
		}
		removal, err := converge.Absent(ctx, r.Host, file)
		if err != nil {
			return plan.Fail(r.Address, err)
		}
		plan.Add(r.Address, "", removal...)
	}
	return plan
}

const sameFileScript = `file=$1; shift; for other; do if [ "$file" -ef "$other" ]; then echo "$other"; break; fi; done`

// keptName returns the spared path that leads to the same file through links, or "".
func (r CertificateRemoval) keptName(ctx context.Context, file string) (string, error) {
	if len(r.Spared) == 0 {
		return "", nil
	}
	out, err := r.Host.Run(ctx, append([]string{"sh", "-c", sameFileScript, "sh", file}, r.Spared...)...)
	return strings.TrimSuffix(string(out), "\n"), err
}

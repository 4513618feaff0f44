package backup

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/transport"
)

// backupAccess is how a timer connects and logs in to its member.
type backupAccess struct {
	Endpoint string
	// CA, Cert and Key are files on the host, and empty without TLS.
	CA, Cert, Key string
	// Login is empty, or a file with a user's name, a newline and the password.
	Login string
}

// planAccess goes by the files and not by the running member, so that it gives
// the same answer before and after the cluster's changes. Only a move to https that has stopped half-way counts.
func (b *Timers) planAccess(ctx context.Context, n site.Placement, credentials pki.Credentials) (a backupAccess, changes []change.Change, err error) {
	home, declared := b.home(n.Name), b.declared(n)
	cert, key, login := path.Join(home, "client.crt"), path.Join(home, "client.key"), path.Join(home, "login")
	stage := b.ClusterSpec.TLS.Goal()
	if b.ClusterSpec.TLS.AllowPlaintext != nil && !b.previews() && n.Member.Exists() {
		stage = min(stage, max(transport.Prepared, spec.StageOf(n.Member.CurrentSettings)))
	}
	settings := declared.Settings(stage, n.Member.Facts.Layout)
	a.Endpoint = n.Member.Access(ctx, settings).Client.URL
	brought := spec.Sides[spec.ClientSide].BroughtBy(n.Member.Spec.Settings) && strings.Contains(settings.Text("listen_client_urls"), "https:")
	if (b.ClusterSpec.TLS.Enabled && !strings.HasPrefix(a.Endpoint, "http:")) || brought {
		a.CA = settings.Text("trusted_ca_file")
		if brought {
			// Such a certificate may have any issuer, and need name only the address.
			a.CA, a.Endpoint = settings.Text("cert_file"), declared.URL(true, declared.Address, declared.ClientPort)
		} else if credentials.CA != nil && !credentials.CA.Permits("127.0.0.1") {
			a.Endpoint = declared.URL(true, declared.Address, declared.ClientPort)
		}
		if credentials.CA != nil && n.Member.Spec.Login.CertFile == "" {
			a.Cert, a.Key = cert, key
			if changes, err = b.planCertificate(ctx, n, credentials, a); err != nil {
				return a, nil, err
			}
		} else {
			a.Cert = cmp.Or(n.Member.Spec.Login.CertFile, settings.Text("client_cert_file"), settings.Text("cert_file"))
			a.Key = cmp.Or(n.Member.Spec.Login.KeyFile, settings.Text("client_key_file"), settings.Text("key_file"))
		}
	}
	if isRoot := a.Cert == cert && settings.Bool("client_cert_auth"); !isRoot && n.Member.Spec.Login.Username != "" {
		a.Login = login
		content := n.Member.Spec.Login.Username + "\n" + n.Member.Spec.Login.Password
		write, err := converge.File{Path: login, Content: []byte(content), Mode: 0o600}.Plan(ctx, n.Site)
		if err != nil {
			return a, nil, err
		}
		changes = append(changes, write...)
	}
	for _, file := range []string{cert, key, login} {
		if !slices.Contains([]string{a.Cert, a.Key, a.Login}, file) {
			removal, err := converge.Absent(ctx, n.Site, file)
			if err != nil {
				return a, nil, err
			}
			changes = append(changes, removal...)
		}
	}
	return a, changes, nil
}

// Follow returns the changes that reissue the timers' certificates from other credentials. A step of the cluster makes them.
func (b *Timers) Follow(ctx context.Context, credentials pki.Credentials) ([]change.Change, error) {
	all, err := b.Cluster.Latest(ctx)
	if err != nil {
		return nil, err
	}
	changes, err := site.Map(all, func(n site.Placement) ([]change.Change, error) {
		if n.Member == nil || b.declared(n) == nil {
			return nil, nil
		}
		a := backupAccess{Cert: path.Join(b.home(n.Name), "client.crt"), Key: path.Join(b.home(n.Name), "client.key")}
		if there, err := host.Exists(ctx, n.Site, a.Cert); !there {
			return nil, err
		}
		changes, err := b.planCertificate(ctx, n, credentials, a)
		return change.Label(n.Label(), changes), err
	})
	return slices.Concat(changes...), err
}

func (b *Timers) planCertificate(ctx context.Context, n site.Placement, credentials pki.Credentials, a backupAccess) ([]change.Change, error) {
	files := func(p pki.Pair) []converge.Item {
		return []converge.Item{converge.File{Path: a.Key, Content: p.Key, Mode: 0o600}, converge.File{Path: a.Cert, Content: p.Cert, Mode: 0o600}}
	}
	var pair pki.Pair
	var err error
	if pair.Cert, err = n.Site.ReadFile(ctx, a.Cert); err == nil {
		pair.Key, err = n.Site.ReadFile(ctx, a.Key)
	}
	if host.UnlessAbsent(err) != nil {
		return nil, err
	}
	request := pki.Request{CommonName: "root", Validity: b.ClusterSpec.TLS.Validity, RenewBefore: b.ClusterSpec.TLS.RenewBefore}
	ca, why := credentials.Signer(pair.Cert), credentials.Due(pair, request, time.Now())
	if why == "" {
		return converge.All(ctx, n.Site, files(pair)...)
	}
	summary := "issue the backup's certificate"
	if len(pair.Cert) > 0 {
		summary = "renew the backup's certificate (" + why + ")"
	}
	// Killed between the two files, this leaves a pair that the next run finds damaged.
	return []change.Change{{Kind: change.IssueCertificate, Subject: a.Cert, Summary: summary, Do: func(ctx context.Context) error {
		pair, err := ca.Issue(request, time.Now())
		if err != nil {
			return err
		}
		return converge.Apply(ctx, n.Site, files(pair)...)
	}}}, nil
}

package cluster

import (
	"cmp"
	"context"
	"path"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/pki"
)

// backupAccess is how a backup gets into its member.
type backupAccess struct {
	Endpoint string
	// CA, Cert and Key are files on the host, and empty without TLS.
	CA, Cert, Key string
	// Login is empty, or a file with a user's name, a newline and the password.
	Login string
}

// planAccess goes by the files and not by the running member, so that it gives
// the same answer before and after the cluster's changes.
func (b *Backup) planAccess(ctx context.Context, o *observation, n *node) (a backupAccess, changes []change.Change, err error) {
	home := b.home(n.name)
	cert, key, login := path.Join(home, "client.crt"), path.Join(home, "client.key"), path.Join(home, "login")
	settings := n.wanted.Settings(o.TLS.Enabled, n.Facts.Layout)
	a.Endpoint = n.Access(ctx, settings).Client.URL
	if o.TLS.Enabled {
		a.CA = settings.Text("trusted_ca_file")
		if sides[clientSide].broughtBy(n.Settings) {
			// Such a certificate may have any issuer, and need name only the address.
			a.CA, a.Endpoint = settings.Text("cert_file"), n.wanted.url(true, n.wanted.Address, n.wanted.ClientPort)
		}
		if ca := cmp.Or(o.authorities[clientSide], o.TLS.ClientCA); ca != nil && n.Login.CertFile == "" {
			a.Cert, a.Key = cert, key
			if changes, err = b.planCertificate(ctx, n, ca, a); err != nil {
				return a, nil, err
			}
		} else {
			a.Cert = cmp.Or(n.Login.CertFile, settings.Text("client_cert_file"), settings.Text("cert_file"))
			a.Key = cmp.Or(n.Login.KeyFile, settings.Text("client_key_file"), settings.Text("key_file"))
		}
	}
	if isRoot := a.Cert == cert && settings.Bool("client_cert_auth"); !isRoot && n.Login.Username != "" {
		a.Login = login
		write, err := converge.File{Path: login, Content: []byte(n.Login.Username + "\n" + n.Login.Password), Mode: 0o600}.Plan(ctx, n.site)
		if err != nil {
			return a, nil, err
		}
		changes = append(changes, write...)
	}
	for _, file := range []string{cert, key, login} {
		if !slices.Contains([]string{a.Cert, a.Key, a.Login}, file) {
			removal, err := converge.Absent(ctx, n.site, file)
			if err != nil {
				return a, nil, err
			}
			changes = append(changes, removal...)
		}
	}
	return a, changes, nil
}

func (b *Backup) planCertificate(ctx context.Context, n *node, ca *pki.Authority, a backupAccess) ([]change.Change, error) {
	files := func(p pki.Pair) []converge.Item {
		return []converge.Item{converge.File{Path: a.Key, Content: p.Key, Mode: 0o600}, converge.File{Path: a.Cert, Content: p.Cert, Mode: 0o600}}
	}
	var pair pki.Pair
	var err error
	if pair.Cert, err = n.site.ReadFile(ctx, a.Cert); err == nil {
		pair.Key, err = n.site.ReadFile(ctx, a.Key)
	}
	if host.UnlessAbsent(err) != nil {
		return nil, err
	}
	request := pki.Request{CommonName: "root", Validity: b.Cluster.TLS.Validity, RenewBefore: b.Cluster.TLS.RenewBefore}
	why := ca.Due(pair, request, time.Now())
	if why == "" {
		return converge.All(ctx, n.site, files(pair)...)
	}
	summary := "issue the backup's certificate"
	if len(pair.Cert) > 0 {
		summary = "renew the backup's certificate (" + why + ")"
	}
	// Killed between the two files, this leaves a pair that the next run finds damaged.
	return []change.Change{{Summary: summary, Do: func(ctx context.Context) error {
		pair, err := ca.Issue(request, time.Now())
		if err != nil {
			return err
		}
		return converge.Apply(ctx, n.site, files(pair)...)
	}}}, nil
}

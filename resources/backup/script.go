package backup

import (
	"bytes"
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/templates"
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
func (b *Timers) planAccess(ctx context.Context, n site.Placement, clientCA *pki.Authority) (a backupAccess, changes []change.Change, err error) {
	home, declared := b.home(n.Name), b.declared(n)
	cert, key, login := path.Join(home, "client.crt"), path.Join(home, "client.key"), path.Join(home, "login")
	settings := declared.Settings(b.ClusterSpec.TLS.Enabled, n.Member.Facts.Layout)
	a.Endpoint = n.Member.Access(ctx, settings).Client.URL
	brought := spec.Sides[spec.ClientSide].BroughtBy(n.Member.Spec.Settings) && strings.Contains(settings.Text("listen_client_urls"), "https:")
	if (b.ClusterSpec.TLS.Enabled && !strings.HasPrefix(a.Endpoint, "http:")) || brought {
		a.CA = settings.Text("trusted_ca_file")
		if brought {
			// Such a certificate may have any issuer, and need name only the address.
			a.CA, a.Endpoint = settings.Text("cert_file"), declared.URL(true, declared.Address, declared.ClientPort)
		} else if clientCA != nil && !clientCA.Permits("127.0.0.1") {
			a.Endpoint = declared.URL(true, declared.Address, declared.ClientPort)
		}
		if ca := cmp.Or(clientCA, b.ClusterSpec.TLS.ClientCA); ca != nil && n.Member.Spec.Login.CertFile == "" {
			a.Cert, a.Key = cert, key
			if changes, err = b.planCertificate(ctx, n, ca, a); err != nil {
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

func (b *Timers) planCertificate(ctx context.Context, n site.Placement, ca *pki.Authority, a backupAccess) ([]change.Change, error) {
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
	why := ca.Due(pair, request, time.Now())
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

var backupScript = template.Must(template.New("backup.sh").Funcs(template.FuncMap{
	"quote": sh.Quote,
}).Parse(templates.BackupScript))

// backupScriptData is what the template sees.
type backupScriptData struct {
	backupAccess
	Cluster, Directory, Prefix string
	Keep                       int
	// Unit is the backup's own name, and Member the member's unit or container.
	Unit, Member string
	Docker       bool
	// Etcdctl is the path in a Docker member's image.
	Etcdctl string
}

func (b *Timers) script(n site.Placement, a backupAccess) ([]byte, error) {
	var text bytes.Buffer
	err := backupScript.Execute(&text, backupScriptData{
		backupAccess: a, Cluster: b.ClusterSpec.Name, Directory: b.Directory, Prefix: b.prefix(n.Name), Keep: b.Keep,
		Unit: b.unit(n.Name), Member: n.Member.Spec.Unit(), Docker: n.Member.Manager.Properties().Isolation != nil,
		Etcdctl: path.Join(path.Dir(cmp.Or(n.Member.Spec.Program, n.Member.Current.Program, "/usr/local/bin/etcd")), "etcdctl"),
	})
	return text.Bytes(), err
}

var backupSetting = regexp.MustCompile(`(?m)^(directory|keep|member|endpoint)=.*\n`)

// showBackupSettings keeps a plan from printing the whole script for each member.
func showBackupSettings(script []byte) string {
	return string(bytes.Join(backupSetting.FindAll(script, -1), nil))
}

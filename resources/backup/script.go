package backup

import (
	"bytes"
	"cmp"
	"path"
	"regexp"
	"text/template"

	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/templates"
)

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
	unit, manager := n.Member.Spec.Unit(), n.Member.Manager.Properties()
	if !b.previews() && n.Member.Spec.AllowMove && n.Member.State.Defined {
		// A move to another manager may have stopped before this member.
		unit, manager = n.Member.Current.Unit, n.Member.CurrentProperties()
	}
	var text bytes.Buffer
	err := backupScript.Execute(&text, backupScriptData{
		backupAccess: a, Cluster: b.ClusterSpec.Name, Directory: b.Directory, Prefix: b.prefix(n.Name), Keep: b.Keep,
		Unit: b.unit(n.Name), Member: unit, Docker: manager.Isolation != nil,
		Etcdctl: path.Join(path.Dir(cmp.Or(n.Member.Spec.Program, n.Member.Current.Program, "/usr/local/bin/etcd")), "etcdctl"),
	})
	return text.Bytes(), err
}

var backupSetting = regexp.MustCompile(`(?m)^(directory|keep|member|endpoint)=.*\n`)

// showBackupSettings keeps a plan from printing the whole script for each member.
func showBackupSettings(script []byte) string {
	return string(bytes.Join(backupSetting.FindAll(script, -1), nil))
}

package systemd

import (
	"slices"
	"strings"
	"text/template"

	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/templates"
)

// header tells etcdform's units from others. Hosts hold units from earlier
// versions, so it must never change.
const header = "# Written by etcdform."

var unitTemplate = template.Must(template.New("etcd.service").
	Funcs(template.FuncMap{"bare": bare, "word": word, "argument": argument}).
	Parse(templates.Service))

// unitData is what the template sees.
type unitData struct {
	providers.Service
	sandbox
	Header                            string
	EnvironmentFile, RuntimeDirectory string
	Marker                            string
	Copies                            []fileCopy
	StopSeconds                       int
}

type fileCopy struct{ From, To string }

// renderUnit returns the sealed unit of a service that has passed check.
func renderUnit(s providers.Service, at places, box sandbox) ([]byte, error) {
	data := unitData{
		Service:          s,
		sandbox:          box,
		Header:           header,
		EnvironmentFile:  at.environment,
		RuntimeDirectory: strings.TrimPrefix(at.started, "/run/"),
		Marker:           at.marker,
		Copies:           []fileCopy{{at.unit, at.unitCopy}},
		StopSeconds:      int(providers.StopTimeout.Seconds()),
	}
	if s.Config != nil {
		data.Copies = append(data.Copies, fileCopy{s.Config.Path, at.configCopy})
	}
	var text strings.Builder
	if err := unitTemplate.Execute(&text, data); err != nil {
		return nil, err
	}
	options := slices.DeleteFunc(slices.Clone(s.UnitOptions), func(o providers.UnitOption) bool {
		return s.Manual && (o.Name == "Restart" || o.Name == "RestartForceExitStatus")
	})
	return converge.Seal([]byte(applyOptions(text.String(), options))), nil
}

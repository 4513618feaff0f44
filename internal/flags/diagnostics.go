package flags

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
)

// findings collects diagnostics, each placed at the attribute of a setting.
type findings struct {
	settings Settings
	diags    hcl.Diagnostics
}

func (f *findings) add(severity hcl.DiagnosticSeverity, name, summary, format string, args ...any) {
	detail := fmt.Sprintf(format, args...)
	f.diags = append(f.diags, &hcl.Diagnostic{Severity: severity, Summary: summary, Detail: detail, Subject: f.settings.Range(name)})
}

func (f *findings) refuse(name, summary, format string, args ...any) {
	f.add(hcl.DiagError, name, summary, format, args...)
}

func (f *findings) warn(name, summary, format string, args ...any) {
	f.add(hcl.DiagWarning, name, summary, format, args...)
}

// blame picks, among settings that are wrong together, one that the user wrote.
func (f *findings) blame(names ...string) string {
	for _, name := range names {
		if f.settings.Range(name) != nil {
			return name
		}
	}
	return names[0]
}

// invalid describes an error of parse or fromCty.
func invalid(name string, err error, at *hcl.Range) *hcl.Diagnostic {
	return &hcl.Diagnostic{
		Severity: hcl.DiagError,
		Summary:  "Invalid value for " + name,
		Detail:   fmt.Sprintf("%s %s.", name, err),
		Subject:  at,
	}
}

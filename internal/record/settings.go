package record

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// A SettingError is a setting that a backend cannot use.
type SettingError struct {
	// Name is the attribute's in a backend block, or "workspace".
	Name    string
	Problem string
}

func (e *SettingError) Error() string { return e.Name + " " + e.Problem }

// BadSetting returns a *SettingError.
func BadSetting(name, format string, args ...any) error {
	return &SettingError{Name: name, Problem: fmt.Sprintf(format, args...)}
}

// ValidateName returns a *SettingError unless name is a DNS label.
func ValidateName(setting, name string) error {
	if len(content.IsDNS1123Label(name)) == 0 {
		return nil
	}
	return BadSetting(setting, "%q is not valid: it must be 1 to 63 lower-case letters, digits or '-',"+
		" and begin and end with a letter or a digit", name)
}

// ValidateWorkspace has one rule for all backends, so that a workspace can move
// between them. It returns a *SettingError.
func ValidateWorkspace(name string) error { return ValidateName("workspace", name) }

package record

import (
	"fmt"
	"regexp"
)

// A SettingError is a setting that a backend cannot use.
type SettingError struct {
	// Name is the attribute's in a backend block, or "workspace".
	Name    string
	Problem string
}

func (e *SettingError) Error() string { return e.Name + " " + e.Problem }

func badSetting(name, format string, args ...any) error {
	return &SettingError{Name: name, Problem: fmt.Sprintf(format, args...)}
}

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

func validateName(setting, name string) error {
	if dnsLabel.MatchString(name) {
		return nil
	}
	return badSetting(setting, "%q is not valid: it must be 1 to 63 lower-case letters, digits or '-',"+
		" and begin and end with a letter or a digit", name)
}

// ValidateWorkspace has one rule for all backends, so that a workspace can move
// between them. It returns a *SettingError.
func ValidateWorkspace(name string) error { return validateName("workspace", name) }

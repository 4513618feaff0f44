package record

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"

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

// Local describes a Backend in a directory of this machine. The directory exists only while it holds something.
type Local struct {
	Dir string
	// Root is the run's. The same files describe other members under another root,
	// so each has its own records.
	Root string
	// Spare, if set, stands in for a Dir that cannot be written. A record that has
	// moved there stays there.
	Spare string
}

// Fingerprint turns a path into a short part of a file name.
func Fingerprint(path string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(filepath.Clean(path))))
}

package record

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
)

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

package converge

import (
	"bytes"
	"crypto/sha256"
	"fmt"
)

const sealPrefix = "# etcdform checksum: "

// Seal ends a text with a comment that holds its digest. A copy of a sealed
// file shows by itself whether someone had edited it, whichever version of
// etcdform wrote it.
func Seal(text []byte) []byte {
	return fmt.Appendf(bytes.Clone(text), "%s%x\n", sealPrefix, sha256.Sum256(text))
}

// Unseal returns the text before the seal, or all of it where there is none,
// and whether the file is as Seal left it.
func Unseal(file []byte) (text []byte, intact bool) {
	at := bytes.LastIndex(file, []byte(sealPrefix))
	if at < 0 {
		return file, false
	}
	_, rest, _ := bytes.Cut(file[at:], []byte("\n"))
	return append(bytes.Clone(file[:at]), rest...), bytes.Equal(Seal(file[:at]), file)
}

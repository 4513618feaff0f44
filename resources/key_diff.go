package resources

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/keyspace"
	"github.com/etcdform/etcdform/internal/spec"
)

// Values above these sizes are summarised: on one line, and line by line.
const (
	keyLineBytes = 200
	keyTextBytes = 4 << 10
)

// name is the key, quoted if it would be ambiguous or upset a terminal.
func (k *Key) name() string {
	if quoted := strconv.Quote(k.Key); len(quoted) != len(k.Key)+2 || strings.Contains(k.Key, " ") {
		return quoted
	}
	return k.Key
}

func (k *Key) kind() change.Kind {
	if k.sets() {
		return change.SetKey
	}
	return change.DeleteKey
}

func (k *Key) summary() string {
	if k.sets() {
		return "set " + k.name()
	}
	return k.Action + " " + k.name()
}

func (k *Key) diff(found keyspace.Entry, election time.Duration) string {
	var desired []byte
	if k.sets() {
		desired = k.Value
	}
	var diff string
	hideOld := k.Sensitive || k.WasSensitive
	switch {
	case k.Action == spec.KeyWatch:
		return ""
	case k.sets() && k.valueIs(found):
	case !hideOld && diffsByLine(found.Value, desired):
		diff = converge.Diff(k.name(), string(found.Value), string(desired))
	default:
		if found.Exists() {
			diff = "-" + showValue(found.Value, hideOld) + "\n"
		}
		if k.sets() {
			diff += "+" + showValue(desired, k.Sensitive) + "\n"
		}
	}
	if k.sets() && !k.leaseIs(found, election) {
		if found.Leased {
			diff += fmt.Sprintf("-ttl %ds\n", found.TTL)
		}
		if k.TTL != 0 {
			diff += fmt.Sprintf("+ttl %ds\n", leaseSeconds(k.TTL))
		}
	}
	return diff
}

// showValue puts a value on one line.
func showValue(value []byte, sensitive bool) string {
	kind := "text"
	switch {
	case sensitive:
		return "(sensitive value)"
	case !valueIsText(value):
		kind = "binary"
	case len(value) <= keyLineBytes:
		return strconv.Quote(string(value))
	}
	sum := sha256.Sum256(value)
	return fmt.Sprintf("(%s, %d bytes, sha256 %x)", kind, len(value), sum[:6])
}

func diffsByLine(before, after []byte) bool {
	lines := false
	for _, value := range [][]byte{before, after} {
		if len(value) > keyTextBytes || !valueIsText(value) || bytes.ContainsRune(value, '\r') {
			return false
		}
		lines = lines || bytes.ContainsRune(bytes.TrimSuffix(value, []byte("\n")), '\n')
	}
	return lines
}

func valueIsText(value []byte) bool {
	return utf8.Valid(value) && !bytes.ContainsFunc(value, func(r rune) bool {
		return !unicode.IsGraphic(r) && r != '\n' && r != '\r' && r != '\t'
	})
}

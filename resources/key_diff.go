package resources

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"regexp"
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

// Values above these sizes are summarised: in the summary of a change, and in its diff.
const (
	summaryValueBytes = 200
	diffValueBytes    = 16 << 10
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
			diff = "-" + showValue(found.Value, hideOld, diffValueBytes) + "\n"
		}
		if k.sets() {
			diff += "+" + showValue(desired, k.Sensitive, diffValueBytes) + "\n"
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

// showValue puts a value on one line. Binary data, and text of more than limit bytes, is summarised.
func showValue(value []byte, sensitive bool, limit int) string {
	kind := "text"
	switch {
	case sensitive:
		return "(sensitive value)"
	case !valueIsText(value):
		kind = "binary"
	case len(value) <= limit:
		return quoteText(string(value))
	}
	sum := sha256.Sum256(value)
	return fmt.Sprintf("(%s, %d bytes, sha256 %x)", kind, len(value), sum[:6])
}

// joiners matches the zero-width joiner and non-joiner between other characters than ASCII, where they are a part
// of the spelling: in Persian, in Indic scripts and in emoji.
var joiners = regexp.MustCompile(`[^[:ascii:]\p{C}](?:[\x{200C}\x{200D}][^[:ascii:]\p{C}])+`)

// quoteText is strconv.Quote, except that it keeps joiners. Any other invisible character is escaped.
func quoteText(text string) string {
	var quoted strings.Builder
	escape := func(part string) {
		part = strconv.Quote(part)
		quoted.WriteString(part[1 : len(part)-1])
	}
	end := 0
	for _, match := range joiners.FindAllStringIndex(text, -1) {
		escape(text[end:match[0]])
		quoted.WriteString(text[match[0]:match[1]])
		end = match[1]
	}
	escape(text[end:])
	return `"` + quoted.String() + `"`
}

// diffsByLine is true for text of several lines that needs no escapes.
func diffsByLine(before, after []byte) bool {
	invisible := func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }
	hasLines := func(value []byte) bool { return bytes.ContainsRune(bytes.TrimSuffix(value, []byte("\n")), '\n') }
	fits := func(value []byte) bool {
		return len(value) <= diffValueBytes && utf8.Valid(value) && !bytes.ContainsFunc(joiners.ReplaceAll(value, nil), invisible)
	}
	return (hasLines(before) || hasLines(after)) && fits(before) && fits(after)
}

func valueIsText(value []byte) bool {
	return utf8.Valid(value) && !bytes.ContainsFunc(value, func(r rune) bool {
		return unicode.IsControl(r) && r != '\n' && r != '\r' && r != '\t'
	})
}

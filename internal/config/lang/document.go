package lang

import (
	"errors"
	"fmt"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

var (
	notAsTyped = &surpriseKind{"A key or a value is not read as typed",
		"Without quotes, 1.10 becomes 1.1, 01234 becomes 1234, and in YAML NO and n become false and a date gets a time. " +
			"Put the text in quotes. For a number or a bool, write it as 1.1, true or false."}
	repeatedKey = &surpriseKind{"A key is repeated", "Only its last value is used. Delete or rename one of the two."}

	errNUL = publicError{errors.New("the document has NUL characters, as a UTF-16 file does: save it as UTF-8")}
)

// decoder makes a function that decodes a document.
func (e *evaluator) decoder(decode func(text string, report reportSurprise) (cty.Value, error)) function.Function {
	return ofText("string", func(text string) (cty.Value, error) {
		before := len(e.surprises)
		v, err := decode(text, e.reporterFor(text))
		if err != nil {
			e.surprises = e.surprises[:before]
		}
		return v, err
	})
}

func documentBytes(text string) ([]byte, error) {
	switch {
	case len(text) > maxFileSize:
		return nil, fmt.Errorf("the document is %w", errTooLarge)
	case strings.ContainsRune(text, 0):
		return nil, errNUL
	}
	return []byte(strings.TrimPrefix(text, byteOrderMark)), nil
}

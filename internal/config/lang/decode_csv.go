package lang

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

const separatorAdvice = `The header has semicolons or tabs between its names, and csvdecode splits only at commas. ` +
	`Save the file with commas, or put the line sep=; above the header.`

var (
	otherSeparator = &surpriseKind{"The CSV file has only one column", separatorAdvice}
	emptyRow       = &surpriseKind{"The CSV file has empty rows", "Each gives an object whose values are all empty. Delete these rows."}
	unnamedColumn  = &surpriseKind{"A CSV column has no name",
		"The first row names the columns. Name each column there, and delete any title above the names."}
	paddedCell = &surpriseKind{"A CSV cell starts or ends with a space",
		"The space is a part of the name or the value. Delete the space, or put the cell in double quotes to keep it."}

	// separatorLine is Excel's way to name the separator.
	separatorLine = regexp.MustCompile(`^sep=([,;|\t])\r?\n`)
)

// csvDecode gives what cty's csvdecode gives for a plain file, and also reads what spreadsheets save.
func csvDecode(text string, report reportSurprise) (cty.Value, error) {
	table := newCSVTable(text, report)
	if err := table.readHeader(); err != nil {
		return cty.NilVal, err
	}
	var rows []cty.Value
	for {
		row, err := table.readRow()
		switch {
		case errors.Is(err, io.EOF) && len(rows) == 0:
			return cty.ListValEmpty(table.rowType()), nil
		case errors.Is(err, io.EOF):
			return cty.ListVal(rows), nil
		case err != nil:
			return cty.NilVal, err
		}
		rows = append(rows, row)
	}
}

type csvTable struct {
	reader *csv.Reader
	lines  []string
	names  []string
	// dropsUnnamed leaves out the empty columns that a spreadsheet saves beside a table. A single one is kept, as in cty.
	dropsUnnamed bool
	report       reportSurprise
}

func newCSVTable(text string, report reportSurprise) *csvTable {
	text = withLineFeeds(strings.TrimPrefix(text, byteOrderMark))
	separator := ','
	if match := separatorLine.FindStringSubmatch(text); match != nil {
		// An empty line keeps the numbers of the lines below.
		separator, text = rune(match[1][0]), "\n"+text[len(match[0]):]
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord = separator, -1
	return &csvTable{reader: reader, lines: strings.Split(text, "\n"), report: report}
}

// withLineFeeds converts a file whose first row ends in CR alone. A CR inside quotes is a part of its cell.
func withLineFeeds(text string) string {
	converted, quoted, endsInCR := []byte(text), false, false
	for i, c := range converted {
		switch {
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '\r' && !bytes.HasPrefix(converted[i+1:], []byte("\n")):
			converted[i], endsInCR = '\n', true
		case c == '\n' && !endsInCR:
			return text
		}
	}
	return string(converted)
}

func (t *csvTable) readHeader() error {
	names, err := t.reader.Read()
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("the document is empty, and has no header line")
	case strings.ContainsRune(t.lines[0], 0):
		return errNUL
	case err != nil:
		return t.explain(err)
	}
	t.names = names
	if t.hasOtherSeparator() {
		t.report(otherSeparator, t.line(), "")
	}
	seen := map[string]bool{}
	for _, name := range names {
		if seen[name] && name != "" {
			return fmt.Errorf("the header in line %d has two columns named %q", t.line(), name)
		}
		t.dropsUnnamed = t.dropsUnnamed || seen[name]
		seen[name] = true
	}
	t.checkPadding(names)
	return nil
}

func (t *csvTable) readRow() (cty.Value, error) {
	cells, err := t.reader.Read()
	// A line of spaces is blank, unless it can be a whole row.
	for err == nil && len(cells) == 1 && len(t.names) > 1 && strings.TrimSpace(cells[0]) == "" {
		cells, err = t.reader.Read()
	}
	if err != nil {
		return cty.NilVal, t.explain(err)
	}
	if len(cells) != len(t.names) {
		return cty.NilVal, t.explain(fmt.Errorf("the header and line %d have different numbers of cells: %d and %d", t.line(), len(t.names), len(cells)))
	}
	if !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
		t.report(emptyRow, t.line(), "")
	}
	t.checkPadding(cells)
	row := make(map[string]cty.Value, len(cells))
	for i, cell := range cells {
		name := t.names[i]
		switch {
		case name != "":
		case t.dropsUnnamed && cell == "":
			continue
		case t.dropsUnnamed:
			return cty.NilVal, fmt.Errorf("line %d has a value in column %d, which has no name in the first row", t.line(), i+1)
		case cell != "":
			t.report(unnamedColumn, t.line(), "")
		}
		row[name] = cty.StringVal(cell)
	}
	return cty.ObjectVal(row), nil
}

func (t *csvTable) rowType() cty.Type {
	columns := map[string]cty.Type{}
	for _, name := range t.names {
		if name != "" || !t.dropsUnnamed {
			columns[name] = cty.String
		}
	}
	return cty.Object(columns)
}

// line is where the last row starts.
func (t *csvTable) line() int {
	line, _ := t.reader.FieldPos(0)
	return line
}

func (t *csvTable) hasOtherSeparator() bool {
	header := t.lines[slices.IndexFunc(t.lines, func(line string) bool { return line != "" })]
	return len(t.names) <= 1 && strings.ContainsAny(header, ";\t")
}

// explain adds the likely cause to an error.
func (t *csvTable) explain(err error) error {
	if !errors.Is(err, io.EOF) && t.hasOtherSeparator() {
		return publicError{errors.New(strings.TrimSuffix(separatorAdvice, "."))}
	}
	return err
}

func (t *csvTable) checkPadding(cells []string) {
	for i, cell := range cells {
		if cell == strings.TrimSpace(cell) {
			continue
		}
		if line, column := t.reader.FieldPos(i); !strings.HasPrefix(t.lines[line-1][column-1:], `"`) {
			t.report(paddedCell, line, t.names[i])
		}
	}
}

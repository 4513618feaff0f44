package report

import (
	"cmp"
	"strings"

	"github.com/etcdform/etcdform"
)

const (
	// tableWidth is for a log, and for a terminal that is narrower.
	tableWidth = 80
	columnGap  = 2
)

// A column's first cell is its heading.
type column []string

func (c column) width() (w int) {
	for _, cell := range c {
		w = max(w, width(cell))
	}
	return w
}

func columnsOf[Row any](rows []Row, headings []string, cells func(Row) []string) []column {
	columns := make([]column, len(headings))
	for i, heading := range headings {
		columns[i] = column{heading}
	}
	for _, row := range rows {
		for i, cell := range cells(row) {
			columns[i] = append(columns[i], printable(cmp.Or(cell, "-")))
		}
	}
	return columns
}

func (p Printer) excess(columns []column) int {
	total := -columnGap
	for _, c := range columns {
		total += c.width() + columnGap
	}
	return total - max(p.Out.Columns, tableWidth)
}

func cellStyle(heading, cell string, row int) style {
	switch {
	case row == 0 || cell == "-":
		return dim
	case heading == "HEALTH" && cell == string(etcdform.Healthy):
		return green
	case heading == "HEALTH" || heading == "ALARMS":
		return red
	}
	return plain
}

// table prints a blank line and the columns, unless they hold only their headings. On a terminal, a first cell that
// would push its row over the edge gets a line to itself.
func (p Printer) table(columns []column) {
	if len(columns[0]) == 1 {
		return
	}
	widths := make([]int, len(columns))
	for i, c := range columns {
		widths[i] = c.width()
	}
	if excess := p.excess(columns); excess > 0 && p.Out.Columns > 0 {
		widths[0] = max(widths[0]-excess, width(columns[0][0]))
	}
	p.Out.printf("\n")
	for row := range columns[0] {
		var line strings.Builder
		for i, c := range columns {
			cell := c[row]
			if width(cell) > widths[i] {
				line.WriteString(cell + "\n")
				cell = ""
			}
			if i < len(columns)-1 {
				cell = pad(cell, widths[i]+columnGap)
			}
			line.WriteString(p.Out.paint(cellStyle(c[0], c[row], row), cell))
		}
		p.Out.printf("%s\n", &line)
	}
}

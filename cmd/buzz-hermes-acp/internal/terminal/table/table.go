// Package table aligns rows of text for a terminal.
package table

import (
	"io"
	"strings"
	"unicode/utf8"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime/record"
)

// sampleRows is how many rows are held back to find the columns' widths. A later row can still widen them.
const sampleRows = 1000

// Column is the heading of one column.
type Column struct {
	Name    string
	Numeric bool // it is aligned to the right
}

// Writer pads cells by their width on screen, which text/tabwriter does not know, and escapes all that is not visible in them.
// It prints nothing if it has no rows.
type Writer struct {
	out     io.Writer
	columns []Column
	widths  []int
	held    [][]string
	rows    int
}

// New returns a table, on which Flush must be called.
func New(out io.Writer, columns []Column) *Writer {
	return &Writer{out: out, columns: columns, widths: make([]int, len(columns))}
}

// Add takes one cell for each column.
func (t *Writer) Add(cells []string) error {
	if t.rows == 0 {
		var names []string
		for _, h := range t.columns {
			names = append(names, h.Name)
		}
		t.hold(names)
	}
	t.hold(cells)
	if t.rows < sampleRows {
		return nil
	}
	return t.Flush()
}

func (t *Writer) hold(cells []string) {
	for i := range cells {
		cells[i] = record.Escape(cells[i])
		t.widths[i] = max(t.widths[i], cellsWide(cells[i]))
	}
	t.held, t.rows = append(t.held, cells), t.rows+1
}

// Flush prints the rows that were held back.
func (t *Writer) Flush() error {
	rows := t.held
	t.held = nil
	for _, cells := range rows {
		var line strings.Builder
		for i, cell := range cells {
			gap := strings.Repeat(" ", t.widths[i]-cellsWide(cell))
			if t.columns[i].Numeric {
				line.WriteString(gap + cell + "  ")
			} else {
				line.WriteString(cell + gap + "  ")
			}
		}
		if _, err := io.WriteString(t.out, strings.TrimRight(line.String(), " ")+"\n"); err != nil {
			return err
		}
	}
	return nil
}

// cellsWide returns how many of a terminal's cells text takes.
func cellsWide(text string) int {
	if utf8.RuneCountInString(text) == len(text) { // most cells are ASCII, which needs no slow measuring
		return len(text)
	}
	return styled.Width(text)
}

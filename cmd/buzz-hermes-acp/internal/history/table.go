package history

import (
	"io"
	"strings"
	"unicode/utf8"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime/record"
)

// sampleRows is how many rows are held back to find the columns' widths. A later row can still widen them.
const sampleRows = 1000

// heading names a column of a table.
type heading struct {
	name    string
	numeric bool // it is aligned to the right
}

// table aligns rows for a terminal, with all that is not visible in them escaped. It prints nothing if it has no rows.
type table struct {
	out      io.Writer
	headings []heading
	widths   []int
	held     [][]string
	rows     int
}

func newTable(out io.Writer, headings []heading) *table {
	return &table{out: out, headings: headings, widths: make([]int, len(headings))}
}

func (t *table) add(cells []string) error {
	if t.rows == 0 {
		var names []string
		for _, h := range t.headings {
			names = append(names, h.name)
		}
		t.hold(names)
	}
	t.hold(cells)
	if t.rows < sampleRows {
		return nil
	}
	return t.flush()
}

func (t *table) hold(cells []string) {
	for i := range cells {
		cells[i] = record.Escape(cells[i])
		t.widths[i] = max(t.widths[i], cellsWide(cells[i]))
	}
	t.held, t.rows = append(t.held, cells), t.rows+1
}

func (t *table) flush() error {
	rows := t.held
	t.held = nil
	for _, cells := range rows {
		var line strings.Builder
		for i, cell := range cells {
			gap := strings.Repeat(" ", t.widths[i]-cellsWide(cell))
			if t.headings[i].numeric {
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

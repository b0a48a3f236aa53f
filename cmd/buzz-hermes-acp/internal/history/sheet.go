package history

import (
	"encoding/csv"
	"io"
	"strings"

	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/textutil"
)

// column is one column of a CSV file whose rows are values of T.
type column[T any] struct {
	name string
	cell func(T) string
}

// sheet writes CSV for a spreadsheet, with one line for each row.
type sheet[T any] struct {
	out     *csv.Writer
	columns []column[T]
	cells   []string
}

func newSheet[T any](out io.Writer, columns []column[T]) *sheet[T] {
	s := &sheet[T]{out: csv.NewWriter(out), columns: columns}
	for _, c := range columns {
		s.cells = append(s.cells, c.name)
	}
	_ = s.out.Write(s.cells) // flush reports a failure
	return s
}

func (s *sheet[T]) add(row T) error {
	for i, c := range s.columns {
		s.cells[i] = c.cell(row)
	}
	return s.out.Write(s.cells)
}

func (s *sheet[T]) flush() error {
	s.out.Flush()
	return s.out.Error()
}

const month = `(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)`

var (
	// formula finds where a formula could begin: at the start of a cell, or after a semicolon, at which
	// spreadsheets in many languages split a line.
	formula = textutil.Pattern(`(^|;)([\s\pZ"]*[=+\-@＝＋－＠])`)
	// literal matches what a spreadsheet would turn into a number, a time, a date, a truth value or an error.
	literal = textutil.Pattern(`(?i)^\s*(?:[\s$€£(.]*\d[\d\s.,:/%()e-]*(?:[ap]m)?|\d+[ /.-]*` + month + `[\d ,/.-]*|` + month + `[ /.-]*\d[\d ,/.-]*` +
		`|true|false|#n/a|#[a-z/0]+[!?])\s*$`)
)

// text returns a cell that a spreadsheet shows as the words of whoever wrote them, and does not evaluate.
func text(words string) string {
	words = record.Escape(words)
	if strings.ContainsAny(words, "=+-@＝＋－＠") {
		words = formula().ReplaceAllString(words, "$1'$2")
	}
	if literal().MatchString(words) {
		return "'" + words
	}
	return words
}

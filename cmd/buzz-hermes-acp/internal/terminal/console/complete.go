package console

import (
	"fmt"
	"strings"

	readline "github.com/nyaosorg/go-readline-ny"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
)

// maxHints is how many completions are listed under the entry.
const maxHints = 6

// Completion is a way to finish what has been typed.
type Completion struct {
	Text        string // the whole entry
	Description string
}

// Completer returns the completions that begin with what has been typed.
type Completer func(typed string) []Completion

func (e *editor) completions(view *entry) []Completion {
	if e.complete == nil || view.after != "" {
		return nil
	}
	return e.complete(view.before)
}

func (e *editor) hints(view *entry) (hints []styled.Line) {
	all := e.completions(view)
	listed, width := all[:min(len(all), maxHints)], 0
	for _, c := range listed {
		width = max(width, styled.Width(c.Text))
	}
	for _, c := range listed {
		margin, gap := strings.Repeat(" ", len(e.prompt)), strings.Repeat(" ", width-styled.Width(c.Text)+2)
		hints = append(hints, styled.Line{{Text: margin + c.Text + gap, Style: styled.Cyan}, {Text: c.Description, Style: styled.Dim}})
	}
	if more := len(all) - len(listed); more > 0 {
		hints = append(hints, styled.Text(fmt.Sprintf("%*sand %d more", len(e.prompt), "", more), styled.Dim))
	}
	return hints
}

// completeWord adds what all the completions have in common. Outside a command, Tab is a tab.
func (e *editor) completeWord(b *readline.Buffer) {
	view := e.view()
	all := e.completions(view)
	if len(all) == 0 {
		if !strings.HasPrefix(view.before, "/") {
			b.InsertAndRepaint("\t")
		}
		return
	}
	common := []rune(all[0].Text + " ")
	for _, c := range all[1:] {
		for !strings.HasPrefix(c.Text, string(common)) {
			common = common[:len(common)-1]
		}
	}
	b.InsertAndRepaint(styled.Safe(strings.TrimPrefix(string(common), view.before)))
}

// search is the state of Ctrl-R, which lasts until another key is pressed.
type search struct {
	begun bool
	words string
	found int // the index of the entry that is shown
}

// searchHistory recalls the latest entry that holds what has been typed, and then each earlier one.
func (e *editor) searchHistory(b *readline.Buffer) {
	if e.history == nil {
		return
	}
	if !e.search.begun {
		e.search = search{true, strings.ToLower(b.String()), e.history.Len()}
	}
	for i := e.search.found - 1; i >= 0; i-- {
		if text := e.history.At(i); strings.Contains(strings.ToLower(text), e.search.words) {
			e.search.found, b.Cursor = i, len(b.Buffer)
			b.ReplaceAndRepaint(0, text)
			return
		}
	}
}

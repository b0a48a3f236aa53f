package terminal

import (
	"os"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/console"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/mdview"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
)

// Streams is where a chat reads and writes.
type Streams struct {
	// Out gets answers and nothing else; Err gets tool activity, reasoning and questions.
	Out, Err *console.Screen
	// Keyboard is nil when there is no terminal, and commands that need approval are then denied.
	Keyboard *console.Keyboard
}

// StandardStreams returns the process's own.
func StandardStreams() Streams {
	s := Streams{Out: console.NewScreen(os.Stdout), Err: console.NewScreen(os.Stderr)}
	if s.Out.IsCapable() && s.Err.IsCapable() {
		s.Out = s.Err
	}
	if IsTerminal(os.Stdin) && s.Err.IsTerminal() {
		s.Keyboard = console.NewKeyboard(os.Stdin, s.Err)
	}
	return s
}

// live reports whether there may be a live area. With stdout in a pipe there may not, since the program
// at its other end, such as a pager or tee, may be writing to the same terminal.
func (s Streams) live() bool { return s.Out == s.Err && s.Err.IsCapable() }

// printAnswer writes Markdown to Out, laid out if that is a terminal.
func (s Streams) printAnswer(text string) error {
	if !s.Out.IsCapable() {
		return s.Out.TryPrint(styled.Lines(text, styled.Plain))
	}
	stream := s.markdown()
	stream.Write(text)
	return s.Out.TryPrint(stream.End(s.Out.Width()))
}

func (s Streams) markdown() *mdview.Stream { return &mdview.Stream{Backticks: !s.Out.HasColour()} }

// notice prints a sentence of ours, apart from the model's.
func (s Streams) notice(text string) { s.Err.Note(styled.Yellow, "[%s]", text) }

// indent sets the model's lines apart from ours, also where they are too long for a row.
func indent(lines []styled.Line, cut func(styled.Line, int) []styled.Line, width int) []styled.Line {
	margin := styled.Span{Text: "    "}
	if width != styled.Unlimited {
		lines = styled.Fit(lines, cut, width-len(margin.Text))
	}
	return styled.Indent(lines, margin, margin)
}

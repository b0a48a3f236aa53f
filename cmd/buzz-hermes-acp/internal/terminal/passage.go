package terminal

import (
	"io"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
)

const (
	// thinkingLabel sets reasoning apart from the answer, with which it shares a terminal.
	thinkingLabel = "· thinking: "
	// maxThoughtLine is the length at which a line of reasoning is printed although it has not ended.
	maxThoughtLine = 4 << 10
)

// passage is text that arrives in pieces. Its methods are those of mdview.Stream.
type passage interface {
	Write(text string)
	Take(width int) (final, draft []styled.Line)
	End(width int) []styled.Line
}

func (s Streams) newPassage(thinking bool) (p passage) {
	switch {
	case !thinking && s.live():
		return s.markdown()
	case !thinking:
		return &plainPassage{out: s.Out}
	case s.live():
		p = &thought{}
	default:
		p = &plainPassage{out: s.Err}
	}
	p.Write(thinkingLabel)
	return p
}

func trimBlankLines(text string) string { return strings.TrimLeft(Safe(text), "\n") }

// plainPassage writes its text at once, and so has no lines to give.
type plainPassage struct {
	out     io.Writer
	midLine bool
}

func (p *plainPassage) Write(text string) {
	if text = Safe(text); text != "" {
		_, _ = io.WriteString(p.out, text)
		p.midLine = !strings.HasSuffix(text, "\n")
	}
}

func (p *plainPassage) Take(int) (final, draft []styled.Line) { return nil, nil }

func (p *plainPassage) End(int) []styled.Line {
	if p.midLine {
		p.Write("\n")
	}
	return nil
}

// thought is reasoning, which is dim and is not read as Markdown.
type thought struct{ pending strings.Builder }

func (t *thought) Write(text string) { t.pending.WriteString(text) }

func (t *thought) Take(width int) (final, draft []styled.Line) {
	text := t.pending.String()
	end := strings.LastIndexByte(text, '\n') + 1
	if len(text)-end > maxThoughtLine {
		end = len(text)
	}
	t.pending.Reset()
	t.pending.WriteString(text[end:])
	return dimRows(text[:end], width), dimRows(text[end:], width)
}

func (t *thought) End(width int) []styled.Line {
	return dimRows(strings.TrimRight(t.pending.String(), "\n"), width)
}

func dimRows(text string, width int) []styled.Line {
	if text == "" {
		return nil
	}
	return styled.Fit(styled.Lines(strings.TrimSuffix(text, "\n"), styled.Dim), styled.Line.Wrap, width)
}

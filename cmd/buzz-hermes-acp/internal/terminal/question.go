package terminal

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/console"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime"
)

// asker puts one turn's approvals and questions to the user, one at a time.
type asker struct {
	*display
	stop func() // ends the turn

	asking sync.Mutex // it guards denied
	denied []string
}

// takeKeyboard holds other questions and all events back until release is called.
func (a *asker) takeKeyboard() (release func()) {
	a.asking.Lock()
	a.pause(true)
	return func() {
		a.pause(false)
		a.asking.Unlock()
	}
}

// ask is a [runtime.Front]'s Ask. Without a terminal, or after an empty line, it gives no answer.
func (a *asker) ask(ctx context.Context, q runtime.Question) {
	if a.Keyboard == nil {
		return
	}
	defer a.takeKeyboard()()
	lines, prompt := styled.Lines(q.Text, styled.Plain), "Your answer: "
	for i, choice := range q.Choices {
		lines = append(lines, styled.Text(fmt.Sprintf("%d. %s", i+1, strings.Join(strings.Fields(choice), " ")), styled.Cyan))
	}
	if q.Multiple {
		prompt = "One or more numbers, or your own words: "
	} else if len(q.Choices) > 0 {
		prompt = "A number, or your own words: "
	}
	typed, err := a.Keyboard.Ask(ctx, func() {
		a.Err.Note(styled.Bold, "The model asks:")
		a.Err.Print(indent(lines, wrapAndBreak, a.Err.Width())...)
	}, prompt)
	switch reply := q.Read(typed); {
	case errors.Is(err, console.ErrInterrupt), isStop(typed):
		a.stop()
	case ctx.Err() != nil:
		a.Err.Note(styled.Plain, "The question has lapsed.")
	case len(reply) > 0 && q.Answer(reply) != nil:
		a.Err.Note(styled.Plain, "I cannot confirm that your answer reached the model.")
	}
}

func wrapAndBreak(line styled.Line, width int) []styled.Line {
	return styled.Fit(line.Wrap(width), styled.Line.Break, width)
}

func isStop(text string) bool {
	command, ok := runtime.ParseCommand(text)
	return ok && command.Name == runtime.CommandStop
}

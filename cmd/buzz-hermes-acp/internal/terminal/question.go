package terminal

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"buzz-hermes-acp/runtime"
)

// ask is a [runtime.Front]'s Ask. Without a terminal, or after an empty line, it gives no answer.
func (d *display) ask(ctx context.Context, q runtime.Question) {
	if d.Keyboard == nil {
		return
	}
	defer d.takeKeyboard()()
	text, prompt := "The model asks:\n"+indent(Safe(q.Text)), "Your answer: "
	for i, choice := range q.Choices {
		text += fmt.Sprintf("  %d. %s\n", i+1, strings.Join(strings.Fields(Safe(choice)), " "))
	}
	if q.Multiple {
		prompt = "One or more numbers, or your own words: "
	} else if len(q.Choices) > 0 {
		prompt = "A number, or your own words: "
	}
	typed, err := d.Keyboard.ask(ctx, text, prompt)
	switch reply := q.Read(typed); {
	case errors.Is(err, ErrStopped):
		d.stop()
	case ctx.Err() != nil:
		fmt.Fprintln(d.Err, "The question has lapsed.")
	case len(reply) > 0 && q.Answer(reply) != nil:
		fmt.Fprintln(d.Err, "I cannot confirm that your answer reached the model.")
	}
}

// indent sets the model's lines apart from ours.
func indent(text string) string {
	return "    " + strings.ReplaceAll(text, "\n", "\n    ") + "\n"
}

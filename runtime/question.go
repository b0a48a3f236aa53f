package runtime

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Questioner is an [Observer] that can put the model's questions to a person.
type Questioner interface {
	// Ask blocks until it has called q.Answer, or ctx ends. If it returns sooner, the backend tells
	// the model that nobody can be asked. The backend asks one question at a time. When it ends ctx with
	// the cause [ErrDetached], the question stays open for the next process that follows the run.
	Ask(ctx context.Context, q Question)
}

// Question is something that the model asks in the middle of a turn. Its text and choices are the model's words.
type Question struct {
	// ID names the question within its run, and is the same in every process that follows the run.
	ID       string
	Text     string
	Choices  []string // none if any answer will do; other answers are allowed all the same
	Multiple bool     // several choices may be taken
	// Deadline is when the backend stops waiting. Ask's context ends then.
	Deadline time.Time
	// Answer gives the backend the reply, and fails unless that has certainly taken it.
	Answer func(Reply) error
}

// Reply is the choices that a person took, or else their own words. The zero value says that nobody
// answered in time.
type Reply []string

// recommendedLabel is what Hermes adds to the first choice.
const recommendedLabel = "(recommended)"

// plainChoice drops what a person would not type of a choice, or might add to it.
func plainChoice(text string) string {
	text = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), recommendedLabel)
	return strings.Join(strings.Fields(strings.Trim(text, " .!`*\"'")), " ")
}

// Choice returns the choice that text names by its words or else by its number, counting from one.
// The words come first, since a choice may itself be a number.
func (q Question) Choice(text string) (choice string, found bool) {
	text = plainChoice(text)
	i := slices.IndexFunc(q.Choices, func(c string) bool { return plainChoice(c) == text })
	if i < 0 {
		number, _ := strconv.Atoi(strings.Trim(strings.TrimPrefix(text, "option"), " #()\uFE0F\u20E3"))
		i = number - 1
	}
	if text == "" || i < 0 || i >= len(q.Choices) {
		return "", false
	}
	return q.Choices[i], true
}

// Read turns what a person typed into a reply: the choices that it names, if it is nothing else, and
// otherwise the text as it is. Blank text gives no reply.
func (q Question) Read(text string) Reply {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil
	}
	if choice, found := q.Choice(text); found {
		return Reply{choice}
	}
	if !q.Multiple {
		return Reply{text}
	}
	isComma := func(r rune) bool { return strings.ContainsRune(",;&\n，、", r) }
	isGap := func(r rune) bool { return isComma(r) || unicode.IsSpace(r) }
	listed := strings.ReplaceAll(strings.ToLower(text), " and ", ",")
	for _, parts := range [][]string{strings.FieldsFunc(text, isComma), strings.FieldsFunc(listed, isComma), strings.FieldsFunc(listed, isGap)} {
		if reply := q.choices(parts); reply != nil {
			return reply
		}
	}
	return Reply{text}
}

// choices returns the choices that the parts name, each once, or nil if any part names none.
func (q Question) choices(parts []string) (reply Reply) {
	for _, part := range parts {
		choice, found := q.Choice(part)
		if !found {
			return nil
		}
		if !slices.Contains(reply, choice) {
			reply = append(reply, choice)
		}
	}
	return reply
}

// Ask implements [Questioner]. It hides secrets in both directions.
func (o *observer) Ask(ctx context.Context, q Question) {
	if o.opts.Ask == nil {
		return
	}
	maskAll := func(texts []string) (masked []string) {
		for _, text := range texts {
			masked = append(masked, o.secrets.Mask(text))
		}
		return masked
	}
	answer := q.Answer
	q.Text, q.Choices = o.secrets.Mask(q.Text), maskAll(q.Choices)
	q.Answer = func(reply Reply) error { return answer(maskAll(reply)) }
	o.opts.Ask(ctx, q)
}

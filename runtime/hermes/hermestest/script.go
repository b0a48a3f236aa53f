// Package hermestest stands in for Hermes in tests, demos and benchmarks. One [Script] drives a
// fake Hermes ([Start]), a model ([StartModel]) or a real Hermes ([StartReal]), so that the same
// case can run on each. It is never linked into the shipped binary.
package hermestest

import (
	"context"
	"fmt"
	"time"
)

// Script plays the model. It is called once per model round, concurrently for different turns.
type Script func(Prompt) Reply

// Prompt is what the model sees in one round.
type Prompt struct {
	Model, System string
	History       []Message // what came before this turn
	Input         string
	Images        []string // data URLs
	Round         int      // 0 in a turn's first round
	ToolResults   []string // of this turn so far
	Steers        []string // of this turn so far
	Tools         []string // the names on offer
	Bytes         int      // the size of the request
}

// Message is one entry of a conversation.
type Message struct{ Role, Content string }

// Reply is the model's side of one round. One without Calls ends the turn.
type Reply struct {
	Text      []string // deltas
	Reasoning string
	Calls     []Call
	Gap       time.Duration   // between deltas
	Wait      <-chan struct{} // blocks before the reply, until closed or stopped
	Status    int             // an HTTP error from the provider, in place of a reply
	// CutOff makes the fake end the turn as Hermes does when the model keeps reaching its length limit.
	CutOff bool
	// Parallel makes the fake run Calls side by side, so that approvals can overlap.
	Parallel bool
}

// Call is the model's use of a tool.
type Call struct {
	Name string
	Args map[string]any
}

// Say answers with text.
func Say(deltas ...string) Reply { return Reply{Text: deltas} }

// Shell runs one command with the terminal tool.
func Shell(command string) Reply {
	return Reply{Calls: []Call{{Name: "terminal", Args: map[string]any{"command": command}}}}
}

// Every model round reports this usage.
const (
	InputTokens  = 100
	OutputTokens = 10
)

// reply lets a nil script answer too.
func (s Script) reply(p Prompt) Reply {
	if s == nil {
		return Say("pong")
	}
	return s(p)
}

// await reports whether the reply may be given, which it may not once ctx has ended.
func (r Reply) await(ctx context.Context) bool {
	if r.Wait != nil {
		select {
		case <-r.Wait:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// speak passes on the deltas at their pace, and returns how many it had time for.
func (r Reply) speak(ctx context.Context, say func(string)) int {
	for i, delta := range r.Text {
		if i > 0 && r.Gap > 0 && !sleep(ctx, r.Gap) {
			return i
		}
		say(delta)
	}
	return len(r.Text)
}

func (r Reply) failure() string { return fmt.Sprintf("scripted provider failure %d", r.Status) }

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

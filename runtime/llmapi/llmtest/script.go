// Package llmtest is a scripted model behind an OpenAI-compatible API, for tests, demos and
// benchmarks. It is never linked into the shipped binary.
package llmtest

import (
	"context"
	"fmt"
	"time"

	"buzz-hermes-acp/runtime/wait"
)

// Script decides what the model says. It is called once per model round, concurrently for different turns.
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
	// InputTokens, if set, is what the model reports to have read in this round. The fake Hermes ignores it.
	InputTokens int
	// CutOff ends the message at the length limit. A real Hermes asks the model to go on, three times;
	// the fake ends the turn at once, as Hermes does after that.
	CutOff bool
	// Parallel makes the fake Hermes run Calls side by side, so that approvals can overlap.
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

// Reply calls the script. A nil script answers "pong".
func (s Script) Reply(p Prompt) Reply {
	if s == nil {
		return Say("pong")
	}
	return s(p)
}

// Await blocks on r.Wait, if it is set. It reports false if ctx has ended.
func (r Reply) Await(ctx context.Context) bool {
	if r.Wait != nil {
		select {
		case <-r.Wait:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// Stream sends the deltas, r.Gap apart, and returns how many it sent before ctx ended.
func (r Reply) Stream(ctx context.Context, send func(string)) int {
	for i, delta := range r.Text {
		if i > 0 && r.Gap > 0 && !wait.For(ctx, r.Gap) {
			return i
		}
		send(delta)
	}
	return len(r.Text)
}

// ErrorMessage is what the provider says with r.Status.
func (r Reply) ErrorMessage() string { return fmt.Sprintf("scripted provider failure %d", r.Status) }

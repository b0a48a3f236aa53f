package buzz

import (
	"cmp"
	"context"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/approval"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/store"
)

// sink is where the agent's words go: to the relay ([relaySink]), or only into the stream of the
// harness's prompt ([streamSink]). No other code asks which.
type sink interface {
	// needsPrompt reports whether words can be delivered only while a prompt waits for them.
	needsPrompt() bool
	// run does the sink's background work until ctx ends.
	run(ctx context.Context)
	// flush delivers what a conversation has queued, as [outbox.Outbox.Flush] does.
	flush(ctx context.Context, id runtime.ConversationID, since time.Time) error

	// acknowledge shows that a request has been accepted, and clearAcknowledgements takes that back,
	// and that they wait, for the conversation's requests that are finished.
	acknowledge(ctx context.Context, tx *store.Tx, id runtime.ConversationID, r message.Request)
	clearAcknowledgements(tx *store.Tx, id runtime.ConversationID)

	// showWaiting says, once, that a thread's requests wait for the backend, and clearWaiting takes that back.
	showWaiting(ctx context.Context, id runtime.ConversationID, p message.Place, text string) error
	clearWaiting(tx *store.Tx, id runtime.ConversationID, p message.Place)

	// equip gives a turn its approvals and tools, and shows its progress until done is called.
	// It returns the token of the tools that are offered over MCP, or "".
	equip(ctx context.Context, t *activeTurn, opts *runtime.TurnOptions) (toolToken string, done func())
	// takeAnswer is [questions.Asker.Take].
	takeAnswer(ctx context.Context, id runtime.ConversationID, r message.Request) (bool, error)
	// clearTurn removes what was shown about a turn that is over.
	clearTurn(tx *store.Tx, id runtime.ConversationID)
	// clearForTakeover is clearTurn for a turn that is taken over. Its requests for approval and its status message stay.
	clearForTakeover(tx *store.Tx, id runtime.ConversationID)

	// attachFiles uploads the files that a draft's text names or delivers. It needs no turn: the draft's place
	// says whose files they may be.
	attachFiles(ctx context.Context, d *message.Draft)
	// prepareAnswer does what is slow about posting an answer, and returns the rest.
	prepareAnswer(ctx context.Context, t *activeTurn, d message.Draft) (post func(*store.Tx))
	// postNotice and postFailure post words of ours. Their callers also stream them, where that is wanted.
	postNotice(tx *store.Tx, id runtime.ConversationID, d message.Draft)
	postFailure(tx *store.Tx, id runtime.ConversationID, requests []message.Request, text string, work failedWork)
}

// failedWork says how far requests got that have no answer.
type failedWork struct {
	inTurn    bool // a turn had them, and it failed
	attempted bool // work on them may have begun
}

// streamSink serves a harness that posts the streamed text itself. It writes nothing to the relay.
type streamSink struct{}

func (streamSink) needsPrompt() bool { return true }

func (streamSink) equip(_ context.Context, t *activeTurn, opts *runtime.TurnOptions) (string, func()) {
	denyAll(t, opts, "I cannot ask anyone while BUZZ_HERMES_PUBLISH is false")
	return "", func() {}
}

// denyAll has a turn's commands denied without asking anyone, for a reason that follows "because".
func denyAll(t *activeTurn, opts *runtime.TurnOptions, reason string) {
	opts.Approve = func(_ context.Context, a runtime.Approval) bool {
		because := cmp.Or(a.Refusal, reason)
		t.report.addNotes(approval.Denial(because))
		a.Settle(runtime.Answer{Refusal: because})
		return false
	}
}

func (streamSink) takeAnswer(context.Context, runtime.ConversationID, message.Request) (bool, error) {
	return false, nil
}

func (streamSink) prepareAnswer(context.Context, *activeTurn, message.Draft) func(*store.Tx) {
	return func(*store.Tx) {}
}

func (streamSink) attachFiles(_ context.Context, d *message.Draft) {
	d.Text = exchange.WithoutDirectives(d.Text)
}

func (streamSink) run(context.Context)                                                             {}
func (streamSink) flush(context.Context, runtime.ConversationID, time.Time) error                  { return nil }
func (streamSink) acknowledge(context.Context, *store.Tx, runtime.ConversationID, message.Request) {}
func (streamSink) clearAcknowledgements(*store.Tx, runtime.ConversationID)                         {}
func (streamSink) showWaiting(context.Context, runtime.ConversationID, message.Place, string) error {
	return nil
}
func (streamSink) clearWaiting(*store.Tx, runtime.ConversationID, message.Place) {}
func (streamSink) clearForTakeover(*store.Tx, runtime.ConversationID)            {}
func (streamSink) clearTurn(*store.Tx, runtime.ConversationID)                   {}
func (streamSink) postNotice(*store.Tx, runtime.ConversationID, message.Draft)   {}
func (streamSink) postFailure(*store.Tx, runtime.ConversationID, []message.Request, string, failedWork) {
}

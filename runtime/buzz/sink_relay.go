package buzz

import (
	"context"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/approval"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/files"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/buzz/questions"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/store"
)

// relaySink signs the agent's words and posts them. Its methods are described at [sink].
type relaySink struct {
	dir       *directory.Directory
	signer    *message.Signer
	outbox    *outbox.Outbox
	status    *status.Poster
	approvals *approval.Asker
	questions *questions.Asker
	files     *files.Carrier
	channels  *channel.Opener
	progress  progress

	// These are as in [Options].
	tools      func(*channel.Client) runtime.Toolbox
	toolTokens bool
}

func (*relaySink) needsPrompt() bool { return false }

func (s *relaySink) run(ctx context.Context) { s.outbox.Run(ctx) }

func (s *relaySink) flush(ctx context.Context, id runtime.ConversationID, since time.Time) error {
	return s.outbox.Flush(ctx, id, since)
}

func (s *relaySink) acknowledge(ctx context.Context, tx *store.Tx, id runtime.ConversationID, r message.Request) {
	s.status.Acknowledge(ctx, tx, id, r)
}

func (s *relaySink) clearAcknowledgements(tx *store.Tx, id runtime.ConversationID) {
	s.status.ClearFinished(tx, id)
}

func (s *relaySink) showWaiting(ctx context.Context, id runtime.ConversationID, p message.Place, text string) error {
	return s.status.ShowWaiting(ctx, id, p, text)
}

func (s *relaySink) clearWaiting(tx *store.Tx, id runtime.ConversationID, p message.Place) {
	s.status.ClearWaiting(tx, id, p)
}

func (s *relaySink) takeAnswer(ctx context.Context, id runtime.ConversationID, r message.Request) (bool, error) {
	return s.questions.Take(ctx, id, &r.Event)
}

func (s *relaySink) clearTurn(tx *store.Tx, id runtime.ConversationID) { s.status.ClearTurn(tx, id) }

func (s *relaySink) clearForTakeover(tx *store.Tx, id runtime.ConversationID) {
	s.approvals.PostCovered(tx, id)
	s.status.ClearForTakeover(tx, id)
}

func (s *relaySink) equip(ctx context.Context, t *activeTurn, opts *runtime.TurnOptions) (toolToken string, done func()) {
	id, place := t.Conversation, t.Place()
	opts.Approve = func(ctx context.Context, a runtime.Approval) bool {
		approved, note := s.approvals.Ask(ctx, id, t.Requests, a)
		t.report.addNotes(note)
		return approved
	}
	covered := s.approvals.NewCoveredList(id, place)
	opts.ShowCovered = covered.Add
	opts.Ask = func(ctx context.Context, q runtime.Question) { s.questions.Ask(ctx, id, t.Requests, q) }
	if s.tools != nil {
		opts.Tools = s.tools(s.channels.ForTurn(t.Requests))
	}
	if s.toolTokens {
		toolToken = s.channels.Token(id)
		opts.Secrets = []string{toolToken}
	}
	stopProgress := s.progress.show(ctx, t, opts)
	return toolToken, func() {
		covered.Flush()
		stopProgress()
	}
}

func (s *relaySink) attachFiles(ctx context.Context, d *message.Draft) {
	attached := s.files.Attach(ctx, s.channels.Scope.Conversation(d.Place), d.Text, d.Copies)
	d.Text, d.Files, d.Notes = attached.Text, attached.Files, attached.Notes
}

func (s *relaySink) prepareAnswer(ctx context.Context, t *activeTurn, d message.Draft) func(*store.Tx) {
	if !d.Place.Guest { // a guest could otherwise have the model tag an agent
		d.Members = s.dir.FetchMentionable(ctx, d.Place.Channel, d.Text)
	}
	signed := s.sign(d)
	return func(tx *store.Tx) {
		status.ForgetFailures(tx, t.Conversation)
		s.outbox.Enqueue(tx, t.Conversation, signed)
	}
}

func (s *relaySink) postNotice(tx *store.Tx, id runtime.ConversationID, d message.Draft) {
	s.outbox.Enqueue(tx, id, s.sign(d))
}

func (s *relaySink) postFailure(tx *store.Tx, id runtime.ConversationID, requests []message.Request, text string, work failedWork) {
	place := requests[len(requests)-1].Place
	failure := status.Failure{Place: place, Text: text, Requests: len(requests), Notify: s.dir.PeopleToNotify(place, requests)}
	failure.Tags = message.RequestTags(requests...)
	if work.inTurn {
		failure.Tags = append(failure.Tags, message.FailedTurnTag())
	}
	if work.attempted {
		failure.Attempted = requests
	}
	s.status.PostFailure(tx, id, failure)
}

func (s *relaySink) sign(d message.Draft) message.Signed {
	d.Notify = append(d.Notify, s.dir.PeopleToNotify(d.Place, d.Answers)...)
	return s.signer.SignDraft(d)
}

package hires

import (
	"context"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/buzz/approval"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
)

// decisions puts pending hires to the approvers, and takes their answers to the daemon.
//
// An answer is stored first, and is sent only while the daemon lists the hire as pending. So it takes
// effect once, even if this process is killed between sending it and storing what came of it.
type decisions struct {
	opts Options
	text texts
}

// readAnswers gives each hire whose request is open the answer that it has on the relay.
func (d decisions) readAnswers(ctx context.Context, open []*hire) error {
	requests := map[store.ConversationID]approval.Standing{}
	for _, h := range open {
		if h.Request != nil && h.Request.Arrived && h.Answer == nil {
			requests[h.row.Conversation] = *h.Request
		}
	}
	answers, err := d.opts.Approvals.Answers(ctx, requests)
	for _, h := range open {
		if answer, found := answers[h.row.Conversation]; found {
			h.Answer, h.answerIsNew = &answer, true
		}
	}
	return err
}

// advance asks about a pending hire, passes its answer on, or closes its request.
func (d decisions) advance(ctx context.Context, v *view, h *hire) (err error) {
	switch {
	case h.Request == nil:
		if h.isPending() && v.complete() && d.opts.Approvals.HasApprovers() {
			return d.ask(ctx, v, h)
		}
		return nil
	case !h.Request.Arrived:
		err = d.awaitRequest(ctx, h)
	case h.Refusal != "" && v.complete(): // if the hire is still pending, the next check asks anew
		d.close(ctx, h)
		return nil
	case h.isPending() && h.Answer != nil && !h.answerIsNew && v.complete():
		err = d.send(v, h)
	}
	if !h.isPending() && h.Request.Arrived {
		d.close(ctx, h)
	}
	return err
}

// steps returns what a thread is to be told about a decision that is stuck.
func (d decisions) steps(v *view, h *hire) []step {
	switch {
	case !h.isPending():
		return nil
	case !d.opts.Approvals.HasApprovers():
		return []step{noApprover}
	case h.Answer != nil && !v.complete():
		return []step{answerWaits}
	}
	return nil
}

func (d decisions) ask(ctx context.Context, v *view, h *hire) error {
	request, err := d.opts.Approvals.Prepare(ctx, approval.Question{
		Place: h.Place, Text: d.text.question(h), Context: d.text.describe(v.hires[h.Hire.ID]),
		Deadline: "It stays pending until somebody answers, or its deadline comes near.",
		Tags:     nostr.Tags{message.HireTag(h.row.Subject)}, NotBefore: h.LastDate + 1,
	})
	if err != nil {
		return err
	}
	h.Request, h.Asked, h.LastDate = &request, time.Now(), request.Posts[0].Event.CreatedAt
	h.onCommit(func(tx *store.Tx) { d.opts.Approvals.Enqueue(tx, h.row.Conversation, request) })
	return nil
}

func (d decisions) awaitRequest(ctx context.Context, h *hire) error {
	request, err := d.opts.Approvals.Arrival(ctx, h.row.Conversation, *h.Request)
	if request.Arrived {
		h.Request, h.LastDate = &request, max(h.LastDate, request.Posts[0].Event.CreatedAt)
		h.onCommit(func(tx *store.Tx) { d.opts.Approvals.Register(tx, h.row.Conversation, request) })
	}
	return err
}

// send gives the daemon the answer. After an error the next check shows what has become of the hire.
func (d decisions) send(v *view, h *hire) (err error) {
	decided := h.Hire
	if h.Answer.Yes {
		decided.Status, err = arc402.Accepted, v.conn.Approve(h.Hire.ID)
	} else {
		decided.Reason = deniedPrefix + h.Answer.By.Npub()
		decided.Status, err = arc402.Rejected, v.conn.Reject(h.Hire.ID, decided.Reason)
	}
	if err == nil {
		h.Hire, h.Hire.Updated = decided, time.Now()
		return nil
	}
	if arc402.IsRefusal(err) {
		h.Refusal = err.Error()
	} else {
		v.close()
	}
	return err
}

// close ends a request, whoever has decided, and records it.
func (d decisions) close(ctx context.Context, h *hire) {
	_, _ = d.opts.Directory.FetchChannel(ctx, h.Place.Channel) // for its name, which the record can do without
	request, answered, entry := *h.Request, h.Answer != nil, d.entry(h)
	var name string
	if answered {
		name = d.opts.Approvals.Name(h.Answer.By)
	}
	line := closingLine(h.Answer, name, entry.Release)
	if h.isPending() {
		line = d.text.refused(h, name)
	}
	h.Request, h.Answer, h.Refusal = nil, nil, ""
	h.onCommit(func(tx *store.Tx) {
		d.opts.Approvals.Close(tx, h.row.Conversation, request, answered, line)
		d.opts.Record(tx, entry)
	})
}

// release says whether the daemon has accepted a hire that was pending.
func (h *hire) release() record.Release {
	_, hasFailed := h.failure()
	switch {
	case h.Gone, h.Hire.Status == arc402.Delivered && h.Job.Status == "": // anybody can have a hire marked as delivered
		return record.Maybe
	case h.isPending(), h.Hire.Status == arc402.Rejected && !hasFailed:
		return record.Withheld
	}
	return record.Released
}

func (d decisions) entry(h *hire) record.Entry {
	dir, place := d.opts.Directory, h.Place
	e := record.Entry{
		Source: record.Source{
			Front: record.Buzz, Trigger: record.Hire, Agent: dir.OwnName(),
			Channel: string(place.Channel), ChannelName: dir.Channel(place.Channel).Name, DM: place.DM, Thread: string(place.Thread.Root),
		},
		Approval: &record.Approval{
			Command: summary(h.Hire), Reason: "ARC-402's daemon held the hire", Decision: record.Denied, How: string(runtime.ByWithdrawal), Release: h.release(),
		},
		TurnID: store.TurnKey("hire-" + h.row.Subject), Conversation: h.row.Conversation,
	}
	e.Time, e.Seconds = record.Span(h.Asked)
	switch answer := h.Answer; {
	case answer != nil:
		e.How, e.By = string(answer.How), &record.Person{ID: string(answer.By), Name: dir.NameOf(answer.By)}
		if answer.Yes {
			e.Decision = record.Approved
		}
	case h.Hire.Reason == timedOut:
		e.How, e.Refusal = string(runtime.ByTimeout), "nobody answered before the hire's deadline came near"
	case e.Release != record.Maybe:
		e.How = byDaemon
		if e.Release == record.Released {
			e.Decision = record.Approved
		}
	}
	return e
}

const (
	// deniedPrefix begins the reason that the daemon is given with a no.
	deniedPrefix = "denied in Buzz by "
	// timedOut is the daemon's reason for a hire whose deadline came near while it was pending.
	timedOut = "approval_timeout"
	// byDaemon is the way in which a hire was decided that somebody approved or rejected at the daemon itself.
	byDaemon = "daemon"
)

package buzz

import (
	"context"
	"fmt"
	"slices"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// A follow-up's report is claimed like a message, under an id that is made from its key. One that
// needs the model becomes a request, and is from then on the scheduler's. Any other goes to the outbox.

// returnAddress is what a follow-up keeps of the request that began it. Its JSON is part of the state's format.
type returnAddress struct {
	Place   message.Place  `json:"place"`
	Persona string         `json:"persona,omitempty"`
	Choice  runtime.Choice `json:"choice,omitzero"`
	ByAgent bool           `json:"by_agent,omitempty"` // the asker is no person, and is not notified
}

// origin says whom the work that a turn leaves behind reports to.
func (p *parts) origin(requests []message.Request) followup.Origin {
	last := requests[len(requests)-1]
	address := returnAddress{Place: last.Place, Persona: last.Persona, Choice: last.Choice, ByAgent: p.dir.ByAgent(&last.Event)}
	origin := followup.Origin{Channel: last.Place.Channel, Asker: last.Event.PubKey, Askers: message.Askers(requests), Address: message.Encode(address)}
	for _, r := range requests {
		if r.FollowUp != "" {
			origin.About, origin.Depth = append(origin.About, r.FollowUp), max(origin.Depth, r.Depth+1)
		}
	}
	if !onlyFollowUps(requests) {
		origin.Depth = 0
	}
	return origin
}

// onlyFollowUps reports whether nobody's message is among the requests.
func onlyFollowUps(requests []message.Request) bool {
	return !slices.ContainsFunc(requests, func(r message.Request) bool { return r.FollowUp == "" })
}

// deliverFollowUp is the agent's [followup.Deliver].
func (in *intake) deliverFollowUp(ctx context.Context, f followup.FollowUp, report followup.Report) func(*store.Tx) {
	r := followUpRequest(f, report)
	if r.Place.Channel == "" { // format 1 saved its request, and that was stopped before any process took it over
		return func(*store.Tx) {}
	}
	if report.Warning != "" {
		r.Notes = []string{report.Warning}
	}
	if report.Ask == "" && !report.Notice {
		report.Text = withoutSilence(report.Text, nil, false)
		// A job does not know the conversation's folder, so its files are fetched as an answer's are.
		if copies := in.prompts.Files.Folder(f.Conversation).RequestCopies(ctx, report.Text); copies != nil {
			r.Held = &message.HeldAnswer{Text: in.mask(report.Text), Copies: *copies}
		}
	}
	if report.Ask != "" || r.Held != nil {
		return func(tx *store.Tx) {
			queueRequest(tx, f.Conversation, r)
			tx.OnCommit(in.wake)
		}
	}
	draft := message.Draft{Place: r.Place, Text: report.Text, Askers: r.Askers, Tags: append(message.UnaskedTags(), message.FollowUpTag(f.Subject))}
	if report.Notice {
		draft.Text, draft.Tags = "⚠️ "+draft.Text, append(draft.Tags, message.NoticeTag("follow-up"))
	} else {
		in.sink.attachFiles(ctx, &draft)
		draft.Members = in.dir.FetchMentionable(ctx, r.Place.Channel, draft.Text)
	}
	draft.Notes = append(draft.Notes, r.Notes...)
	loadRecipients(ctx, in.dir, []message.Request{r})
	draft.Notify = in.dir.PeopleToNotify(r.Place, []message.Request{r})
	return func(tx *store.Tx) {
		if store.ClaimsIn(tx).State(r.ID) == store.Unclaimed {
			dismissRequest(tx, f.Conversation, r)
			in.sink.postNotice(tx, f.Conversation, draft)
		}
	}
}

// followUpRequest makes a request of a report. It stands in the asker's name, and its event is on no relay.
func followUpRequest(f followup.FollowUp, report followup.Report) message.Request {
	id := textutil.Digest(fmt.Sprintf("follow-up %q %d %q %q", f.Conversation, f.Kind, f.Subject, report.Key))
	address := message.Decode[returnAddress](f.Origin.Address)
	e := nostr.Event{
		ID: nostr.ID(id), PubKey: f.Origin.Asker, CreatedAt: nostr.Now(), Kind: nostr.KindMessage,
		Tags: nostr.Tags{{"h", string(address.Place.Channel)}}, Content: report.Ask,
	}
	if address.ByAgent {
		e.Tags = append(e.Tags, message.UnaskedTags()...)
	}
	return message.Request{
		ID: e.ID, PostedAt: e.CreatedAt, Event: e, Place: address.Place, Persona: address.Persona, Choice: address.Choice, Askers: f.Origin.Askers,
		FollowUp: f.Subject, Depth: f.Origin.Depth, CheckIn: report.CheckIn,
	}
}

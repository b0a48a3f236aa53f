package listen

import (
	"context"
	"slices"
	"sync/atomic"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/address"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const mayNotAsk = "BUZZ_ACP_RESPOND_TO does not admit its author here, or somebody for whom it asks, and neither does a team"

func heardKinds() []nostr.Kind {
	return append(nostr.MessageKinds(), nostr.KindEdit, nostr.KindDelete, nostr.KindGroupDelete)
}

// filter decides which messages reach the agent, for followers and webhooks alike. It is safe for concurrent use.
type filter struct {
	opts              Options
	accepted, ignored atomic.Int64
}

// isAdmittedCommand reports whether e is a command from a member. In doubt it is, and
// [filter.consider] then has the last word.
func (f *filter) isAdmittedCommand(ctx context.Context, e *nostr.Event, in directory.Channel) bool {
	if e.PubKey == f.opts.Directory.Self() || !f.opts.Agent.IsControl(ctx, e) {
		return false
	}
	tier, err := f.opts.Admission.Tier(ctx, e, in.DM)
	return tier == rights.Member || err != nil
}

// consider applies the wake rule and the rights to a verified event, and submits it if it passes.
// After an error nothing was decided, and the event should be considered again.
func (f *filter) consider(ctx context.Context, e *nostr.Event, channel directory.Channel) error {
	if e.PubKey == f.opts.Directory.Self() {
		return nil
	}
	if message.IsDeletion(e) {
		return f.considerDeletion(ctx, e, channel)
	}
	if !f.opts.Admission.Heard.Has(channel) { // a new channel is followed before its name is known
		f.ignored.Add(1)
		return nil
	}
	if taken, err := f.opts.Admission.TakeApprovalAnswer(ctx, e, channel.DM); taken || err != nil {
		return err
	}
	reason, aimed, err := f.ignoreReason(ctx, e, channel)
	if err != nil {
		return err
	}
	if reason == mayNotAsk && aimed && !isExpired(e) { // the agent says so
		if err := f.submit(ctx, e, channel); err != nil {
			return err
		}
	}
	if reason != "" {
		f.ignored.Add(1)
		log := f.opts.Log.Debug
		if aimed {
			log = f.opts.Log.Info
		}
		log("ignored a message", "reason", reason, "channel", channel.ID, "author", e.PubKey, "event", e.ID)
		return nil
	}
	if err := f.submit(ctx, e, channel); err != nil {
		return err
	}
	f.accepted.Add(1)
	return nil
}

func (f *filter) submit(ctx context.Context, e *nostr.Event, channel directory.Channel) error {
	batch := buzz.Batch{Events: []nostr.Event{*e}, Persona: f.opts.Persona, Channel: buzz.SharedChannel, Admitted: true, Expired: isExpired(e)}
	if channel.DM {
		batch.Channel = buzz.DirectChannel
	}
	return f.opts.Agent.Submit(ctx, batch)
}

// ignoreReason returns why e is ignored, or "", and whether it was aimed at the agent.
func (f *filter) ignoreReason(ctx context.Context, e *nostr.Event, channel directory.Channel) (reason string, aimed bool, err error) {
	if !slices.Contains(heardKinds(), e.Kind) || message.WakesNobody(e) {
		return "it is not a message that asks for anything", false, nil
	}
	expired := isExpired(e)
	if expired && message.IsAutomated(e) {
		return "it is more than 24 hours old, and no person wrote it", false, nil
	}
	if !channel.DM {
		if reason, err := f.opts.Admission.ReferenceRefusal(e); reason != "" || err != nil {
			return reason, false, err
		}
	}
	named, err := f.mentionsAgent(ctx, e, channel)
	if err != nil {
		return "", false, err
	}
	correction, err := f.changesOpenRequest(e)
	if err != nil {
		return "", false, err
	}
	edit := e.Kind == nostr.KindEdit
	aimed = named || correction || channel.DM && !edit
	invited := aimed || f.opts.HearAll && !edit && !expired
	if !invited && (edit || e.Thread().Root == "" && e.Kind != nostr.KindForumPost) {
		return "it does not mention the agent", false, nil
	}
	if !invited && address.IsForSomeone(e) {
		return "it is addressed to someone else", false, nil
	}
	tier, err := f.opts.Admission.Tier(ctx, e, channel.DM)
	if err != nil || tier == rights.None && !aimed {
		return mayNotAsk, false, err
	}
	if invited {
		reason, err = f.opts.Admission.Refusal(ctx, e, channel.DM)
		if tier == rights.None {
			return mayNotAsk, reason == "" && (named || !edit), err
		}
		return reason, aimed && !address.IsGroupDM(channel), err // there, every message tags the agent
	}
	reason, err = f.uninvitedReason(ctx, e)
	return reason, false, err
}

// uninvitedReason returns why a reply or a forum post that names nobody is ignored, or "".
func (f *filter) uninvitedReason(ctx context.Context, e *nostr.Event) (string, error) {
	if _, err := f.opts.Directory.FetchPerson(ctx, e.PubKey); err != nil && !relay.IsFinal(err) {
		return "", err
	}
	if f.opts.Directory.ByAgent(e) {
		return "an agent must mention the agent", nil
	}
	if e.Kind == nostr.KindForumPost {
		return "", nil
	}
	if involved, err := f.opts.Admission.Involved(ctx, e); !involved {
		return "it is in a thread that the agent has no part in", err
	}
	if ours, err := f.opts.Admission.TakesReply(ctx, e); !ours {
		return "it is for another agent in the thread", err
	}
	return "", nil
}

// mentionsAgent reports whether e names the agent. A name that was typed by hand may be newer than
// the cached profile, but only those who may ask can make us fetch that again.
func (f *filter) mentionsAgent(ctx context.Context, e *nostr.Event, channel directory.Channel) (bool, error) {
	if self := f.opts.Directory.Self(); address.HasTypedName(e) && !e.Tags.Has("p", string(self)) {
		tier, err := f.opts.Admission.Tier(ctx, e, channel.DM)
		if err != nil {
			return false, err
		} else if tier != rights.None {
			f.opts.Admission.ExpireNames(e, self)
		}
	}
	return f.opts.Admission.MentionsAgent(ctx, e)
}

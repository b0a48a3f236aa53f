package listen

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
)

const (
	// maxNames bounds the profiles that one message can make us fetch.
	maxNames     = 10
	infoAttempts = 3
)

func heardKinds() []nostr.Kind {
	return append(nostr.MessageKinds(), nostr.KindEdit, nostr.KindDelete, nostr.KindGroupDelete)
}

// filter decides which messages reach the agent, for followers and webhooks alike. It is safe for concurrent use.
type filter struct {
	opts              Options
	relayKey          atomic.Pointer[nostr.PubKey] // once the relay has named it
	accepted, ignored atomic.Int64
}

// isAdmittedCommand reports whether e is a command from someone who may ask. In doubt it is, and
// [filter.consider] then has the last word.
func (f *filter) isAdmittedCommand(ctx context.Context, e *nostr.Event, in directory.Channel) bool {
	if e.PubKey == f.opts.Directory.Self() || !f.opts.Agent.IsControl(ctx, e) {
		return false
	}
	admitted, err := f.admits(ctx, e.PubKey, in)
	return admitted || err != nil
}

// consider applies the wake rule and the gate to a verified event, and submits it if it passes.
// After an error nothing was decided, and the event should be considered again.
func (f *filter) consider(ctx context.Context, e *nostr.Event, channel directory.Channel) error {
	if e.PubKey == f.opts.Directory.Self() {
		return nil
	}
	if message.IsDeletion(e) {
		return f.considerDeletion(ctx, e, channel)
	}
	reason, aimed, err := f.ignoreReason(ctx, e, channel)
	if err != nil {
		return err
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
	batch := buzz.Batch{Events: []nostr.Event{*e}, Persona: f.opts.Persona, Channel: buzz.SharedChannel}
	if channel.DM {
		batch.Channel = buzz.DirectChannel
	}
	return f.opts.Agent.Submit(ctx, batch)
}

// ignoreReason returns why e is ignored, or "", and whether it was aimed at the agent.
func (f *filter) ignoreReason(ctx context.Context, e *nostr.Event, channel directory.Channel) (reason string, aimed bool, err error) {
	if !slices.Contains(heardKinds(), e.Kind) || message.IsNotice(e) {
		return "it is not a message that asks for anything", false, nil
	}
	named, err := f.mentionsAgent(ctx, e)
	if err != nil {
		return "", false, err
	}
	correction, err := f.changesOpenRequest(e)
	if err != nil {
		return "", false, err
	}
	edit := e.Kind == nostr.KindEdit
	aimed = named || correction || channel.DM && !edit
	invited := aimed || f.opts.HearAll && !edit
	if !invited && (edit || e.Thread().Root == "" && e.Kind != nostr.KindForumPost) {
		return "it does not mention the agent", false, nil
	}
	if !invited && addressesOthers(e) {
		return "it is addressed to someone else", false, nil
	}
	author, err := f.rightsHolder(ctx, e)
	if err != nil {
		return "", false, err
	}
	if ok, err := f.admits(ctx, author, channel); !ok {
		return "BUZZ_ACP_RESPOND_TO does not admit its author here", aimed, err
	}
	if invited {
		return "", aimed, nil
	}
	if _, err := f.person(ctx, e.PubKey); err != nil || f.opts.Directory.ByAgent(e) {
		return "an agent must mention the agent", false, err
	}
	if e.Kind == nostr.KindForumPost {
		return "", false, nil
	}
	if involved, err := f.opts.Agent.Involved(ctx, e); !involved {
		return "it is in a thread that the agent has no part in", false, err
	}
	return "", false, nil
}

// rightsHolder returns whose rights a message has. The relay signs a workflow's messages and names
// the workflow's owner in a tag, which counts only under that signature.
func (f *filter) rightsHolder(ctx context.Context, e *nostr.Event) (nostr.PubKey, error) {
	if !message.IsWorkflow(e) {
		return e.PubKey, nil
	}
	owner := e.Tags.Value("buzz:workflow-owner")
	if owner == "" {
		owner = e.Tags.Value("p") // where older relays put it
	}
	if owner == "" || f.fetchRelayKey(ctx) != e.PubKey {
		return e.PubKey, ctx.Err()
	}
	return nostr.PubKey(owner), nil
}

// fetchRelayKey returns the relay's own key, or "". Anyone can tag a message as a workflow's,
// so a relay that will not name its key must not hold up the channel for long.
func (f *filter) fetchRelayKey(ctx context.Context) nostr.PubKey {
	if key := f.relayKey.Load(); key != nil {
		return *key
	}
	info, err := retry.Do(ctx, retries(infoAttempts), func() (relay.Info, error) { return f.opts.Relay.Info(ctx) })
	if err != nil {
		f.opts.Log.Warn("the relay does not name its key, so a workflow's message has no owner", "err", err)
		return ""
	}
	f.relayKey.Store(&info.Self)
	return info.Self
}

func (f *filter) mentionsAgent(ctx context.Context, e *nostr.Event) (bool, error) {
	self, text := f.opts.Directory.Self(), message.Text(e)
	if e.Tags.Has("p", string(self)) || e.Tags.Has("buzz:workflow-mention", string(self)) || strings.Contains(text, self.Npub()) {
		return true, nil
	}
	if !markdown.MayMention(text) {
		return false, nil
	}
	me, err := f.person(ctx, self)
	ours := slices.DeleteFunc([]string{f.opts.Handle, cmp.Or(me.Name, f.opts.Handle, f.opts.Name), me.Handle}, func(name string) bool { return name == "" })
	// With the names of those whom it tags, "@Hermes Two" is not taken for "@Hermes".
	all := slices.Clone(ours)
	for _, tag := range e.Tags.Named("p") {
		if err == nil && len(all) < maxNames && len(markdown.Mentions(text, ours)) > 0 {
			var other directory.Person
			other, err = f.person(ctx, nostr.PubKey(tag.At(1)))
			all = append(all, other.Name)
			ours = slices.DeleteFunc(ours, func(name string) bool { return markdown.FoldName(name) == markdown.FoldName(other.Name) })
		}
	}
	return slices.ContainsFunc(markdown.Mentions(text, all), func(name string) bool { return slices.Contains(ours, name) }), err
}

func addressesOthers(e *nostr.Event) bool {
	return markdown.StartsWithMention(message.Text(e)) ||
		slices.ContainsFunc(e.Tags.Named("p"), func(tag nostr.Tag) bool { return tag.At(1) != string(e.PubKey) })
}

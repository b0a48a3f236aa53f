package listen

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cenkalti/backoff/v5"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const (
	// maxNames bounds the profiles that one message can make us fetch.
	maxNames  = 10
	infoTries = 3
)

func heardKinds() []nostr.Kind { return append(nostr.MessageKinds(), nostr.KindEdit) }

// consider applies the wake rule and the gate to a verified event, and submits it if it passes.
// After an error nothing was decided, and the event should be considered again.
func (l *Listener) consider(ctx context.Context, e *nostr.Event, channel buzz.Channel) error {
	if e.PubKey == l.team.Self() {
		return nil
	}
	reason, aimed, err := l.judge(ctx, e, channel)
	if err != nil {
		return err
	}
	if reason != "" {
		l.ignored.Add(1)
		log := l.opts.Log.Debug
		if aimed {
			log = l.opts.Log.Info
		}
		log("ignored a message", "reason", reason, "channel", channel.ID, "author", e.PubKey, "event", e.ID)
		return nil
	}
	batch := buzz.Batch{Events: []nostr.Event{*e}, Persona: l.opts.Persona, Channel: buzz.SharedChannel}
	if channel.DM {
		batch.Channel = buzz.DirectChannel
	}
	if err := l.team.Submit(ctx, batch); err != nil {
		return err
	}
	l.accepted.Add(1)
	return nil
}

// judge returns why e is ignored, or "", and whether it was aimed at the agent.
func (l *Listener) judge(ctx context.Context, e *nostr.Event, channel buzz.Channel) (reason string, aimed bool, err error) {
	if !slices.Contains(heardKinds(), e.Kind) || buzz.IsNotice(e) {
		return "it is not a message that asks for anything", false, nil
	}
	named, err := l.named(ctx, e)
	if err != nil {
		return "", false, err
	}
	edit := e.Kind == nostr.KindEdit
	aimed = named || channel.DM && !edit
	invited := aimed || l.opts.HearAll && !edit
	if !invited && (edit || e.Thread().Root == "" && e.Kind != nostr.KindForumPost) {
		return "it does not mention the agent", false, nil
	}
	if !invited && addressesOthers(e) {
		return "it is addressed to someone else", false, nil
	}
	author, err := l.responsible(ctx, e)
	if err != nil {
		return "", false, err
	}
	// Without a description, a Buzz channel might be a direct message, whose gate is the stricter.
	if ok, err := l.admits(ctx, author, channel.DM || !channel.Described && channel.ID != l.opts.Group); !ok {
		return "BUZZ_ACP_RESPOND_TO does not admit its author here", aimed, err
	}
	if invited {
		return "", aimed, nil
	}
	if _, err := l.person(ctx, e.PubKey); err != nil || l.team.ByAgent(e) {
		return "an agent must mention the agent", false, err
	}
	if e.Kind == nostr.KindForumPost {
		return "", false, nil
	}
	if involved, err := l.team.Involved(ctx, e); !involved {
		return "it is in a thread that the agent has no part in", false, err
	}
	return "", false, nil
}

// responsible returns whose rights a message has. The relay signs a workflow's messages and names
// the workflow's owner in a tag, which counts only under that signature.
func (l *Listener) responsible(ctx context.Context, e *nostr.Event) (nostr.PubKey, error) {
	if !e.Tags.Has("buzz:workflow", "true") {
		return e.PubKey, nil
	}
	owner := e.Tags.Value("buzz:workflow-owner")
	if owner == "" {
		owner = e.Tags.Value("p") // where older relays put it
	}
	if owner == "" || l.signerOfWorkflows(ctx) != e.PubKey {
		return e.PubKey, ctx.Err()
	}
	return nostr.PubKey(owner), nil
}

// signerOfWorkflows returns the relay's own key, or "". Anyone can tag a message as a workflow's,
// so a relay that will not name its key must not hold up the channel for long.
func (l *Listener) signerOfWorkflows(ctx context.Context) nostr.PubKey {
	if key := l.relayKey.Load(); key != nil {
		return *key
	}
	info, err := backoff.Retry(ctx, func() (relay.Info, error) { return l.opts.Relay.Info(ctx) },
		backoff.WithBackOff(newPauses()), backoff.WithMaxTries(infoTries))
	if err != nil {
		l.opts.Log.Warn("the relay does not name its key, so a workflow's message has no owner", "err", err)
		return ""
	}
	l.relayKey.Store(&info.Self)
	return info.Self
}

func (l *Listener) named(ctx context.Context, e *nostr.Event) (bool, error) {
	self, text := l.team.Self(), buzz.Text(e)
	if e.Tags.Has("p", string(self)) || e.Tags.Has("buzz:workflow-mention", string(self)) || strings.Contains(text, self.Npub()) {
		return true, nil
	}
	if !strings.Contains(text, "@") {
		return false, nil
	}
	me, err := l.person(ctx, self)
	ours := slices.DeleteFunc([]string{l.opts.Handle, cmp.Or(me.Name, l.opts.Handle, l.opts.Name), me.Handle}, func(name string) bool { return name == "" })
	// With the names of those whom it tags, "@Hermes Two" is not taken for "@Hermes".
	all := slices.Clone(ours)
	for _, tag := range e.Tags.Named("p") {
		if err == nil && len(all) < maxNames && len(markdown.Mentions(text, ours)) > 0 {
			var other buzz.Person
			other, err = l.person(ctx, nostr.PubKey(tag.At(1)))
			all = append(all, other.Name)
			ours = slices.DeleteFunc(ours, func(name string) bool { return strings.EqualFold(name, other.Name) })
		}
	}
	return slices.ContainsFunc(markdown.Mentions(text, all), func(name string) bool { return slices.Contains(ours, name) }), err
}

func addressesOthers(e *nostr.Event) bool {
	text := strings.TrimSpace(buzz.Text(e))
	return strings.HasPrefix(text, "@") || strings.HasPrefix(strings.TrimPrefix(text, "nostr:"), "npub1") ||
		slices.ContainsFunc(e.Tags.Named("p"), func(tag nostr.Tag) bool { return tag.At(1) != string(e.PubKey) })
}

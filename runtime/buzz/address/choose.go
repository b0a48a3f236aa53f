package address

import (
	"cmp"
	"context"
	"slices"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// lookback is how many of the newest messages are searched for the agent that spoke last.
const lookback = 100

// IsGroupDM reports whether a channel is a direct message with more than two members.
func IsGroupDM(c directory.Channel) bool { return c.DM && len(c.Members) > 2 }

// NamedInGroupDM returns whom a message in a group DM names. It reports false if it is for nobody in
// particular. Clients tag every member there, so tags count only in a person's message that has no
// name in it and leaves some member out.
func (r *Resolver) NamedInGroupDM(ctx context.Context, e *nostr.Event, dm directory.Channel) (named []nostr.PubKey, addressed bool, err error) {
	if markdown.MayMention(message.Text(e)) {
		r.ExpireNames(e, dm.Members...)
	}
	if err := r.loadPeople(ctx, dm.Members...); err != nil {
		return nil, false, err
	}
	named = r.named(e, dm)
	return named, len(named) > 0 || beginsWithMention(e), nil
}

// named returns whom a message picks out by name or by tag. Of several with one name, it picks one.
// A name that only refers to somebody does not count.
func (r *Resolver) named(e *nostr.Event, in directory.Channel) (keys []nostr.PubKey) {
	for _, bearers := range r.bearers(message.Text(e), in.Members) {
		bearers = slices.DeleteFunc(slices.Clone(bearers), func(key nostr.PubKey) bool { return message.RefersTo(e, key) })
		if len(bearers) > 0 {
			keys = append(keys, r.first(e, bearers))
		}
	}
	tagged := taggedOthers(e)
	if !in.DM {
		return append(keys, tagged...)
	}
	leavesOut := slices.ContainsFunc(in.Members, func(key nostr.PubKey) bool { return key != e.PubKey && !slices.Contains(tagged, key) })
	if len(keys) == 0 && leavesOut && !r.Directory.ByAgent(e) {
		return tagged
	}
	return keys
}

// first returns the key that every agent would pick to answer e: an agent of e's author before any
// other agent, since only that one answers in a direct message, and then the lowest. It is "" for no keys.
func (r *Resolver) first(e *nostr.Event, keys []nostr.PubKey) nostr.PubKey {
	if len(keys) == 0 {
		return ""
	}
	rank := func(key nostr.PubKey) int {
		switch {
		case r.Directory.Person(key).Owner == e.PubKey:
			return 0
		case r.Directory.IsAgent(key, e.Channel()):
			return 1
		}
		return 2
	}
	return slices.MinFunc(keys, func(a, b nostr.PubKey) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
}

// AgentForGroupDM returns the agent that takes a person's message which names nobody in a group DM,
// or "". In a thread that is [Resolver.AgentForReply]. Otherwise the message is for the other people,
// and if there are none, for the agent that spoke or was asked last.
func (r *Resolver) AgentForGroupDM(ctx context.Context, e *nostr.Event, dm directory.Channel) (nostr.PubKey, error) {
	if agent, err := r.AgentForReply(ctx, e); agent != "" || err != nil {
		return agent, err
	}
	history, err := r.fetchHistory(ctx, e, nostr.Filter{Until: e.CreatedAt})
	if err != nil {
		return "", err
	}
	others := slices.DeleteFunc(slices.Clone(dm.Members), func(key nostr.PubKey) bool { return key == e.PubKey })
	if slices.ContainsFunc(others, func(key nostr.PubKey) bool { return !r.isAgent(key, dm.ID, history) }) {
		return "", nil
	}
	last, err := r.lastAgent(ctx, e, history)
	return cmp.Or(last, r.first(e, others)), err
}

// AgentForReply returns the agent that takes a reply which names nobody: the one replied to, or else
// the last in the thread that spoke or that the reply's author asked. It is "" if there is none.
func (r *Resolver) AgentForReply(ctx context.Context, e *nostr.Event) (nostr.PubKey, error) {
	thread := e.Thread()
	if thread.Root == "" {
		return "", nil
	}
	history, err := r.fetchHistory(ctx, e, nostr.Filter{IDs: []nostr.ID{thread.Root, thread.Parent}}, nostr.Filter{Refs: []nostr.ID{thread.Root}})
	if err != nil {
		return "", err
	}
	for i := range history {
		// Every reply in a flat thread has the root as its parent, so that is no choice.
		if parent := &history[i]; parent.ID == thread.Parent && parent.ID != thread.Root && r.isAgentsMessage(parent) {
			return parent.PubKey, nil
		}
	}
	return r.lastAgent(ctx, e, history)
}

// fetchHistory returns other messages of e's channel, oldest first, and caches who wrote them.
// Answers to e are left out, since an agent that looks later than another would see more of them.
func (r *Resolver) fetchHistory(ctx context.Context, e *nostr.Event, filters ...nostr.Filter) ([]nostr.Event, error) {
	for i := range filters {
		filters[i].Kinds, filters[i].Channels, filters[i].Limit = nostr.MessageKinds(), []nostr.ChannelID{e.Channel()}, lookback
	}
	events, err := r.Directory.Query(ctx, append(filters, r.Directory.MissingChannel(e.Channel())...)...)
	if err != nil && !relay.IsFinal(err) {
		return nil, err
	}
	events = slices.DeleteFunc(events, func(other nostr.Event) bool {
		return other.ID == e.ID || !slices.Contains(nostr.MessageKinds(), other.Kind) || slices.Contains(message.Triggers(&other), e.ID)
	})
	// Dates are whole seconds. Within one, a thread's root is the oldest, and then come the answers to it.
	root := e.Thread().Root
	rank := func(other *nostr.Event) int {
		switch {
		case other.ID == root:
			return 0
		case slices.Contains(message.Triggers(other), root):
			return 1
		}
		return 2
	}
	slices.SortFunc(events, func(a, b nostr.Event) int {
		return cmp.Or(cmp.Compare(a.CreatedAt, b.CreatedAt), rank(&a)-rank(&b), cmp.Compare(a.ID, b.ID))
	})
	return events, r.loadPeople(ctx, message.Authors(events)...)
}

// lastAgent returns the last agent before e that spoke, or that e's author asked and that may still
// be at work. If e is dated before them all, as by a slow clock, it returns the first that spoke.
func (r *Resolver) lastAgent(ctx context.Context, e *nostr.Event, history []nostr.Event) (nostr.PubKey, error) {
	var later nostr.PubKey
	for i := range slices.Backward(history) {
		other := &history[i]
		spoke := r.isAgentsMessage(other) && !message.IsNotice(other)
		switch {
		case spoke && other.CreatedAt > e.CreatedAt:
			later = other.PubKey
		case spoke:
			return other.PubKey, nil
		case other.PubKey == e.PubKey && other.CreatedAt <= e.CreatedAt:
			if agent, err := r.askedAgent(ctx, other, history); agent != "" || err != nil {
				return agent, err
			}
		}
	}
	return later, nil
}

// askedAgent returns an agent that a message picks out, or "".
func (r *Resolver) askedAgent(ctx context.Context, e *nostr.Event, history []nostr.Event) (nostr.PubKey, error) {
	if !markdown.MayMention(message.Text(e)) && !IsForSomeone(e) {
		return "", nil
	}
	if _, err := r.LoadMembers(ctx, e.Channel()); err != nil {
		return "", err
	}
	named := r.named(e, r.Directory.Channel(e.Channel()))
	return r.first(e, slices.DeleteFunc(named, func(key nostr.PubKey) bool { return !r.isAgent(key, e.Channel(), history) })), nil
}

// isAgent also knows an agent that has no profile, by its messages.
func (r *Resolver) isAgent(key nostr.PubKey, in nostr.ChannelID, history []nostr.Event) bool {
	return r.Directory.IsAgent(key, in) || slices.ContainsFunc(history, func(e nostr.Event) bool { return e.PubKey == key && r.isAgentsMessage(&e) })
}

// isAgentsMessage leaves out a workflow's message, since a workflow takes no replies.
func (r *Resolver) isAgentsMessage(e *nostr.Event) bool {
	return r.Directory.ByAgent(e) && !message.IsWorkflow(e)
}

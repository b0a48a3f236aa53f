package relaytest

import (
	"slices"

	"buzz-hermes-acp/runtime/nostr"
)

// The kinds with which people manage channels.
const (
	kindRemoveMember  nostr.Kind = 9001
	kindCreateChannel nostr.Kind = 9007
)

// ack is the relay's acknowledgement.
type ack struct {
	accepted bool
	message  string
}

// hasWellFormedTags reports whether the relay can parse an event's tags.
func hasWellFormedTags(e *nostr.Event) bool {
	return e.Tags != nil && !slices.ContainsFunc(e.Tags, func(tag nostr.Tag) bool { return len(tag) == 0 })
}

// ingest takes an event from a sender, who is "" on a relay that does not authenticate.
func (st *state) ingest(e nostr.Event, sender nostr.PubKey) ack {
	if err := e.Verify(); err != nil {
		return ack{message: "invalid: " + err.Error()}
	}
	if sender != "" && sender != e.PubKey {
		return ack{message: "invalid: event pubkey does not match authenticated identity"}
	}
	return st.ingestVerified(e)
}

func (st *state) ingestVerified(e nostr.Event) ack {
	st.mu.Lock()
	defer st.mu.Unlock()
	if e.Kind == nostr.KindActivity && !st.opts.Plain {
		return st.ingestActivity(e)
	}
	if refusal := (eventRules{st}).check(&e); refusal != "" {
		return ack{message: refusal}
	}
	if st.store.byID[e.ID] != nil || st.superseded(&e) {
		return ack{true, "duplicate:"}
	}
	res := st.applyChannelCommand(&e)
	if res.accepted {
		st.commit(e)
	}
	return res
}

// Everything below needs st.mu.

// targetOf returns what a reaction, edit or deletion is about.
func targetOf(e *nostr.Event) nostr.ID {
	refs := e.Tags.Named("e")
	if len(refs) == 0 {
		return ""
	}
	return nostr.ID(refs[len(refs)-1].At(1))
}

// channelOf returns the channel that an event is filed under, or "" for a global one.
func (st *state) channelOf(e *nostr.Event) nostr.ChannelID {
	switch e.Kind {
	case nostr.KindProfile, nostr.KindAgentRecord, nostr.KindMemberAdded, nostr.KindMemberRemoved:
		return ""
	case nostr.KindChannel, nostr.KindMembers:
		return nostr.ChannelID(e.Tags.Value("d"))
	case nostr.KindReaction, nostr.KindDelete:
		if target := st.store.byID[targetOf(e)]; target != nil {
			return target.channel
		}
	}
	return e.Channel()
}

// currentVersion returns the version of a replaceable event that e competes with, or nil.
func (st *state) currentVersion(e *nostr.Event) *record {
	if !isReplaceable(e.Kind) {
		return nil
	}
	f := nostr.Filter{Kinds: []nostr.Kind{e.Kind}, Authors: []nostr.PubKey{e.PubKey}}
	if d := e.Tags.Value("d"); isAddressable(e.Kind) && d != "" {
		f.Subjects = []nostr.ChannelID{nostr.ChannelID(d)}
	}
	if found := st.store.newest(f, 1, func(rec *record) bool { return !rec.removed }); len(found) > 0 {
		return found[0]
	}
	return nil
}

// superseded applies NIP-01: the later version stays, and within one second the lower id.
func (st *state) superseded(e *nostr.Event) bool {
	old := st.currentVersion(e)
	return old != nil && compareOrder(old, &record{Event: *e}) > 0
}

// commit stores an event, applies what it replaces or deletes, and tells the subscribers.
func (st *state) commit(e nostr.Event) {
	rec := st.store.byID[e.ID]
	if rec == nil {
		if e.Tags == nil {
			e.Tags = nostr.Tags{}
		}
		rec = &record{Event: e, channel: st.channelOf(&e)}
		if parent := st.store.byID[e.Thread().Parent]; parent != nil {
			rec.depth = parent.depth + 1
		}
		if old := st.currentVersion(&e); old != nil {
			old.removed = true
		}
		if e.Kind == nostr.KindDelete || e.Kind == nostr.KindGroupDelete {
			st.store.remove(targetOf(&e))
		}
		st.store.add(rec)
	}
	st.broadcast(rec)
	close(st.changed)
	st.changed = make(chan struct{})
}

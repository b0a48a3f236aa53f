package relaytest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/nostr"
)

// The kinds with which people manage channels.
const (
	kindRemoveMember  nostr.Kind = 9001
	kindCreateChannel nostr.Kind = 9007
)

const (
	maxContent = 256 << 10
	maxDiff    = 60 << 10
	maxEmoji   = 64
	maxDepth   = 100
)

var (
	plainKinds = []nostr.Kind{nostr.KindProfile, nostr.KindDelete, nostr.KindReaction, nostr.KindMessage, 11, 12,
		nostr.KindAddMember, kindRemoveMember, nostr.KindGroupDelete, kindCreateChannel, nostr.KindJoin}
	channelKinds = append(nostr.MessageKinds(), nostr.KindEdit, nostr.KindCanvas, nostr.KindWorkflow, nostr.KindAddMember, kindRemoveMember, nostr.KindGroupDelete, nostr.KindJoin)
	otherKinds   = []nostr.Kind{nostr.KindProfile, 1, 3, nostr.KindDelete, nostr.KindReaction, nostr.KindAgentRecord,
		kindCreateChannel, nostr.KindOpenDM, 30177}
)

// ack is the relay's acknowledgement.
type ack struct {
	accepted bool
	message  string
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
	rules := []func(*nostr.Event) string{
		st.checkEnvelope, st.checkKind, st.checkChannel, st.checkContent, st.later().checkEvent, st.checkAttachments, st.checkThread,
	}
	for _, rule := range rules {
		if refusal := rule(&e); refusal != "" {
			return ack{message: refusal}
		}
	}
	if st.store.byID[e.ID] != nil || st.superseded(&e) {
		return ack{true, "duplicate:"}
	}
	v := st.applyChannelCommand(&e)
	if v.accepted {
		st.commit(e)
	}
	return v
}

// Everything below needs st.mu. Each rule returns the reason for refusing an event, or "".

func (st *state) checkEnvelope(e *nostr.Event) string {
	switch muted := st.account(e.PubKey).mutedUntil; {
	case !isEphemeral(e.Kind) && !st.within(e.CreatedAt, st.opts.Window):
		return "invalid: event timestamp too far from server time"
	case len(e.Content) > maxContent:
		return fmt.Sprintf("invalid: content exceeds maximum size of %d bytes (got %d)", maxContent, len(e.Content))
	case st.isBanned(e.PubKey):
		return "blocked: you are banned from this community"
	case muted > st.now():
		return fmt.Sprintf("restricted: you are timed out until %d", muted)
	}
	return ""
}

func (st *state) checkKind(e *nostr.Event) string {
	switch {
	case st.opts.Plain && !slices.Contains(plainKinds, e.Kind):
		return "blocked: this kind is not allowed"
	case st.opts.Plain, isEphemeral(e.Kind):
		return ""
	case e.Kind == nostr.KindMemberAdded, e.Kind == nostr.KindMemberRemoved:
		return "invalid: membership notifications are relay-signed only"
	case !slices.Contains(channelKinds, e.Kind) && !slices.Contains(otherKinds, e.Kind):
		return "restricted: unknown event kind"
	}
	return ""
}

func (st *state) checkChannel(e *nostr.Event) string {
	id := st.channelOf(e)
	needsChannel := slices.Contains(channelKinds, e.Kind)
	if st.opts.Plain {
		id, needsChannel = e.Channel(), e.Kind != nostr.KindProfile
	}
	switch ch := st.channels[id]; {
	case needsChannel && (id == "" || !st.opts.Plain && !isUUID(id)):
		return "invalid: channel-scoped events must include an h tag"
	case id == "", e.Kind == kindCreateChannel, e.Kind == nostr.KindJoin:
		return ""
	case !ch.admits(e.PubKey):
		return "restricted: not a channel member"
	case ch.archived:
		return "invalid: channel is archived"
	}
	return ""
}

func (st *state) checkContent(e *nostr.Event) string {
	target := st.store.get(targetOf(e))
	switch e.Kind {
	case nostr.KindProfile:
		if !json.Valid([]byte(e.Content)) {
			return "invalid: kind:0 content must be valid JSON"
		}
	case nostr.KindReaction:
		return st.checkReaction(e, target)
	case nostr.KindEdit:
		switch {
		case target == nil:
			return "invalid: edit target event not found"
		case target.channel != e.Channel():
			return "invalid: target event belongs to a different channel"
		case !st.mayModify(e.PubKey, target.PubKey):
			return "invalid: must be event author to edit"
		}
	case nostr.KindDelete, nostr.KindGroupDelete:
		if address := strings.Split(e.Tags.Value("a"), ":"); e.Kind == nostr.KindDelete && len(address) > 1 && targetOf(e) == "" {
			return st.checkAuthor(e, nostr.PubKey(address[1]))
		}
		if e.Kind == nostr.KindDelete {
			target = st.store.byID[targetOf(e)] // with this kind, a deleted event may be deleted again
		}
		switch {
		case len(e.Tags.Named("e")) != 1:
			return "invalid: deletion events must reference exactly one target via e or a tag"
		case target == nil:
			return "invalid: target event not found"
		case e.Kind == nostr.KindGroupDelete && !st.opts.Plain && target.channel != e.Channel():
			return "invalid: target event belongs to a different channel"
		case e.Kind != nostr.KindGroupDelete || st.channels[target.channel].role(e.PubKey) != roleOwner:
			return st.checkAuthor(e, target.PubKey)
		}
	case nostr.KindDiff:
		return checkDiff(e)
	}
	return ""
}

func (st *state) checkAuthor(deletion *nostr.Event, author nostr.PubKey) string {
	if !st.mayModify(deletion.PubKey, author) {
		return "invalid: must be event author"
	}
	return ""
}

func (st *state) checkReaction(e *nostr.Event, target *record) string {
	if target == nil {
		return "invalid: reaction target event not found"
	}
	if n := utf8.RuneCountInString(e.Content); n > maxEmoji {
		return fmt.Sprintf("invalid: reaction emoji exceeds %d characters (got %d)", maxEmoji, n)
	}
	same := nostr.Filter{Kinds: []nostr.Kind{e.Kind}, Authors: []nostr.PubKey{e.PubKey}, Refs: []nostr.ID{target.ID}}
	if len(st.store.newest(same, 1, func(rec *record) bool { return !rec.removed && rec.Content == e.Content })) > 0 {
		return "duplicate: reaction already exists"
	}
	return ""
}

func checkDiff(e *nostr.Event) string {
	repo, commit := e.Tags.Value("repo"), e.Tags.Value("commit")
	switch {
	case len(e.Content) > maxDiff:
		return fmt.Sprintf("invalid: diff content exceeds 60KB limit (got %d bytes)", len(e.Content))
	case !strings.HasPrefix(repo, "http://") && !strings.HasPrefix(repo, "https://"):
		return "invalid: diff event requires a repo tag with an http or https URL"
	case len(commit) < 7 || strings.Trim(strings.ToLower(commit), "0123456789abcdef") != "":
		return "invalid: commit SHA must be at least 7 hex characters"
	}
	return ""
}

func (st *state) checkThread(e *nostr.Event) string {
	th := e.Thread()
	if st.opts.Plain || th.Parent == "" || !slices.Contains(channelKinds, e.Kind) {
		return ""
	}
	switch parent := st.store.get(th.Parent); {
	case parent == nil:
		return "invalid: reply parent not found"
	case parent.channel != e.Channel():
		return "invalid: parent event belongs to a different channel"
	case th.Root != cmp.Or(parent.Thread().Root, parent.ID):
		return "invalid: root tag does not match thread ancestry"
	case parent.depth >= maxDepth:
		return "invalid: thread depth limit exceeded"
	}
	return ""
}

func (st *state) mayModify(actor, author nostr.PubKey) bool {
	return actor == author || actor == st.account(author).owner
}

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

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
	kindAddMember     nostr.Kind = 9000
	kindRemoveMember  nostr.Kind = 9001
	kindModerate      nostr.Kind = 9005
	kindCreateChannel nostr.Kind = 9007
	kindJoin          nostr.Kind = 9021
	kindOpenDM        nostr.Kind = 41010
)

const (
	maxContent = 256 << 10
	maxDiff    = 60 << 10
	maxEmoji   = 64
	maxDepth   = 100
)

var (
	plainKinds = []nostr.Kind{nostr.KindProfile, nostr.KindDelete, nostr.KindReaction, nostr.KindMessage, 11, 12,
		kindAddMember, kindRemoveMember, kindModerate, kindCreateChannel, kindJoin}
	channelKinds = append(nostr.MessageKinds(), nostr.KindEdit, nostr.KindCanvas, kindAddMember, kindRemoveMember, kindModerate, kindJoin)
	otherKinds   = []nostr.Kind{nostr.KindProfile, 1, 3, nostr.KindDelete, nostr.KindReaction, nostr.KindAgentRecord,
		kindCreateChannel, kindOpenDM, 30177}
)

// verdict is the relay's acknowledgement.
type verdict struct {
	accepted bool
	message  string
}

// ingest takes an event from a sender, who is "" on a relay that does not authenticate.
func (r *Relay) ingest(e nostr.Event, sender nostr.PubKey) verdict {
	if err := e.Verify(); err != nil {
		return verdict{message: "invalid: " + err.Error()}
	}
	if sender != "" && sender != e.PubKey {
		return verdict{message: "invalid: event pubkey does not match authenticated identity"}
	}
	return r.ingestVerified(e)
}

func (r *Relay) ingestVerified(e nostr.Event) verdict {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, rule := range []func(*nostr.Event) string{r.checkEnvelope, r.checkKind, r.checkChannel, r.checkContent, r.checkAttachments, r.checkThread} {
		if refusal := rule(&e); refusal != "" {
			return verdict{message: refusal}
		}
	}
	if r.store.byID[e.ID] != nil || r.superseded(&e) {
		return verdict{true, "duplicate:"}
	}
	v := r.manage(&e)
	if v.accepted {
		r.commit(e)
	}
	return v
}

// Everything below needs r.mu. Each rule returns the words that refuse an event, or "".

func (r *Relay) checkEnvelope(e *nostr.Event) string {
	switch muted := r.person(e.PubKey).mutedUntil; {
	case !isEphemeral(e.Kind) && !r.within(e.CreatedAt, r.opts.Window):
		return "invalid: event timestamp too far from server time"
	case len(e.Content) > maxContent:
		return fmt.Sprintf("invalid: content exceeds maximum size of %d bytes (got %d)", maxContent, len(e.Content))
	case r.isBanned(e.PubKey):
		return "blocked: you are banned from this community"
	case muted > r.now():
		return fmt.Sprintf("restricted: you are timed out until %d", muted)
	}
	return ""
}

func (r *Relay) checkKind(e *nostr.Event) string {
	switch {
	case r.opts.Plain && !slices.Contains(plainKinds, e.Kind):
		return "blocked: this kind is not allowed"
	case r.opts.Plain, isEphemeral(e.Kind):
		return ""
	case e.Kind == nostr.KindMemberAdded, e.Kind == nostr.KindMemberRemoved:
		return "invalid: membership notifications are relay-signed only"
	case !slices.Contains(channelKinds, e.Kind) && !slices.Contains(otherKinds, e.Kind):
		return "restricted: unknown event kind"
	}
	return ""
}

func (r *Relay) checkChannel(e *nostr.Event) string {
	id := r.channelOf(e)
	needsChannel := slices.Contains(channelKinds, e.Kind)
	if r.opts.Plain {
		id, needsChannel = e.Channel(), e.Kind != nostr.KindProfile
	}
	switch ch := r.channels[id]; {
	case needsChannel && (id == "" || !r.opts.Plain && !isUUID(id)):
		return "invalid: channel-scoped events must include an h tag"
	case id == "", e.Kind == kindCreateChannel, e.Kind == kindJoin:
		return ""
	case !ch.admits(e.PubKey):
		return "restricted: not a channel member"
	case ch.archived:
		return "invalid: channel is archived"
	}
	return ""
}

func (r *Relay) checkContent(e *nostr.Event) string {
	target := r.store.get(targetOf(e))
	switch e.Kind {
	case nostr.KindProfile:
		if !json.Valid([]byte(e.Content)) {
			return "invalid: kind:0 content must be valid JSON"
		}
	case nostr.KindReaction:
		return r.checkReaction(e, target)
	case nostr.KindEdit:
		switch {
		case target == nil:
			return "invalid: edit target event not found"
		case target.channel != e.Channel():
			return "invalid: target event belongs to a different channel"
		case !r.speaksFor(e.PubKey, target.PubKey):
			return "invalid: must be event author to edit"
		}
	case nostr.KindDelete, kindModerate:
		switch target = r.store.byID[targetOf(e)]; {
		case len(e.Tags.Named("e")) != 1:
			return "invalid: deletion events must reference exactly one target via e or a tag"
		case target == nil:
			return "invalid: target event not found"
		case !r.speaksFor(e.PubKey, target.PubKey) && (e.Kind != kindModerate || r.channels[target.channel].role(e.PubKey) != roleOwner):
			return "invalid: must be event author"
		}
	case nostr.KindDiff:
		return checkDiff(e)
	}
	return ""
}

func (r *Relay) checkReaction(e *nostr.Event, target *record) string {
	if target == nil {
		return "invalid: reaction target event not found"
	}
	if n := utf8.RuneCountInString(e.Content); n > maxEmoji {
		return fmt.Sprintf("invalid: reaction emoji exceeds %d characters (got %d)", maxEmoji, n)
	}
	same := nostr.Filter{Kinds: []nostr.Kind{e.Kind}, Authors: []nostr.PubKey{e.PubKey}, Refs: []nostr.ID{target.ID}}
	if len(r.store.newest(same, 1, func(rec *record) bool { return !rec.gone && rec.Content == e.Content })) > 0 {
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

func (r *Relay) checkThread(e *nostr.Event) string {
	th := e.Thread()
	if r.opts.Plain || th.Parent == "" || !slices.Contains(channelKinds, e.Kind) {
		return ""
	}
	switch parent := r.store.get(th.Parent); {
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

func (r *Relay) speaksFor(actor, author nostr.PubKey) bool {
	return actor == author || actor == r.person(author).owner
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
func (r *Relay) channelOf(e *nostr.Event) nostr.ChannelID {
	switch e.Kind {
	case nostr.KindProfile, nostr.KindAgentRecord, nostr.KindMemberAdded, nostr.KindMemberRemoved:
		return ""
	case nostr.KindChannel, nostr.KindMembers:
		return nostr.ChannelID(e.Tags.Value("d"))
	case nostr.KindReaction, nostr.KindDelete:
		if target := r.store.byID[targetOf(e)]; target != nil {
			return target.channel
		}
	}
	return e.Channel()
}

// current returns the version of a replaceable event that e competes with, or nil.
func (r *Relay) current(e *nostr.Event) *record {
	if !isReplaceable(e.Kind) {
		return nil
	}
	f := nostr.Filter{Kinds: []nostr.Kind{e.Kind}, Authors: []nostr.PubKey{e.PubKey}}
	if d := e.Tags.Value("d"); isAddressable(e.Kind) && d != "" {
		f.Subjects = []nostr.ChannelID{nostr.ChannelID(d)}
	}
	if found := r.store.newest(f, 1, func(rec *record) bool { return !rec.gone }); len(found) > 0 {
		return found[0]
	}
	return nil
}

// superseded applies NIP-01: the later version stays, and within one second the lower id.
func (r *Relay) superseded(e *nostr.Event) bool {
	old := r.current(e)
	return old != nil && position(old, &record{Event: *e}) > 0
}

// commit stores an event, applies what it replaces or deletes, and tells the subscribers.
func (r *Relay) commit(e nostr.Event) {
	rec := r.store.byID[e.ID]
	if rec == nil {
		if e.Tags == nil {
			e.Tags = nostr.Tags{}
		}
		rec = &record{Event: e, channel: r.channelOf(&e)}
		if parent := r.store.byID[e.Thread().Parent]; parent != nil {
			rec.depth = parent.depth + 1
		}
		if old := r.current(&e); old != nil {
			old.gone = true
		}
		if e.Kind == nostr.KindDelete || e.Kind == kindModerate {
			r.store.remove(targetOf(&e))
		}
		r.store.add(rec)
	}
	r.fanOut(rec)
	close(r.changed)
	r.changed = make(chan struct{})
}

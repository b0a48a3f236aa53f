package message

import (
	"cmp"
	"slices"

	"buzz-hermes-acp/runtime/nostr"
)

// A message of ours may wake another agent, which would then work with the rights that it gives us.
// These tags keep it from doing more than those who asked us could have had it do.
const (
	// guestTag marks all that is posted for somebody without rights. Such an event has no attestation,
	// since the owner's other agents obey whatever carries one.
	guestTag = "guest"
	// askerTag names somebody, other than the owner, on whose request a message was written.
	askerTag = "asker"
)

// IsForGuest reports whether this program, under any key, posted e for somebody without rights.
func IsForGuest(e *nostr.Event) bool { return e.Tags.Has(guestTag, "true") }

// WakesNobody reports whether e is never a request, whomever it names.
func WakesNobody(e *nostr.Event) bool { return IsNotice(e) || IsForGuest(e) }

// GuestTags returns the tags that every event at the place must have.
func (p Place) GuestTags() nostr.Tags {
	if p.Guest {
		return nostr.Tags{{guestTag, "true"}}
	}
	return nil
}

// Askers returns all on whose behalf some requests ask, each once.
func Askers(requests []Request) (keys []nostr.PubKey) {
	for _, r := range requests {
		for _, key := range r.Askers {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// Contributors is [Askers] with all who stand behind the other requests that are quoted beside those. The
// model may heed them too, so what it writes must not have more rights than they do.
func Contributors(requests []Request) []nostr.PubKey {
	all := slices.Clone(requests)
	for _, r := range requests {
		for _, e := range slices.Concat(r.Superseded, r.Stopped, r.Newer) {
			all = append(all, Request{Askers: append(TaggedAskers(&e), cmp.Or(ClaimedWorkflowOwner(&e), e.PubKey))})
		}
	}
	return Askers(all)
}

// ClaimedWorkflowOwner returns whose workflow e says that it is from, or "".
func ClaimedWorkflowOwner(e *nostr.Event) nostr.PubKey {
	if !IsWorkflow(e) {
		return ""
	}
	return nostr.PubKey(cmp.Or(e.Tags.Value("buzz:workflow-owner"), e.Tags.Value("p"))) // older relays have only the p tag
}

// AskerTags returns the tags of a message that is written for some askers.
func (s *Signer) AskerTags(askers []nostr.PubKey) (tags nostr.Tags) {
	for _, key := range askers {
		if key != s.Owner {
			tags = append(tags, nostr.Tag{askerTag, string(key)})
		}
	}
	return tags
}

// TaggedAskers returns those for whom e says that it was written. A false claim only costs its author rights.
func TaggedAskers(e *nostr.Event) (keys []nostr.PubKey) {
	for _, tag := range e.Tags.Named(askerTag) {
		keys = append(keys, nostr.PubKey(tag.At(1)))
	}
	return keys
}

// Package message is the vocabulary that the other Buzz packages share: where a message goes, what
// its tags mean, what is stored of a request, and how a draft becomes signed events. It does no I/O.
package message

import (
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// Place is where a message goes. Its JSON is part of the state's format.
type Place struct {
	Channel nostr.ChannelID `json:"channel"`
	Thread  nostr.Thread    `json:"thread"`
	Forum   bool            `json:"forum,omitempty"`
	DM      bool            `json:"dm,omitempty"`
	// Guest says that the message is for somebody without rights. Guests have conversations of their own.
	Guest bool `json:"guest,omitempty"`
}

// ReplyPlace returns where the answer to e goes, from e's own tags alone. It keeps threads flat:
// in a channel every reply answers the root.
func ReplyPlace(e *nostr.Event, dm bool) Place {
	p := Place{Channel: e.Channel(), DM: dm, Forum: e.Kind == nostr.KindForumPost || e.Kind == nostr.KindForumComment}
	switch root := e.Thread().Root; {
	case dm && root != "":
		p.Thread = nostr.Thread{Root: root, Parent: e.ID}
	case root != "":
		p.Thread = nostr.Thread{Root: root, Parent: root}
	case !dm:
		p.Thread = nostr.Thread{Root: e.ID, Parent: e.ID}
	}
	return p
}

// ForGuests returns the same place, as guests have it.
func (p Place) ForGuests() Place {
	p.Guest = true
	return p
}

// SameThread reports whether one answer can serve both places.
func (p Place) SameThread(q Place) bool {
	return p.Channel == q.Channel && p.Thread.Root == q.Thread.Root
}

// Event returns an unsigned message at the place.
func (p Place) Event(content string, tags ...nostr.Tag) nostr.Event {
	e := nostr.Event{Kind: nostr.KindMessage, Content: content, Tags: nostr.Tags{{"h", string(p.Channel)}}}
	if p.Forum && p.Thread.Root != "" {
		e.Kind = nostr.KindForumComment
	} else if p.Forum {
		e.Kind = nostr.KindForumPost
	}
	e.Tags = slices.Concat(e.Tags, p.Thread.Tags(), p.GuestTags(), tags)
	return e
}

// StateName names the state of one agent on one relay, which no other agent shares.
func StateName(agent nostr.PubKey, relayURL string) string {
	return "agent-" + textutil.Digest(string(agent) + " " + relayURL)[:24]
}

// Scope decides which places share a conversation, and so a memory.
type Scope struct {
	State       string // as [StateName]
	ChannelWide bool   // a channel is one conversation, and not one for each thread
}

// WholeChannel reports whether the place's conversation is its channel rather than its thread.
func (s Scope) WholeChannel(p Place) bool { return p.DM || s.ChannelWide }

// Conversation returns the place's conversation. The backend's session is named after this id, so
// it names the agent and the relay too, and its spelling can never change.
func (s Scope) Conversation(p Place) store.ConversationID {
	root := p.Thread.Root
	if s.WholeChannel(p) {
		root = ""
	}
	prefix := s.State + "/"
	if p.Guest {
		prefix = s.guestPrefix()
	}
	return store.ConversationID(prefix + string(root) + "/" + string(p.Channel))
}

// IsGuests reports whether a conversation is one that guests have.
func (s Scope) IsGuests(id store.ConversationID) bool {
	return strings.HasPrefix(string(id), s.guestPrefix())
}

// guestPrefix begins no member's conversation, whatever text a message gives as its thread's root.
func (s Scope) guestPrefix() string { return "guests/" + s.State + "/" }

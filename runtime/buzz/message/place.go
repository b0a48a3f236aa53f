// Package message is the vocabulary that the other Buzz packages share: where a message goes, what
// its tags mean, what is stored of a request, and how a draft becomes signed events. It does no I/O.
package message

import (
	"cmp"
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
	// Shared says that the thread has its channel's conversation, as the top level always does.
	Shared bool `json:"shared,omitempty"`
	// Guest says that the message is for somebody without rights. Guests have conversations of their own.
	Guest bool `json:"guest,omitempty"`
}

// ReplyPlace returns where the answer to e goes, from e's own tags alone, as Buzz 1.0 places it.
// A forum has only flat threads.
func ReplyPlace(e *nostr.Event, dm bool) Place {
	p := Place{Channel: e.Channel(), Thread: FlatThread(e), DM: dm, Forum: e.Kind == nostr.KindForumPost || e.Kind == nostr.KindForumComment}
	switch at, wanted := e.Thread(), e.Tags.Value(placeTag); {
	case p.Forum:
	case at.Root == "" && (wanted == "top" || dm && !AsksForPlace(e)):
		p.Thread = nostr.Thread{}
	case at.Parent != at.Root: // it is in a subthread, and there is no deeper level
		p.Thread = at
	case at.Root != "" && wanted == "subthread":
		p.Thread.Parent = e.ID
	}
	return p
}

// AsksForPlace reports whether a message says where it is to be answered.
func AsksForPlace(e *nostr.Event) bool {
	return slices.Contains([]string{"top", "thread", "subthread"}, e.Tags.Value(placeTag))
}

// FlatThread returns the position directly under the root of the thread that e is in, or would begin.
func FlatThread(e *nostr.Event) nostr.Thread {
	root := cmp.Or(e.Thread().Root, e.ID)
	return nostr.Thread{Root: root, Parent: root}
}

// AtChannelTop reports whether the place is the top level of a channel that is no direct message.
func (p Place) AtChannelTop() bool { return !p.DM && p.Thread.Root == "" }

// InChannelConversation returns the same place, with the memory of its channel's top level.
func (p Place) InChannelConversation() Place {
	p.Shared = true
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
func (s Scope) WholeChannel(p Place) bool {
	return p.DM || p.Shared || p.Thread.Root == "" || s.ChannelWide
}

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

// Conversations returns those that a place's thread may have: its own, and its channel's.
func (s Scope) Conversations(p Place) []store.ConversationID {
	p.Shared = false
	return slices.Compact([]store.ConversationID{s.Conversation(p), s.Conversation(p.InChannelConversation())})
}

// IsGuests reports whether a conversation is one that guests have.
func (s Scope) IsGuests(id store.ConversationID) bool {
	return strings.HasPrefix(string(id), s.guestPrefix())
}

// guestPrefix begins no member's conversation, whatever text a message gives as its thread's root.
func (s Scope) guestPrefix() string { return "guests/" + s.State + "/" }

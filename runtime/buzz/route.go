package buzz

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// Place is where a message goes.
type Place struct {
	Channel nostr.ChannelID `json:"channel"`
	Thread  nostr.Thread    `json:"thread"`
	Forum   bool            `json:"forum,omitempty"`
	DM      bool            `json:"dm,omitempty"`
}

// replyPlace keeps threads flat: in a channel every reply answers the root.
func replyPlace(e *nostr.Event, dm bool) Place {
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

// sameThread reports whether one answer can serve both places.
func (p Place) sameThread(q Place) bool {
	return p.Channel == q.Channel && p.Thread.Root == q.Thread.Root
}

// message returns an unsigned event at the place.
func (p Place) message(content string, tags ...nostr.Tag) nostr.Event {
	e := nostr.Event{Kind: nostr.KindMessage, Content: content, Tags: nostr.Tags{{"h", string(p.Channel)}}}
	if p.Forum && p.Thread.Root != "" {
		e.Kind = nostr.KindForumComment
	} else if p.Forum {
		e.Kind = nostr.KindForumPost
	}
	e.Tags = append(append(e.Tags, p.Thread.Tags()...), tags...)
	return e
}

// wholeChannel reports whether the place's conversation is its channel rather than its thread.
func (t *Teammate) wholeChannel(p Place) bool { return p.DM || t.opts.ChannelScope }

// conversation names the agent and relay too, since the backend's session is named after it.
func (t *Teammate) conversation(p Place) runtime.ConversationID {
	root := p.Thread.Root
	if t.wholeChannel(p) {
		root = ""
	}
	return runtime.ConversationID(t.state + "/" + string(root) + "/" + string(p.Channel))
}

func channelOf(id runtime.ConversationID) nostr.ChannelID {
	_, rest, _ := strings.Cut(string(id), "/")
	_, channel, _ := strings.Cut(rest, "/")
	return nostr.ChannelID(channel)
}

// mention is a message that asks for work, with all that another process needs to answer it.
type mention struct {
	// Message and PostedAt are the event's own, or for an edit those of the message it changes.
	Message  nostr.ID        `json:"message"`
	PostedAt nostr.Timestamp `json:"posted_at"`
	Event    nostr.Event     `json:"event"`
	Place    Place           `json:"place"`
	Name     string          `json:"name,omitempty"` // the author's, as the harness printed it
	Persona  string          `json:"persona,omitempty"`
	Choice   runtime.Choice  `json:"choice,omitzero"`

	Resumed    bool          `json:"resumed,omitempty"`    // work on it was cancelled, and is to go on
	Newer      []nostr.Event `json:"newer,omitempty"`      // what interrupted that work
	Superseded []nostr.Event `json:"superseded,omitempty"` // requests that this one replaces
}

func (t *Teammate) claim(m mention, state store.ClaimState) store.Claim {
	return store.Claim{ID: string(m.Message), Conversation: t.conversation(m.Place), Thread: string(m.Place.Thread.Root), State: state, Body: pack(m)}
}

// route decides where each event is answered, from its own tags alone.
func (t *Teammate) route(ctx context.Context, b *Batch, events []nostr.Event) ([]mention, error) {
	for key, name := range b.Names {
		t.known.printed.Add(key, oneLine(name))
	}
	var mentions []mention
	for _, e := range events {
		if e.Channel() == "" {
			return nil, fmt.Errorf("event %s names no channel", e.ID)
		}
		if e.PubKey == t.self || IsNotice(&e) {
			continue
		}
		dm, err := t.isDM(ctx, e.Channel(), b.Channel)
		if err != nil {
			return nil, err
		}
		message := &e
		m := mention{Message: e.ID, Name: b.Names[e.PubKey], Persona: t.rt.Mask(b.Persona), Choice: b.Choice}
		if target := nostr.ID(e.Tags.Value("e")); e.Kind == nostr.KindEdit && target.Valid() {
			m.Message = target
			if t.opts.Relay == nil {
				message = &nostr.Event{ID: target, PubKey: e.PubKey, CreatedAt: e.CreatedAt, Tags: e.Tags.Named("h")}
			} else if message, err = t.fetch(ctx, e.Channel(), target); err != nil {
				return nil, fmt.Errorf("cannot fetch the edited message from the relay: %w", err)
			} else if message == nil {
				t.log.Info("ignored an edit of a message that is gone", "event", e.ID)
				continue
			}
			// The relay checks the right to edit only one of the messages that an edit names.
			if message.PubKey != e.PubKey && len(e.Tags.Named("e")) > 1 {
				t.log.Info("ignored an edit that names another person's message", "event", e.ID)
				continue
			}
			// The harness prints these tags raw, so a line break in one could forge the next record.
			if b.Unconfirmed && strings.Contains(fmt.Sprint(message.Tags), "\n") {
				return nil, fmt.Errorf("message %s has a line break in a tag, so the prompt cannot be read safely", target)
			}
		}
		m.Place, m.PostedAt = replyPlace(message, dm), message.CreatedAt
		m.Event = e
		m.Event.Content, m.Event.Sig = t.rt.Mask(Text(&e)), ""
		mentions = append(mentions, m)
	}
	return mentions, nil
}

// Text returns what a message says. Some bots wrap it as {"text":…}.
func Text(e *nostr.Event) string {
	var wrapped map[string]string
	if strings.HasPrefix(e.Content, "{") && json.Unmarshal([]byte(e.Content), &wrapped) == nil && len(wrapped) == 1 {
		if text, ok := wrapped["text"]; ok {
			return text
		}
	}
	return e.Content
}

package nostr

import (
	"fmt"
	"slices"

	"github.com/google/uuid"
)

// ChannelID names a channel: a lower-case UUID on Buzz, any group id on a plain NIP-29 relay.
type ChannelID string

// Tag is a name followed by its values.
type Tag []string

// At returns the element at index i, or "" if the tag is shorter.
func (t Tag) At(i int) string {
	if i < len(t) {
		return t[i]
	}
	return ""
}

// Tags are an event's tags, in order.
type Tags []Tag

// Named returns the tags called name.
func (ts Tags) Named(name string) Tags {
	var found Tags
	for _, t := range ts {
		if t.At(0) == name {
			found = append(found, t)
		}
	}
	return found
}

// Value returns the first value of the first tag called name, or "".
func (ts Tags) Value(name string) string {
	for _, t := range ts {
		if t.At(0) == name {
			return t.At(1)
		}
	}
	return ""
}

// Has reports whether some tag called name has the given first value.
func (ts Tags) Has(name, value string) bool {
	return slices.ContainsFunc(ts, func(t Tag) bool { return len(t) > 1 && t[0] == name && t[1] == value })
}

// Channel returns the channel that the event was posted in. Buzz goes by the first h tag that is a
// UUID, in any spelling, so an earlier tag that is none must not decide where an answer goes.
func (e *Event) Channel() ChannelID {
	for _, t := range e.Tags {
		if t.At(0) != "h" || uuid.Validate(t.At(1)) != nil {
			continue
		}
		if len(t[1]) == 32 { // bare hex may be a plain relay's group id, which has one spelling
			return ChannelID(t[1])
		}
		return ChannelID(uuid.MustParse(t[1]).String())
	}
	return ChannelID(e.Tags.Value("h"))
}

// Address returns the value with which an a tag refers to every version of an addressable event.
func (e *Event) Address() string { return fmt.Sprintf("%d:%s:%s", e.Kind, e.PubKey, e.Tags.Value("d")) }

// Thread is a position in a thread. The zero value is a channel's top level.
type Thread struct {
	Root   ID `json:"root,omitempty"`
	Parent ID `json:"parent,omitempty"`
}

// Thread reads the event's position as the relay does: only marked e tags with a well-formed id
// count, a lone reply tag is both root and parent, and a lone root tag means nothing.
func (e *Event) Thread() Thread {
	var th Thread
	for _, t := range e.Tags {
		if id := ID(t.At(1)); t.At(0) == "e" && id.Valid() {
			switch t.At(3) {
			case "root":
				th.Root = id
			case "reply":
				th.Parent = id
			}
		}
	}
	if th.Parent == "" || th.Root == "" {
		th.Root = th.Parent
	}
	return th
}

// Tags returns the e tags that put an event at this position.
func (th Thread) Tags() Tags {
	switch th.Parent {
	case "":
		return nil
	case th.Root:
		return Tags{{"e", string(th.Root), "", "reply"}}
	default:
		return Tags{{"e", string(th.Root), "", "root"}, {"e", string(th.Parent), "", "reply"}}
	}
}

package message

import (
	"cmp"
	"encoding/json"
	"slices"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// Request is a message that asks for work, with all that another process needs to answer it. It is
// the body of a claim, so its JSON is part of the state's format.
type Request struct {
	// ID and PostedAt are the event's own, or for an edit those of the message that it changes.
	ID       nostr.ID        `json:"message"`
	PostedAt nostr.Timestamp `json:"posted_at"`
	Event    nostr.Event     `json:"event"`
	Place    Place           `json:"place"`
	Name     string          `json:"name,omitempty"` // the author's, as the harness printed it
	Persona  string          `json:"persona,omitempty"`
	Choice   runtime.Choice  `json:"choice,omitzero"`
	// Askers are those whose rights it runs with. Without any, as in a request that format 1 stored, they are not checked again.
	Askers []nostr.PubKey `json:"askers,omitempty"`
	// Template is the text that its owner stored for the workflow that posted it, if that is known.
	Template string `json:"template,omitempty"`

	// Corrects is the running request of which this is an edit. ID is then the edit's own.
	Corrects nostr.ID `json:"corrects,omitempty"`

	// Retry says that the message is a /retry, and Repeats has the requests that it asks for again, if they are known.
	// AfterReport says that a follow-up has reported since those.
	Retry       bool          `json:"retry,omitempty"`
	Repeats     []nostr.Event `json:"repeats,omitempty"`
	AfterReport bool          `json:"after_report,omitempty"`
	// FollowUp, if set, is the subject of the follow-up that made the request, which is then no message.
	// Depth is that follow-up's, and CheckIn its report's.
	FollowUp string `json:"follow_up,omitempty"`
	Depth    int    `json:"depth,omitempty"`
	CheckIn  bool   `json:"check_in,omitempty"`

	Resumed    bool          `json:"resumed,omitempty"`    // work on it was interrupted on purpose, and is to go on
	Newer      []nostr.Event `json:"newer,omitempty"`      // what interrupted that work
	Superseded []nostr.Event `json:"superseded,omitempty"` // requests that this one replaces
	Stopped    []nostr.Event `json:"stopped,omitempty"`    // requests that shared its turn, and were stopped

	Joined    bool     `json:"joined,omitempty"`    // it was accepted as a correction to a running turn
	Pauses    int      `json:"pauses,omitempty"`    // how often work on it was paused for a correction
	Notes     []string `json:"notes,omitempty"`     // our own sentences about that work, which go out with the answer
	Abandoned bool     `json:"abandoned,omitempty"` // the harness has cancelled it, and may be about to ask for it again

	Held *HeldAnswer `json:"held,omitempty"` // the work is done, and its answer waits for files
}

// HeldAnswer is an answer that is posted once the model has been asked to copy its files into the exchange.
type HeldAnswer struct {
	Text   string               `json:"text"`
	Notes  []string             `json:"notes,omitempty"`
	Copies exchange.CopyRequest `json:"copies"`
}

// MessageID returns the message that people see for the request.
func (r Request) MessageID() nostr.ID { return cmp.Or(r.Corrects, r.ID) }

// Quoted returns the other messages that are shown to the model beside the request.
func (r Request) Quoted() []nostr.Event {
	return slices.Concat(r.Repeats, r.Superseded, r.Stopped, r.Newer)
}

// Encode returns the JSON of a body that the store keeps.
func Encode[T any](body T) []byte {
	data, _ := textutil.JSON(body) // the bodies hold nothing that fails to encode
	return data
}

// Decode reads what [Encode] wrote. An absent body gives the zero value.
func Decode[T any](data []byte) (body T) {
	_ = json.Unmarshal(data, &body)
	return body
}

// Requests returns the requests that claims hold.
func Requests(claims []store.Claim) []Request {
	requests := make([]Request, len(claims))
	for i, c := range claims {
		requests[i] = Decode[Request](c.Body)
	}
	return requests
}

// Events returns the requests' events.
func Events(requests []Request) []nostr.Event {
	events := make([]nostr.Event, len(requests))
	for i, r := range requests {
		events[i] = r.Event
	}
	return events
}

package directory

import (
	"cmp"
	"encoding/json"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/textutil"
)

// maxAbout is how many characters are kept of a channel's description, of its topic and of its purpose.
const maxAbout = 1000

// Person is what the relay says about a key.
type Person struct {
	Key     nostr.PubKey
	Name    string // the display name, on one line; "" if there is no profile
	Handle  string
	Agent   bool
	Owner   nostr.PubKey // who vouches for the agent, verified
	fetched time.Time
}

// Channel is what the relay says about a channel.
type Channel struct {
	ID                    nostr.ChannelID
	Name                  string
	About, Topic, Purpose string // each on one line
	Described             bool   // the relay has a description, without which the rest is unknown
	DM, Forum, Archived   bool
	Private               bool // only its members can read it
	ViewOnly              bool // whoever joins it is a guest, who may not post
	Members, Bots         []nostr.PubKey
	guests                []nostr.PubKey
	guestRule             guestRule
	fetched               time.Time
}

func (p *Person) read(e *nostr.Event) {
	switch e.Kind {
	case nostr.KindAgentRecord:
		// A person has one too, once they choose who may add them to channels.
		var record struct {
			Type      string `json:"agent_type"`
			RespondTo string `json:"respond_to"`
		}
		_ = json.Unmarshal([]byte(e.Content), &record)
		p.Agent = p.Agent || record.Type != "" || record.RespondTo != ""
	case nostr.KindProfile:
		var profile struct {
			Name        string `json:"name"`
			DisplayName string `json:"display_name"`
			Bot         bool   `json:"bot"`
			IsAgent     bool   `json:"is_agent"`
		}
		_ = json.Unmarshal([]byte(e.Content), &profile) // a field of the wrong type costs only itself
		p.Name, p.Handle, p.Owner = message.Name(cmp.Or(profile.DisplayName, profile.Name)), message.Name(profile.Name), e.Owner()
		p.Agent = p.Agent || profile.Bot || profile.IsAgent || p.Owner != ""
	}
}

func (c *Channel) read(e *nostr.Event) {
	switch e.Kind {
	case nostr.KindChannel:
		c.Name, c.Archived = message.Name(e.Tags.Value("name")), e.Tags.Has("archived", "true")
		line := func(tag string) string { return textutil.OneLine(e.Tags.Value(tag), maxAbout) }
		c.About, c.Topic, c.Purpose = line("about"), line("topic"), line("purpose")
		c.Private = e.Tags.Named("private") != nil
		c.ViewOnly, c.guestRule = e.Tags.Has("join_role", "guest"), guestRuleOf(e)
		kind := e.Tags.Value("t") // any later t tag is a label
		c.Described, c.DM, c.Forum = true, kind == "dm", kind == "forum"
	case nostr.KindMembers:
		c.Members, c.Bots, c.guests = nil, nil, nil
		for _, tag := range e.Tags.Named("p") {
			if key := nostr.PubKey(tag.At(1)); key.Valid() {
				c.Members = append(c.Members, key)
				switch tag.At(3) {
				case "bot":
					c.Bots = append(c.Bots, key)
				case "guest":
					c.guests = append(c.guests, key)
				}
			}
		}
	}
}

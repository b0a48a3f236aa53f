// Package profile publishes who the agent is: its Nostr profile, and the directory record that gets
// it into @-completion.
package profile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/skills"
)

const (
	defaultDescription = "An agent that answers here when you mention it."
	// publishRetry is how long a failed publication is tried again.
	publishRetry = 10 * time.Second
)

// ErrNoRecords means that the relay takes no directory record, as a plain NIP-29 relay may not.
var ErrNoRecords = errors.New("the relay takes no directory record")

// Publisher keeps the agent's public records up to date.
type Publisher struct {
	Relay     *relay.Client
	Directory *directory.Directory
	Signer    *message.Signer
	// Skills lists what the agent can do, for its introduction, as [runtime.Skills.List] does.
	Skills func(context.Context) ([]runtime.Skill, error)
	// DefaultName is for an agent that has neither a handle nor a profile.
	DefaultName string
	Log         *slog.Logger

	avatar     avatar
	askedForDM atomic.Bool
}

// Profile is what the settings say about the agent. An empty field keeps what the relay has.
type Profile struct {
	Handle, About string
	// Picture is a URL or the path of a file.
	Picture string
	// Persona is never published. It serves to recognise one that has been, which is then withdrawn.
	Persona string
	// Anyone, or else Allowed, is who is offered the agent in @-completion.
	Anyone  bool
	Allowed []nostr.PubKey
	// RecordOnly leaves the kind 0 profile alone, unless it holds a persona.
	RecordOnly bool
}

// fields is a JSON object of which we change some members and keep the rest.
type fields map[string]json.RawMessage

func (f fields) text(name string) (s string) {
	_ = json.Unmarshal(f[name], &s)
	return s
}

func setField[T string | bool | []nostr.PubKey | []nostr.ChannelID](f fields, name string, v T) {
	f[name], _ = json.Marshal(v)
}

// Publish brings the agent's profile and directory record up to date, and returns the kinds
// that it published. What the owner or another program put in them is kept.
func (pub *Publisher) Publish(ctx context.Context, p Profile, channels []directory.Channel) (changed []nostr.Kind, err error) {
	events, err := pub.Directory.Query(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindProfile, nostr.KindAgentRecord}, Authors: []nostr.PubKey{pub.Signer.Self()}})
	if err != nil {
		return nil, fmt.Errorf("cannot read the present profile: %w", err)
	}
	current := map[nostr.Kind]nostr.Event{}
	for _, e := range events {
		current[e.Kind] = e
	}
	update := func(kind nostr.Kind, change func(fields)) error {
		old, before := current[kind], fields{}
		_ = json.Unmarshal([]byte(old.Content), &before) // what is not an object has nothing to keep
		after := fields{}
		maps.Copy(after, before)
		change(after)
		tags := old.Tags
		if pub.Signer.Auth != nil && old.Owner() != pub.Signer.Auth.Owner {
			tags = append(slices.DeleteFunc(slices.Clone(tags), func(tag nostr.Tag) bool { return tag.At(0) == "auth" }), pub.Signer.Auth.Tag())
		}
		was, _ := json.Marshal(before)
		content, _ := json.Marshal(after)
		if string(content) == string(was) && slices.EqualFunc(tags, old.Tags, slices.Equal) {
			return nil
		}
		err := pub.send(ctx, nostr.Event{Kind: kind, Tags: tags, Content: string(content), CreatedAt: max(nostr.Now(), old.CreatedAt+1)})
		if err != nil {
			return err
		}
		changed = append(changed, kind)
		pub.Directory.Forget(pub.Signer.Self())
		return nil
	}
	var published fields
	_ = json.Unmarshal([]byte(current[nostr.KindProfile].Content), &published)
	name := pub.displayName(published, p)
	kept, hadPersona := publicAbout(published, p)
	if !p.RecordOnly || hadPersona {
		err := update(nostr.KindProfile, func(f fields) {
			setField(f, "about", cmp.Or(p.About, kept, defaultDescription))
			if !p.RecordOnly {
				fillProfile(f, p, name)
				pub.fillPicture(ctx, f, p.Picture)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	if hadPersona {
		pub.Log.Warn("the profile held the persona, which is withdrawn; BUZZ_AGENT_ABOUT sets a public description", "was", published.text("about"))
		if err := pub.deleteIntroductions(ctx, p, channels); err != nil {
			pub.Log.Warn("cannot look for introductions that hold the persona; delete any by hand", "err", err)
		}
	}
	err = update(nostr.KindAgentRecord, func(f fields) { name.set(f, "name"); fillRecord(f, p, channels) })
	if refusal, ok := errors.AsType[*relay.Refusal](err); ok && refusal.Cause == relay.Permanent {
		err = fmt.Errorf("%w: %s", ErrNoRecords, refusal.Reason)
	}
	return changed, err
}

// send signs an event and publishes it.
func (pub *Publisher) send(ctx context.Context, e nostr.Event) error {
	e = pub.Signer.Sign(e)
	return retry.Run(ctx, relay.RetryPolicy(publishRetry), func() error { return pub.Relay.Publish(ctx, e) })
}

// rename is the name that people see, as the profile has it and as it is to be.
type rename struct{ old, next string }

// displayName decides the name that people see. If the profile is a bot's and its display name only
// repeats its handle, we wrote it, and it follows a new handle. Any other name is the owner's and stays.
func (pub *Publisher) displayName(f fields, p Profile) rename {
	old := cmp.Or(f.text("display_name"), f.text("name"))
	if p.Handle != "" && !p.RecordOnly && old == f.text("name") && string(f["bot"]) == "true" {
		return rename{old, p.Handle}
	}
	return rename{old, cmp.Or(old, p.Handle, pub.DefaultName)}
}

// set writes the name to a member, unless that holds a name of its own.
func (n rename) set(f fields, member string) {
	if text := f.text(member); text == "" || text == n.old {
		setField(f, member, n.next)
	}
}

func fillProfile(f fields, p Profile, name rename) {
	if p.Handle != "" || name.old == "" {
		setField(f, "name", cmp.Or(p.Handle, name.next))
	}
	name.set(f, "display_name")
	setField(f, "bot", true)
	setField(f, "is_agent", true) // Buzz 1.0 does not read "bot"
}

// fillPicture uploads the picture if it is new. A failure does not hold back the rest of the profile.
func (pub *Publisher) fillPicture(ctx context.Context, f fields, setting string) {
	chosen, err := pub.avatar.choose(ctx, pub.Relay.Media, setting, f)
	if err != nil && ctx.Err() == nil {
		pub.Log.Warn("cannot upload BUZZ_AGENT_PICTURE to the relay, so the profile keeps its picture", "err", err)
	}
	chosen.set(f)
}

// fillRecord writes what Desktop needs before it offers an agent that it did not start: the
// channels, and either "anyone" or an allowlist, since it does not resolve "owner-only".
func fillRecord(f fields, p Profile, channels []directory.Channel) {
	ids := []nostr.ChannelID{}
	for _, c := range channels {
		if !c.DM && !c.Archived {
			ids = append(ids, c.ID)
		}
	}
	slices.Sort(ids)
	setField(f, "channel_ids", ids)
	setField(f, "agent_type", cmp.Or(f.text("agent_type"), "agent"))
	setField(f, "channel_add_policy", cmp.Or(f.text("channel_add_policy"), "anyone")) // the relay's default
	switch {
	case p.Anyone:
		setField(f, "respond_to", "anyone")
	case p.Allowed != nil:
		setField(f, "respond_to", "allowlist")
		setField(f, "respond_to_allowlist", p.Allowed)
	}
}

// Listed returns the channels in which the agent's directory record offers it.
func (pub *Publisher) Listed(ctx context.Context) ([]nostr.ChannelID, error) {
	events, err := pub.Directory.Query(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindAgentRecord}, Authors: []nostr.PubKey{pub.Signer.Self()}})
	var record struct {
		Channels  []nostr.ChannelID `json:"channel_ids"`
		RespondTo string            `json:"respond_to"`
	}
	if len(events) == 0 || json.Unmarshal([]byte(events[len(events)-1].Content), &record) != nil ||
		record.RespondTo != "anyone" && record.RespondTo != "allowlist" {
		return nil, err
	}
	return record.Channels, nil
}

// Introduction returns the message with which the agent presents itself.
func (pub *Publisher) Introduction(ctx context.Context, p Profile) (string, error) {
	me, err := pub.Directory.FetchPerson(ctx, pub.Signer.Self())
	if err != nil {
		return "", err
	}
	all, err := pub.Skills(ctx)
	if err != nil {
		pub.Log.Warn("the introduction lists only local skills", "err", err)
	}
	list := make([]skills.Skill, len(all))
	for i, s := range all {
		list[i] = skills.Skill{Slug: s.Name, Name: s.Name, Description: s.Description}
	}
	return skills.Intro(cmp.Or(me.Name, pub.DefaultName), cmp.Or(p.Handle, me.Handle, pub.DefaultName), cmp.Or(p.About, defaultDescription), list), nil
}

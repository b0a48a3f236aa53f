package relaytest

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"buzz-hermes-acp/runtime/nostr"
)

const (
	roleOwner  = "owner"
	roleAdmin  = "admin"
	roleMember = "member"
	roleGuest  = "guest"
	roleBot    = "bot"

	typeStream = "stream"
	typeDM     = "dm"
)

// Channel describes a channel to create.
type Channel struct {
	// ID is a new UUID if empty.
	ID   nostr.ChannelID
	Name string
	// Type is "stream", "forum" or "dm"; "stream" if empty.
	Type string
	// Open lets anyone on the relay read, post and join.
	Open    bool
	Members []nostr.PubKey
	Bots    []nostr.PubKey
	// Labels follow the type among the t tags, and GuestReplies lets guests post in threads. Both need [Options.Later].
	Labels       []string
	GuestReplies bool
}

type channel struct {
	id                    nostr.ChannelID
	name, kind            string
	open                  bool
	archived              bool
	labels                []string
	guestReplies          bool
	about, topic, purpose string
	roles                 map[nostr.PubKey]string
}

// role returns "" for an outsider, and for a channel that does not exist.
func (ch *channel) role(key nostr.PubKey) string {
	if ch == nil {
		return ""
	}
	return ch.roles[key]
}

func (ch *channel) admits(key nostr.PubKey) bool { return ch != nil && (ch.open || ch.role(key) != "") }

var uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func isUUID(id nostr.ChannelID) bool { return uuidPattern.MatchString(string(id)) }

func newChannelID() nostr.ChannelID {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return nostr.ChannelID(fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]))
}

// AddChannel creates a channel, publishes its metadata and notifies its members.
func (r *Relay) AddChannel(spec Channel) nostr.ChannelID {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	return r.state.create(spec, roleMember)
}

// AddMember adds a person to a channel from [Relay.AddChannel].
func (r *Relay) AddMember(id nostr.ChannelID, key nostr.PubKey) { r.assign(id, key, roleMember) }

// AddBot adds an agent to a channel from [Relay.AddChannel].
func (r *Relay) AddBot(id nostr.ChannelID, key nostr.PubKey) { r.assign(id, key, roleBot) }

// RemoveMember removes a person or an agent, and closes their subscriptions to a private channel.
func (r *Relay) RemoveMember(id nostr.ChannelID, key nostr.PubKey) { r.assign(id, key, "") }

// Archive makes a channel read-only.
func (r *Relay) Archive(id nostr.ChannelID) {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	r.state.channels[id].archived = true
	r.state.publishMetadata(r.state.channels[id])
}

// Describe sets a channel's description, topic and purpose.
func (r *Relay) Describe(id nostr.ChannelID, about, topic, purpose string) {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	ch := r.state.channels[id]
	ch.about, ch.topic, ch.purpose = about, topic, purpose
	r.state.publishMetadata(ch)
}

func (r *Relay) assign(id nostr.ChannelID, key nostr.PubKey, role string) {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	r.state.setRole(r.state.channels[id], key, role, r.state.key.Public())
}

// Everything below needs st.mu.

// create makes a channel, in which the Members of spec get the given role.
func (st *state) create(spec Channel, role string) nostr.ChannelID {
	ch := &channel{id: cmp.Or(spec.ID, newChannelID()), name: spec.Name, kind: cmp.Or(spec.Type, typeStream),
		open: spec.Open, labels: spec.Labels, guestReplies: spec.GuestReplies, roles: map[nostr.PubKey]string{}}
	for _, key := range spec.Members {
		ch.roles[key] = role
	}
	for _, key := range spec.Bots {
		ch.roles[key] = roleBot
	}
	st.channels[ch.id] = ch
	st.publishMetadata(ch)
	st.publishMembers(ch)
	for key := range ch.roles {
		st.publishMembershipChange(ch, key, st.key.Public())
	}
	return ch.id
}

// setRole removes the key if the role is "".
func (st *state) setRole(ch *channel, key nostr.PubKey, role string, actor nostr.PubKey) {
	ch.roles[key] = role
	if role == "" {
		delete(ch.roles, key)
		st.closeSubscriptions(ch, key)
	}
	st.recordChange(ch, key, actor)
	st.publishMembers(ch)
	st.publishMembershipChange(ch, key, actor)
}

// recordChange posts the relay's own note, in the channel, of who added or removed whom.
func (st *state) recordChange(ch *channel, key, actor nostr.PubKey) {
	change := "member_joined"
	switch {
	case st.opts.Plain:
		return
	case ch.role(key) == "" && key == actor:
		change = "member_left"
	case ch.role(key) == "":
		change = "member_removed"
	}
	st.publishAsRelay(nostr.Event{Kind: nostr.KindSystemMessage, Tags: nostr.Tags{{"h", string(ch.id)}},
		Content: fmt.Sprintf(`{"type":%q,"actor":%q,"target":%q}`, change, actor, key)})
}

func (st *state) publishMetadata(ch *channel) {
	visibility := "private"
	if ch.open {
		visibility = "public"
	}
	tags := nostr.Tags{{"d", string(ch.id)}, {"name", ch.name}, {visibility}}
	if ch.kind == typeDM {
		tags = append(tags, nostr.Tag{"hidden"})
		for _, key := range slices.Sorted(maps.Keys(ch.roles)) {
			tags = append(tags, nostr.Tag{"p", string(key)})
		}
	}
	if !st.opts.Plain {
		tags = append(tags, nostr.Tag{"closed"}, nostr.Tag{"t", ch.kind})
		tags = append(tags, st.later().channelTags(ch)...)
	}
	for _, tag := range []nostr.Tag{{"about", ch.about}, {"topic", ch.topic}, {"purpose", ch.purpose}} {
		if tag.At(1) != "" {
			tags = append(tags, tag)
		}
	}
	if ch.archived {
		tags = append(tags, nostr.Tag{"archived", "true"})
	}
	st.publishAsRelay(nostr.Event{Kind: nostr.KindChannel, Tags: tags})
}

func (st *state) publishMembers(ch *channel) {
	tags := nostr.Tags{{"d", string(ch.id)}}
	for _, key := range slices.Sorted(maps.Keys(ch.roles)) {
		tag := nostr.Tag{"p", string(key)}
		if !st.opts.Plain {
			tag = append(tag, "", ch.roles[key])
		}
		tags = append(tags, tag)
	}
	st.publishAsRelay(nostr.Event{Kind: nostr.KindMembers, Tags: tags})
}

func (st *state) publishMembershipChange(ch *channel, key, actor nostr.PubKey) {
	if st.opts.Plain {
		return
	}
	kind, change := nostr.KindMemberAdded, "member_added"
	if ch.role(key) == "" {
		kind, change = nostr.KindMemberRemoved, "member_removed"
	}
	st.publishAsRelay(nostr.Event{Kind: kind, Tags: nostr.Tags{{"p", string(key)}, {"h", string(ch.id)}},
		Content: fmt.Sprintf(`{"type":%q,"channel_id":%q,"actor":%q}`, change, ch.id, actor)})
}

// publishAsRelay signs an event with the relay's key and stores it. A new version is dated after the last, so that it wins.
func (st *state) publishAsRelay(e nostr.Event) {
	e.PubKey, e.CreatedAt = st.key.Public(), st.now()
	if old := st.currentVersion(&e); old != nil {
		e.CreatedAt = max(e.CreatedAt, old.CreatedAt+1)
	}
	st.commit(st.key.Sign(e))
}

// applyChannelCommand carries out an event that creates a channel or changes its members, and accepts any other.
func (st *state) applyChannelCommand(e *nostr.Event) ack {
	ch, subject := st.channels[e.Channel()], nostr.PubKey(e.Tags.Value("p"))
	switch e.Kind {
	case kindCreateChannel:
		if ch != nil {
			return ack{message: "duplicate: channel already exists"}
		}
		if e.Tags.Value("name") == "" {
			return ack{message: "invalid: channel name is required"}
		}
		st.create(Channel{ID: e.Channel(), Name: e.Tags.Value("name"), Type: e.Tags.Value("channel_type"),
			Open: e.Tags.Value("visibility") != "private", Members: []nostr.PubKey{e.PubKey}}, roleOwner)
	case nostr.KindAddMember:
		st.setRole(ch, subject, cmp.Or(e.Tags.Value("role"), ch.role(subject), roleMember), e.PubKey)
	case kindRemoveMember:
		st.setRole(ch, subject, "", e.PubKey)
	case nostr.KindJoin:
		if ch == nil || !ch.open {
			return ack{message: "restricted: channel is private"}
		}
		st.setRole(ch, e.PubKey, cmp.Or(ch.role(e.PubKey), roleMember), e.PubKey)
	case nostr.KindOpenDM:
		return st.openDM(e)
	}
	return ack{accepted: true}
}

func (st *state) openDM(e *nostr.Event) ack {
	members := append(taggedKeys(e), e.PubKey)
	if len(members) < 2 || len(members) > 9 {
		return ack{message: "invalid: a DM needs one to eight other participants"}
	}
	const response = `response:{"channel_id":%q,"created":%t}`
	for _, ch := range st.channels {
		if ch.kind == typeDM && sameKeys(slices.Collect(maps.Keys(ch.roles)), members) {
			return ack{true, fmt.Sprintf(response, ch.id, false)}
		}
	}
	return ack{true, fmt.Sprintf(response, st.create(Channel{Name: "DM", Type: typeDM, Members: members}, roleMember), true)}
}

func taggedKeys(e *nostr.Event) []nostr.PubKey {
	var keys []nostr.PubKey
	for _, tag := range e.Tags.Named("p") {
		keys = append(keys, nostr.PubKey(tag.At(1)))
	}
	return keys
}

func sameKeys(a, b []nostr.PubKey) bool {
	return slices.Equal(slices.Compact(slices.Sorted(slices.Values(a))), slices.Compact(slices.Sorted(slices.Values(b))))
}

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
	roleMember = "member"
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
}

type channel struct {
	id         nostr.ChannelID
	name, kind string
	open       bool
	archived   bool
	roles      map[nostr.PubKey]string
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
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.create(spec, roleMember)
}

// AddMember adds a person to a channel from [Relay.AddChannel].
func (r *Relay) AddMember(id nostr.ChannelID, key nostr.PubKey) { r.assign(id, key, roleMember) }

// AddBot adds an agent to a channel from [Relay.AddChannel].
func (r *Relay) AddBot(id nostr.ChannelID, key nostr.PubKey) { r.assign(id, key, roleBot) }

// RemoveMember removes a person or an agent, and closes their subscriptions to a private channel.
func (r *Relay) RemoveMember(id nostr.ChannelID, key nostr.PubKey) { r.assign(id, key, "") }

// Archive makes a channel read-only.
func (r *Relay) Archive(id nostr.ChannelID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.channels[id].archived = true
	r.describe(r.channels[id])
}

func (r *Relay) assign(id nostr.ChannelID, key nostr.PubKey, role string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setRole(r.channels[id], key, role, r.key.Public())
}

// Everything below needs r.mu.

// create gives the role to the Members of spec.
func (r *Relay) create(spec Channel, role string) nostr.ChannelID {
	ch := &channel{id: cmp.Or(spec.ID, newChannelID()), name: spec.Name, kind: cmp.Or(spec.Type, typeStream),
		open: spec.Open, roles: map[nostr.PubKey]string{}}
	for _, key := range spec.Members {
		ch.roles[key] = role
	}
	for _, key := range spec.Bots {
		ch.roles[key] = roleBot
	}
	r.channels[ch.id] = ch
	r.describe(ch)
	r.list(ch)
	for key := range ch.roles {
		r.notify(ch, key, r.key.Public())
	}
	return ch.id
}

// setRole removes the key if the role is "".
func (r *Relay) setRole(ch *channel, key nostr.PubKey, role string, actor nostr.PubKey) {
	if ch.roles[key] = role; role == "" {
		delete(ch.roles, key)
		r.revoke(ch, key)
	}
	r.list(ch)
	r.notify(ch, key, actor)
}

func (r *Relay) describe(ch *channel) {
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
	if !r.opts.Plain {
		tags = append(tags, nostr.Tag{"closed"}, nostr.Tag{"t", ch.kind})
	}
	if ch.archived {
		tags = append(tags, nostr.Tag{"archived", "true"})
	}
	r.announce(nostr.Event{Kind: nostr.KindChannel, Tags: tags})
}

func (r *Relay) list(ch *channel) {
	tags := nostr.Tags{{"d", string(ch.id)}}
	for _, key := range slices.Sorted(maps.Keys(ch.roles)) {
		tag := nostr.Tag{"p", string(key)}
		if !r.opts.Plain {
			tag = append(tag, "", ch.roles[key])
		}
		tags = append(tags, tag)
	}
	r.announce(nostr.Event{Kind: nostr.KindMembers, Tags: tags})
}

func (r *Relay) notify(ch *channel, key, actor nostr.PubKey) {
	if r.opts.Plain {
		return
	}
	kind, change := nostr.KindMemberAdded, "member_added"
	if ch.role(key) == "" {
		kind, change = nostr.KindMemberRemoved, "member_removed"
	}
	r.announce(nostr.Event{Kind: kind, Tags: nostr.Tags{{"p", string(key)}, {"h", string(ch.id)}},
		Content: fmt.Sprintf(`{"type":%q,"channel_id":%q,"actor":%q}`, change, ch.id, actor)})
}

// announce publishes as the relay. A new version is dated after the last, so that it wins.
func (r *Relay) announce(e nostr.Event) {
	e.PubKey, e.CreatedAt = r.key.Public(), r.now()
	if old := r.current(&e); old != nil {
		e.CreatedAt = max(e.CreatedAt, old.CreatedAt+1)
	}
	r.commit(r.key.Sign(e))
}

// manage carries out an event that creates a channel or changes its members, and accepts any other.
func (r *Relay) manage(e *nostr.Event) verdict {
	ch, subject := r.channels[e.Channel()], nostr.PubKey(e.Tags.Value("p"))
	switch e.Kind {
	case kindCreateChannel:
		if ch != nil {
			return verdict{message: "duplicate: channel already exists"}
		}
		if e.Tags.Value("name") == "" {
			return verdict{message: "invalid: channel name is required"}
		}
		r.create(Channel{ID: e.Channel(), Name: e.Tags.Value("name"), Type: e.Tags.Value("channel_type"),
			Open: e.Tags.Value("visibility") != "private", Members: []nostr.PubKey{e.PubKey}}, roleOwner)
	case kindAddMember:
		if !subject.Valid() {
			return verdict{message: "invalid: missing p tag"}
		}
		r.setRole(ch, subject, cmp.Or(e.Tags.Value("role"), roleMember), e.PubKey)
	case kindRemoveMember:
		if subject != e.PubKey && ch.role(e.PubKey) != roleOwner {
			return verdict{message: "invalid: actor not authorized"}
		}
		r.setRole(ch, subject, "", e.PubKey)
	case kindJoin:
		if ch == nil || !ch.open {
			return verdict{message: "restricted: channel is private"}
		}
		r.setRole(ch, e.PubKey, cmp.Or(ch.role(e.PubKey), roleMember), e.PubKey)
	case kindOpenDM:
		return r.openDM(e)
	}
	return verdict{accepted: true}
}

func (r *Relay) openDM(e *nostr.Event) verdict {
	members := append(taggedKeys(e), e.PubKey)
	if len(members) < 2 || len(members) > 9 {
		return verdict{message: "invalid: a DM needs one to eight other participants"}
	}
	const response = `response:{"channel_id":%q,"created":%t}`
	for _, ch := range r.channels {
		if ch.kind == typeDM && sameKeys(slices.Collect(maps.Keys(ch.roles)), members) {
			return verdict{true, fmt.Sprintf(response, ch.id, false)}
		}
	}
	return verdict{true, fmt.Sprintf(response, r.create(Channel{Name: "DM", Type: typeDM, Members: members}, roleMember), true)}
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

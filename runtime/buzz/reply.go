package buzz

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const (
	// These are the limits of Buzz's own clients.
	maxMessageBytes = 65536
	maxMentions     = 50
	// maxLead is how far ahead of our clock the relay accepts a date.
	maxLead nostr.Timestamp = 900

	// triggerTag names a message that an event answers, so that it is never answered again.
	triggerTag = "trigger"
	// clientName marks what we post unasked, so that other copies know that no person wrote it.
	clientName = "buzz-hermes-acp"
)

// noticeTag marks a message in our words rather than the model's.
func noticeTag(purpose string) nostr.Tag { return nostr.Tag{"notice", purpose} }

// nonceTag keeps the same words, posted twice in one second, from being one event.
func nonceTag() nostr.Tag { return nostr.Tag{"nonce", rand.Text()} }

// isOursInKind reports whether e is an answer or notice of this program, under any key.
func isOursInKind(e *nostr.Event) bool {
	return e.Tags.Value(triggerTag) != "" || IsNotice(e) || e.Tags.Value("part") != ""
}

// draft is a message before it is split and signed.
type draft struct {
	place   Place
	text    string
	notes   []string
	files   []relay.Blob
	tags    nostr.Tags     // for every part
	answers []mention      // the messages that it settles for good
	notify  []nostr.PubKey // beside the people among their authors
	members []Person       // who may be mentioned by name
	// unwitnessed says that the relay has yet to be asked whether these messages have an answer.
	unwitnessed bool
}

// body returns the whole message, or "" if there is nothing to say.
func (d draft) body() string {
	paragraphs := []string{strings.TrimRight(strings.TrimLeft(d.text, "\r\n"), " \t\r\n")}
	for _, file := range d.files {
		paragraphs = append(paragraphs, link(file))
	}
	for _, note := range d.notes {
		paragraphs = append(paragraphs, "⚠️ "+note)
	}
	return strings.Join(slices.DeleteFunc(paragraphs, func(p string) bool { return strings.TrimSpace(p) == "" }), "\n\n")
}

// letters splits and signs a draft. One with nothing to say gives none.
func (t *Teammate) letters(d draft) []letter {
	text := d.body()
	if text == "" || t.opts.Mute {
		return nil
	}
	// A date that is not before the question's sorts the thread and bounds the search for answers.
	date := nostr.Now()
	notify, head := slices.Concat(d.notify, t.peopleToNotify(d.place, d.answers)), nostr.Tags{}
	for _, m := range d.answers {
		head = append(head, nostr.Tag{triggerTag, string(m.Message)})
		if m.PostedAt <= nostr.Now()+maxLead {
			date = max(date, m.PostedAt)
		}
	}
	parts := slices.DeleteFunc(markdown.Split(t.mask(text), maxMessageBytes), func(p string) bool { return strings.TrimSpace(p) == "" })
	letters, tagged := make([]letter, len(parts)), []nostr.PubKey{t.self}
	for i, part := range parts {
		e := d.place.message(part, slices.Concat(head, d.tags)...)
		for _, key := range append(notify, named(part, d.members)...) {
			if !slices.Contains(tagged, key) && len(tagged) <= maxMentions {
				tagged, e.Tags = append(tagged, key), append(e.Tags, nostr.Tag{"p", string(key)})
			}
		}
		for _, file := range d.files {
			if strings.Contains(part, link(file)) {
				e.Tags = append(e.Tags, file.Tag())
			}
		}
		if len(parts) > 1 {
			e.Tags = append(e.Tags, nostr.Tag{"part", strconv.Itoa(i + 1), strconv.Itoa(len(parts))})
		}
		e.CreatedAt = date + partLead(i)
		letters[i] = letter{Event: t.sign(e), Place: d.place, Part: i}
		head, notify = nil, nil
	}
	if d.unwitnessed && len(d.answers) > 0 {
		letters[0].Witness, letters[0].Parts = t.witnessFilters(d.place, d.answers), len(parts)
	}
	return letters
}

// partLead gives each part of a message its own second, by which clients sort, as far as the
// relay's window allows.
func partLead(part int) nostr.Timestamp { return min(nostr.Timestamp(part), maxLead*2/3) }

// sign is the only way in which this package signs, so that nothing is posted unmasked.
func (t *Teammate) sign(e nostr.Event) nostr.Event {
	// A relay's database cannot store NUL, so such an event would block its lane for ever.
	e.Content = strings.ReplaceAll(t.mask(e.Content), "\x00", " ")
	if t.opts.Auth != nil && e.Tags.Value("auth") == "" {
		e.Tags = append(slices.Clip(e.Tags), t.opts.Auth.Tag())
	}
	return t.opts.Key.Sign(e)
}

func (t *Teammate) mask(text string) string { return maskTokens(t.rt.Mask(text)) }

// peopleToNotify leaves agents out: a tag would wake them, and two of them would never stop.
func (t *Teammate) peopleToNotify(p Place, askers []mention) []nostr.PubKey {
	var keys, agents []nostr.PubKey
	for _, m := range askers {
		if keys = append(keys, m.Event.PubKey); t.ByAgent(&m.Event) {
			agents = append(agents, m.Event.PubKey)
		}
	}
	if p.DM {
		keys = append(keys, t.known.channel(p.Channel).Members...)
	}
	return slices.DeleteFunc(keys, func(k nostr.PubKey) bool { return slices.Contains(agents, k) || t.isAgent(k, p.Channel) })
}

// membersFor fetches the channel's members if text may mention one. A failure costs only the tags.
func (t *Teammate) membersFor(ctx context.Context, channel nostr.ChannelID, text string) []Person {
	if !strings.Contains(text, "@") {
		return nil
	}
	members, err := t.members(ctx, channel)
	if err != nil {
		t.log.Warn("names in the message stay plain text", "err", err)
	}
	return members
}

func (t *Teammate) members(ctx context.Context, channel nostr.ChannelID) ([]Person, error) {
	_, err := t.lookUp(ctx, channelFilter(channel))
	keys := t.known.channel(channel).Members
	if err == nil {
		_, err = t.lookUp(ctx, t.known.missingPeople(keys)...)
	}
	members := make([]Person, len(keys))
	for i, key := range keys {
		members[i] = t.known.person(key)
		members[i].Agent = t.isAgent(key, channel)
	}
	return members, err
}

// named returns the members whom text mentions by a name that only one of them has.
func named(text string, members []Person) []nostr.PubKey {
	bearers := map[string][]nostr.PubKey{}
	var names []string
	for _, p := range members {
		for _, name := range slices.Compact([]string{strings.ToLower(p.Name), strings.ToLower(p.Handle)}) {
			if name != "" {
				names, bearers[name] = append(names, name), append(bearers[name], p.Key)
			}
		}
	}
	var keys []nostr.PubKey
	for _, name := range markdown.Mentions(text, names) {
		if len(bearers[name]) == 1 {
			keys = append(keys, bearers[name][0])
		}
	}
	return keys
}

func link(file relay.Blob) string {
	label := strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "`", "\\`", "<", `\<`).Replace(oneLine(file.Name))
	if strings.HasPrefix(file.MIME, "image/") {
		return "![" + label + "](" + file.URL + ")"
	}
	return "[" + label + "](" + file.URL + ")"
}

func editOf(e *nostr.Event, text string) nostr.Event {
	return nostr.Event{
		Kind: nostr.KindEdit, Content: text, Tags: nostr.Tags{{"h", string(e.Channel())}, {"e", string(e.ID)}},
		CreatedAt: max(nostr.Now(), e.CreatedAt),
	}
}

func deletionOf(e *nostr.Event) nostr.Event {
	return nostr.Event{Kind: nostr.KindDelete, Tags: append(e.Tags.Named("h"), nostr.Tag{"e", string(e.ID)})}
}

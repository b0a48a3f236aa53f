package message

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// maxLead is how far ahead of our clock the relay accepts a date.
const maxLead nostr.Timestamp = 900

// Draft is a message before it is split and signed.
type Draft struct {
	Place   Place
	Text    string
	Notes   []string // warnings of ours, shown below the text
	Files   []relay.Blob
	Copies  exchange.Copies // of files that the text names; may be nil
	Tags    nostr.Tags      // for every part
	Answers []Request       // the messages that it answers for good
	// Attempted are the messages whose work, which may have begun, it reports as failed.
	Attempted []Request
	Notify    []nostr.PubKey
	// Askers are those for whom the model wrote it.
	Askers []nostr.PubKey
	// Members are those whom the text may mention, by the [markdown.FoldName] of their names.
	Members map[string][]nostr.PubKey
	// NeedsDedup says that the relay has yet to be asked whether Answers have an answer already.
	NeedsDedup bool
}

// Notice returns a message in the program's own words that answers no request. Its nonce keeps it apart from an equal one.
func Notice(purpose string, p Place, text string, notify ...nostr.PubKey) Draft {
	return Draft{Place: p, Text: text, Notify: notify, Tags: nostr.Tags{NoticeTag(purpose), NonceTag()}}
}

// Body returns the whole message, or "" if there is nothing to say.
func (d Draft) Body() string {
	paragraphs := []string{strings.TrimRight(strings.TrimLeft(d.Text, "\r\n"), " \t\r\n")}
	for _, file := range d.Files {
		paragraphs = append(paragraphs, link(file))
	}
	for _, note := range d.Notes {
		paragraphs = append(paragraphs, "⚠️ "+note)
	}
	return strings.Join(slices.DeleteFunc(paragraphs, isBlank), "\n\n")
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// mentioned returns the members whom text mentions by a name that only one of them has.
func (d Draft) mentioned(text string) []nostr.PubKey {
	var keys []nostr.PubKey
	for _, name := range markdown.Mentions(text, slices.Sorted(maps.Keys(d.Members))) {
		if bearers := d.Members[name]; len(bearers) == 1 {
			keys = append(keys, bearers[0])
		}
	}
	return keys
}

func link(file relay.Blob) string {
	label := strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "`", "\\`", "<", `\<`).Replace(Name(file.Name))
	if strings.HasPrefix(file.MIME, "image/") {
		return "![" + label + "](" + file.URL + ")"
	}
	return "[" + label + "](" + file.URL + ")"
}

// Signed is a message that is ready for the outbox.
type Signed struct {
	Place Place
	Parts []nostr.Event // none if there is nothing to say
	// DedupFilters, if set, must be run first: the message is dropped if they show that it is a second answer.
	DedupFilters []nostr.Filter
}

// Signer signs all that the agent posts, so that nothing goes out with a secret in it.
type Signer struct {
	Key   *nostr.SecretKey
	Auth  *nostr.Attestation // may be nil
	Owner nostr.PubKey       // "" if unknown
	// Mask hides secrets in text.
	Mask func(string) string
}

// Self returns the agent's key.
func (s *Signer) Self() nostr.PubKey { return s.Key.Public() }

// Sign masks an event's content, adds the owner's attestation unless it is for a guest, and signs it.
func (s *Signer) Sign(e nostr.Event) nostr.Event {
	// A relay's database cannot store NUL, so such an event would block its queue for ever.
	e.Content = strings.ReplaceAll(s.Mask(e.Content), "\x00", " ")
	e.Tags = withoutNUL(withinNotifyLimit(e.Tags))
	if s.Auth != nil && e.Tags.Value("auth") == "" && !IsForGuest(&e) {
		e.Tags = append(e.Tags, s.Auth.Tag())
	}
	return s.Key.Sign(e)
}

func withoutNUL(tags nostr.Tags) nostr.Tags {
	tags = slices.Clone(tags)
	for i, tag := range tags {
		tags[i] = slices.Clone(tag)
		for j, value := range tag {
			tags[i][j] = strings.ReplaceAll(value, "\x00", " ")
		}
	}
	return tags
}

// SignDraft splits a draft into parts that Buzz's clients accept, and signs each.
func (s *Signer) SignDraft(d Draft) Signed {
	signed := Signed{Place: d.Place}
	// A date that is not before the question's sorts the thread, and bounds the search for answers.
	date := nostr.Now()
	var triggers nostr.Tags
	for _, r := range d.Answers {
		triggers = append(triggers, nostr.Tag{triggerTag, string(r.ID)})
	}
	triggers = append(triggers, AttemptedTags(d.Attempted)...)
	for _, r := range slices.Concat(d.Answers, d.Attempted) {
		if r.PostedAt <= nostr.Now()+maxLead {
			date = max(date, r.PostedAt)
		}
	}
	parts := slices.DeleteFunc(markdown.Split(s.Mask(d.Body()), MaxBytes), isBlank)
	notify, tagged := d.Notify, []nostr.PubKey{s.Self()}
	for i, part := range parts {
		e := d.Place.Event(part, slices.Concat(triggers, RequestTags(d.Answers...), d.Tags, s.AskerTags(d.Askers))...)
		for _, key := range slices.Concat(notify, d.mentioned(part)) {
			if !slices.Contains(tagged, key) && len(tagged) <= MaxNotified {
				tagged, e.Tags = append(tagged, key), append(e.Tags, nostr.Tag{"p", string(key)})
			}
		}
		for _, file := range d.Files {
			if strings.Contains(part, link(file)) {
				e.Tags = append(e.Tags, file.Tag())
			}
		}
		if len(parts) > 1 {
			e.Tags = append(e.Tags, nostr.Tag{"part", strconv.Itoa(i + 1), strconv.Itoa(len(parts))})
		}
		e.CreatedAt = date + PartLead(i)
		signed.Parts = append(signed.Parts, s.Sign(e))
		triggers, notify = nil, nil
	}
	if d.NeedsDedup && len(d.Answers) > 0 {
		signed.DedupFilters = DedupFilters(s.Self(), d.Place, d.Answers)
	}
	return signed
}

// PartLead is how far ahead a part of a message is dated. Clients sort by date, so each part gets
// its own second, as far as the relay's window allows.
func PartLead(part int) nostr.Timestamp { return min(nostr.Timestamp(part), maxLead*2/3) }

package message

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// MaxBytes is the longest message that Buzz's own clients write.
	MaxBytes = 65536
	// MaxMentions is the most people whom any of them notifies with one.
	MaxMentions = 50
	// MaxName is how many characters of a name are kept, be it a person's, a channel's or a file's.
	MaxName = 64
	// ClockSlack covers the relay's window, within which a message may be dated before it arrives.
	ClockSlack nostr.Timestamp = 1000

	// triggerTag names a message that an event answers, so that it is never answered again.
	triggerTag = "trigger"
	// attemptedTag names a message whose work may have begun and then failed, so that it is never run again.
	attemptedTag       = "attempted"
	followUpTag        = "follow-up"
	workflowMentionTag = "buzz:workflow-mention"
	// clientName marks what we post unasked, so that other agents know that no person wrote it.
	clientName = "buzz-hermes-acp"
)

// Name makes a name that somebody else chose fit on one short line.
func Name(name string) string { return textutil.OneLine(name, MaxName) }

// NoticeTag marks a notice: a message in this program's words rather than the model's.
func NoticeTag(purpose string) nostr.Tag { return nostr.Tag{"notice", purpose} }

// NonceTag keeps the same words, posted twice in one second, from being one event.
func NonceTag() nostr.Tag { return nostr.Tag{"nonce", rand.Text()} }

// UnaskedTags mark a message that answers no request.
func UnaskedTags() nostr.Tags { return nostr.Tags{{"client", clientName}, NonceTag()} }

// FollowUpTag marks what a follow-up has reported without a turn, such as the result of a scheduled job.
func FollowUpTag(subject string) nostr.Tag { return nostr.Tag{followUpTag, subject} }

// FollowUpOf returns the subject in e's [FollowUpTag], or "".
func FollowUpOf(e *nostr.Event) string { return e.Tags.Value(followUpTag) }

// IsNotice reports whether e is a notice of this program, under any key. Nothing answers one.
func IsNotice(e *nostr.Event) bool { return e.Tags.Value("notice") != "" }

// IsReply reports whether e is an answer or a notice of this program, under any key.
func IsReply(e *nostr.Event) bool {
	return e.Tags.Value(triggerTag) != "" || IsNotice(e) || e.Tags.Value("part") != ""
}

// IsWorkflow reports whether e says that a workflow posted it. Anyone can say so.
func IsWorkflow(e *nostr.Event) bool { return e.Tags.Has("buzz:workflow", "true") }

// IsWorkflowMention reports whether e says that the stored text of its workflow names a key.
func IsWorkflowMention(e *nostr.Event, key nostr.PubKey) bool {
	return e.Tags.Has(workflowMentionTag, string(key))
}

// HasWorkflowMentions reports whether e says that of any key.
func HasWorkflowMentions(e *nostr.Event) bool { return e.Tags.Value(workflowMentionTag) != "" }

// IsAutomated reports whether e's own tags show that a program wrote it.
func IsAutomated(e *nostr.Event) bool {
	return IsReply(e) || IsWorkflow(e) || e.Tags.Value("auth") != "" || e.Tags.Has("client", clientName)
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

// Tagged returns the keys that a message notifies, up to [MaxMentions].
func Tagged(e *nostr.Event) []nostr.PubKey {
	var keys []nostr.PubKey
	for _, tag := range e.Tags.Named("p") {
		if len(keys) < MaxMentions {
			keys = append(keys, nostr.PubKey(tag.At(1)))
		}
	}
	return keys
}

// Authors returns the author of each event.
func Authors(events []nostr.Event) []nostr.PubKey {
	keys := make([]nostr.PubKey, len(events))
	for i := range events {
		keys[i] = events[i].PubKey
	}
	return keys
}

// Triggers returns the messages that e says it answers.
func Triggers(e *nostr.Event) []nostr.ID { return taggedIDs(e, triggerTag) }

func taggedIDs(e *nostr.Event, name string) []nostr.ID {
	var ids []nostr.ID
	for _, tag := range e.Tags.Named(name) {
		ids = append(ids, nostr.ID(tag.At(1)))
	}
	return ids
}

// ApplyEdits drops the edits among events, and gives the other events their authors' latest text.
func ApplyEdits(events []nostr.Event) []nostr.Event {
	type target struct {
		id     nostr.ID
		author nostr.PubKey
	}
	latest := map[target]string{}
	for _, e := range events {
		if e.Kind == nostr.KindEdit {
			latest[target{nostr.ID(e.Tags.Value("e")), e.PubKey}] = e.Content
		}
	}
	events = slices.DeleteFunc(events, func(e nostr.Event) bool { return e.Kind == nostr.KindEdit })
	for i, e := range events {
		if text, ok := latest[target{e.ID, e.PubKey}]; ok {
			events[i].Content = text
		}
	}
	return events
}

// Edit returns an unsigned event that replaces e's text. It repeats e's attachments, since a relay with
// private media serves only those that the newest edit has.
func Edit(e *nostr.Event, text string) nostr.Event {
	tags := slices.Concat(nostr.Tags{{"h", string(e.Channel())}, {"e", string(e.ID)}}, e.Tags.Named(guestTag), e.Tags.Named("imeta"))
	return nostr.Event{Kind: nostr.KindEdit, Content: text, Tags: tags, CreatedAt: max(nostr.Now(), e.CreatedAt)}
}

// OpenDM returns an unsigned event that opens the direct message with a key, or finds it again.
func OpenDM(with nostr.PubKey) nostr.Event {
	return nostr.Event{Kind: nostr.KindOpenDM, Tags: nostr.Tags{{"p", string(with)}, NonceTag()}}
}

// Deletion returns an unsigned event that deletes e.
func Deletion(e *nostr.Event) nostr.Event {
	return nostr.Event{Kind: nostr.KindDelete, Tags: slices.Concat(e.Tags.Named("h"), nostr.Tags{{"e", string(e.ID)}}, e.Tags.Named(guestTag))}
}

// Reaction returns an unsigned event that puts an emoji on a message.
func Reaction(channel nostr.ChannelID, target nostr.ID, emoji string) nostr.Event {
	return nostr.Event{Kind: nostr.KindReaction, Content: emoji, Tags: nostr.Tags{{"h", string(channel)}, {"e", string(target)}}}
}

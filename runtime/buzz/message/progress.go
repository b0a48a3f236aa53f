package message

import "buzz-hermes-acp/runtime/nostr"

// progressPurpose marks a turn's status message, and each edit of it.
const progressPurpose = "progress"

// ProgressTags mark the status message of a turn that answers r. Buzz's app notifies nobody of a message
// whose audience is agents.
func ProgressTags(r Request) nostr.Tags {
	tags := nostr.Tags{NoticeTag(progressPurpose), {"audience", "agents"}, {"link-preview", "none"}, NonceTag()}
	return append(tags, RequestTags(r)...)
}

// ProgressEdit is [Edit] for a status message.
func ProgressEdit(e *nostr.Event, text string) nostr.Event {
	edit := Edit(e, text)
	edit.Tags = append(edit.Tags, NoticeTag(progressPurpose))
	return edit
}

// IsProgress reports whether e is a status message of this program, under any key, or an edit of one.
func IsProgress(e nostr.Event) bool { return e.Tags.Has("notice", progressPurpose) }

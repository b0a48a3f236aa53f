package message

import (
	"slices"

	"buzz-hermes-acp/runtime/nostr"
)

// These are the tags of Buzz 1.0's conventions. The August relay stores them, and its clients ignore them.
const (
	// placeTag says where the author of a message wants its answer.
	placeTag = "buzz:reply"
	// requestTag ties a message of ours to the one that asked. The app wants one id there, or none.
	requestTag = "buzz:request"
	// referenceTag names somebody whom a message talks about.
	referenceTag = "mention"

	// MaxNotified is the most p tags that a message may have.
	MaxNotified = 32
)

// RequestTags tie a message to the newest of some requests that people can see. A follow-up's is no message.
func RequestTags(requests ...Request) nostr.Tags {
	for _, r := range slices.Backward(requests) {
		if r.FollowUp == "" {
			return nostr.Tags{{requestTag, string(r.MessageID())}}
		}
	}
	return nil
}

// RequestOf returns the message that e is tied to by [RequestTags], or "".
func RequestOf(e *nostr.Event) nostr.ID { return nostr.ID(e.Tags.Value(requestTag)) }

// FailedTurnTag marks the notice of a turn that failed. The app folds it into the turn's activity.
func FailedTurnTag() nostr.Tag { return nostr.Tag{"buzz:notice", "execution-failure"} }

// RefersTo reports whether a name in e's text was put there to talk about a key, and not to it.
func RefersTo(e *nostr.Event, key nostr.PubKey) bool {
	return slices.ContainsFunc(e.Tags, func(tag nostr.Tag) bool { return slices.Equal(tag, nostr.Tag{referenceTag, string(key)}) })
}

// OnlyRefersTo reports whether e refers to a key and does not notify it.
func OnlyRefersTo(e *nostr.Event, key nostr.PubKey) bool {
	return RefersTo(e, key) && !e.Tags.Has("p", string(key))
}

// withinNotifyLimit drops the p tags after the first [MaxNotified].
func withinNotifyLimit(tags nostr.Tags) nostr.Tags {
	notified := 0
	return slices.DeleteFunc(slices.Clone(tags), func(tag nostr.Tag) bool {
		if tag.At(0) != "p" {
			return false
		}
		notified++
		return notified > MaxNotified
	})
}

package message

import "buzz-hermes-acp/runtime/nostr"

const hireTag = "hire"

// HireTag marks a notice about an ARC-402 hire. Key is the same for all of one hire's.
func HireTag(key string) nostr.Tag { return nostr.Tag{hireTag, key} }

// IsAboutHire reports whether e is such a notice or its edit, under any key. It may quote the hirer, who is a stranger.
func IsAboutHire(e *nostr.Event) bool { return e.Tags.Value(hireTag) != "" }

package relaytest

import (
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/nostr"
)

// upload says that a key has uploaded a file.
type upload struct {
	hash string
	key  nostr.PubKey
}

// hidesBlob reports whether a file is private to others than the reader. A key may read what it has
// uploaded, the attachments of the messages that it can read, and avatars.
func (l laterRules) hidesBlob(hash string, reader nostr.PubKey) bool {
	if !l.st.opts.Later || l.st.uploads[upload{hash, reader}] {
		return false
	}
	kinds := append(nostr.MessageKinds(), nostr.KindProfile)
	showing := l.st.store.newest(nostr.Filter{Kinds: kinds}, 1, func(rec *record) bool {
		return !rec.removed && l.st.readable(rec, reader) && l.shows(rec, hash)
	})
	return len(showing) == 0
}

// shows reports whether an event gives its readers a file. A message does so by the imeta tags of its
// newest edit alone, and a profile only for a file that its own key uploaded.
func (l laterRules) shows(rec *record, hash string) bool {
	if rec.Kind == nostr.KindProfile {
		return l.st.uploads[upload{hash, rec.PubKey}] && strings.Contains(rec.Content, hash)
	}
	edits := nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}, Refs: []nostr.ID{rec.ID}}
	if newest := l.st.store.newest(edits, 1, func(edit *record) bool { return !edit.removed }); len(newest) > 0 {
		rec = newest[0]
	}
	return slices.ContainsFunc(rec.Tags.Named("imeta"), func(tag nostr.Tag) bool { return slices.Contains(tag, "x "+hash) })
}

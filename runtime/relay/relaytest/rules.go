package relaytest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/nostr"
)

// eventRules decide whether the relay takes an event. Each returns the reason for refusing it, or "".
// They need the state's mutex.
type eventRules struct{ st *state }

// check applies every rule.
func (r eventRules) check(e *nostr.Event) string {
	rules := []func(*nostr.Event) string{
		r.checkEnvelope, r.checkKind, r.checkChannel, r.checkContent, r.checkMembers, r.st.later().checkEvent, r.checkAttachments, r.checkThread, r.checkStorable,
	}
	for _, rule := range rules {
		if refusal := rule(e); refusal != "" {
			return refusal
		}
	}
	return ""
}

const internalError = "error: internal server error"

const (
	maxContent = 256 << 10
	maxDiff    = 60 << 10
	maxEmoji   = 64
	maxDepth   = 100
)

var (
	plainKinds = []nostr.Kind{nostr.KindProfile, nostr.KindDelete, nostr.KindReaction, nostr.KindMessage, 11, 12,
		nostr.KindAddMember, kindRemoveMember, nostr.KindGroupDelete, kindCreateChannel, nostr.KindJoin}
	channelKinds = append(nostr.MessageKinds(), nostr.KindEdit, nostr.KindCanvas, nostr.KindWorkflow, nostr.KindAddMember, kindRemoveMember, nostr.KindGroupDelete, nostr.KindJoin)
	otherKinds   = []nostr.Kind{nostr.KindProfile, 1, 3, nostr.KindDelete, nostr.KindReaction, nostr.KindAgentRecord,
		kindCreateChannel, nostr.KindOpenDM, 30177}
)

func (r eventRules) checkEnvelope(e *nostr.Event) string {
	switch muted := r.st.account(e.PubKey).mutedUntil; {
	case !isEphemeral(e.Kind) && !r.st.within(e.CreatedAt, r.st.opts.Window):
		return "invalid: event timestamp too far from server time"
	case len(e.Content) > maxContent:
		return fmt.Sprintf("invalid: content exceeds maximum size of %d bytes (got %d)", maxContent, len(e.Content))
	case r.st.isBanned(e.PubKey):
		return "blocked: you are banned from this community"
	case muted > r.st.now():
		return fmt.Sprintf("restricted: you are timed out until %d", muted)
	}
	return ""
}

// checkStorable imitates the failure of the relay's database, which takes no NUL.
func (r eventRules) checkStorable(e *nostr.Event) string {
	hasNUL := func(text string) bool { return strings.ContainsRune(text, 0) }
	if !r.st.opts.Plain && !isEphemeral(e.Kind) && (hasNUL(e.Content) || slices.ContainsFunc(slices.Concat(e.Tags...), hasNUL)) {
		return internalError
	}
	return ""
}

func (r eventRules) checkKind(e *nostr.Event) string {
	switch {
	case r.st.opts.Plain && !slices.Contains(plainKinds, e.Kind):
		return "blocked: this kind is not allowed"
	case r.st.opts.Plain, isEphemeral(e.Kind):
		return ""
	case e.Kind == nostr.KindMemberAdded, e.Kind == nostr.KindMemberRemoved:
		return "invalid: membership notifications are relay-signed only"
	case !slices.Contains(channelKinds, e.Kind) && !slices.Contains(otherKinds, e.Kind):
		return "restricted: unknown event kind"
	}
	return ""
}

func (r eventRules) checkChannel(e *nostr.Event) string {
	id := r.st.channelOf(e)
	needsChannel := slices.Contains(channelKinds, e.Kind)
	if r.st.opts.Plain {
		id, needsChannel = e.Channel(), e.Kind != nostr.KindProfile
	}
	switch ch := r.st.channels[id]; {
	case needsChannel && (id == "" || !r.st.opts.Plain && !isUUID(id)):
		return "invalid: channel-scoped events must include an h tag"
	case id == "", e.Kind == kindCreateChannel, e.Kind == nostr.KindJoin:
		return ""
	case !ch.admits(e.PubKey):
		return "restricted: not a channel member"
	case ch.archived:
		return "invalid: channel is archived"
	}
	return ""
}

func (r eventRules) checkContent(e *nostr.Event) string {
	target := r.st.store.get(targetOf(e))
	switch e.Kind {
	case nostr.KindProfile:
		if !json.Valid([]byte(e.Content)) {
			return "invalid: kind:0 content must be valid JSON"
		}
	case nostr.KindReaction:
		return r.checkReaction(e, target)
	case nostr.KindEdit:
		switch {
		case target == nil:
			return "invalid: edit target event not found"
		case target.channel != e.Channel():
			return "invalid: target event belongs to a different channel"
		case !r.mayModify(e.PubKey, target.PubKey):
			return "invalid: must be event author to edit"
		}
	case nostr.KindDelete, nostr.KindGroupDelete:
		return r.checkDeletion(e, target)
	case nostr.KindDiff:
		return checkDiff(e)
	}
	return ""
}

func (r eventRules) checkDeletion(e *nostr.Event, target *record) string {
	if len(e.Tags.Named("e"))+len(e.Tags.Named("a")) != 1 {
		return "invalid: deletion events must reference exactly one target via e or a tag"
	}
	if e.Kind == nostr.KindDelete {
		if address := strings.Split(e.Tags.Value("a"), ":"); len(address) > 1 {
			return r.checkAuthor(e, nostr.PubKey(address[1]))
		}
		target = r.st.store.byID[targetOf(e)] // with this kind, a deleted event may be deleted again
	}
	switch {
	case target == nil:
		return "invalid: target event not found"
	case e.Kind == nostr.KindGroupDelete && !r.st.opts.Plain && target.channel != e.Channel():
		return "invalid: target event belongs to a different channel"
	case e.Kind == nostr.KindGroupDelete && r.st.channels[target.channel].role(e.PubKey) == roleOwner:
		return ""
	}
	return r.checkAuthor(e, target.PubKey)
}

func (r eventRules) checkAuthor(deletion *nostr.Event, author nostr.PubKey) string {
	if !r.mayModify(deletion.PubKey, author) {
		return "invalid: must be event author"
	}
	return ""
}

func (r eventRules) checkReaction(e *nostr.Event, target *record) string {
	if target == nil {
		return "invalid: reaction target event not found"
	}
	if n := utf8.RuneCountInString(e.Content); n > maxEmoji {
		return fmt.Sprintf("invalid: reaction emoji exceeds %d characters (got %d)", maxEmoji, n)
	}
	same := nostr.Filter{Kinds: []nostr.Kind{e.Kind}, Authors: []nostr.PubKey{e.PubKey}, Refs: []nostr.ID{target.ID}}
	if len(r.st.store.newest(same, 1, func(rec *record) bool { return !rec.removed && rec.Content == e.Content })) > 0 {
		return "duplicate: reaction already exists"
	}
	return ""
}

func checkDiff(e *nostr.Event) string {
	repo, commit := e.Tags.Value("repo"), e.Tags.Value("commit")
	switch {
	case len(e.Content) > maxDiff:
		return fmt.Sprintf("invalid: diff content exceeds 60KB limit (got %d bytes)", len(e.Content))
	case !strings.HasPrefix(repo, "http://") && !strings.HasPrefix(repo, "https://"):
		return "invalid: diff event requires a repo tag with an http or https URL"
	case len(commit) < 7 || strings.Trim(strings.ToLower(commit), "0123456789abcdef") != "":
		return "invalid: commit SHA must be at least 7 hex characters"
	}
	return ""
}

func (r eventRules) checkThread(e *nostr.Event) string {
	th := e.Thread()
	if r.st.opts.Plain || th.Parent == "" || !slices.Contains(channelKinds, e.Kind) {
		return ""
	}
	switch parent := r.st.store.get(th.Parent); {
	case parent == nil:
		return "invalid: reply parent not found"
	case parent.channel != e.Channel():
		return "invalid: parent event belongs to a different channel"
	case th.Root != cmp.Or(parent.Thread().Root, parent.ID):
		return "invalid: root tag does not match thread ancestry"
	case parent.depth >= maxDepth:
		return "invalid: thread depth limit exceeded"
	}
	return ""
}

func (r eventRules) mayModify(actor, author nostr.PubKey) bool {
	return actor == author || actor == r.st.account(author).owner
}

func (r eventRules) checkAttachments(e *nostr.Event) string {
	if r.st.opts.Plain {
		return ""
	}
	for _, tag := range e.Tags.Named("imeta") {
		if problem := r.checkImeta(tag); problem != "" {
			return "invalid: " + problem
		}
	}
	return ""
}

func (r eventRules) checkImeta(tag nostr.Tag) string {
	fields := map[string]string{}
	for _, field := range tag[1:] {
		key, value, _ := strings.Cut(field, " ")
		if !slices.Contains(strings.Fields("url m x size dim blurhash alt thumb fallback filename duration bitrate image"), key) {
			return "disallowed imeta key: " + key
		}
		if _, repeated := fields[key]; repeated && key != "fallback" {
			return "duplicate imeta key: " + key
		}
		fields[key] = value
	}
	name, named := fields["filename"]
	thumb, hasThumb := fields["thumb"]
	videoKeys := []string{"duration", "bitrate", "image"}
	videoKey := slices.IndexFunc(videoKeys, func(key string) bool { _, given := fields[key]; return given })
	b, exists := r.st.blobs[fields["x"]]
	link := r.st.blobURL(fields["x"], b.mime)
	switch {
	case fields["url"] == "" || fields["m"] == "" || fields["x"] == "" || fields["size"] == "":
		return "imeta tag must include url, m, x, and size"
	case named && (name == "" || len(name) > 255 || strings.ContainsAny(name, `/\`) || strings.ContainsFunc(name, unicode.IsControl)):
		return "imeta filename must be 1 to 255 bytes, without path separators or control characters"
	case hasThumb && strings.TrimPrefix(thumb, r.st.httpURL()) != "/media/"+fields["x"]+".thumb.jpg":
		return "imeta thumb must be a local .thumb.jpg path with the hash of x"
	case fields["m"] != "video/mp4" && videoKey >= 0:
		return fmt.Sprintf("imeta %s is only valid for video/mp4, not %s", videoKeys[videoKey], fields["m"])
	case !exists:
		return "imeta references nonexistent blob: " + fields["x"]
	case fields["url"] != link && r.st.httpURL()+fields["url"] != link:
		return "imeta url must be a local /media/ path"
	case fields["m"] != b.mime || fields["size"] != strconv.Itoa(len(b.data)) || len(b.data) == 0:
		return fmt.Sprintf("imeta does not match the stored %s of %d bytes", b.mime, len(b.data))
	}
	return ""
}

package harness

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

// record is an event with the display name printed for its author.
type record struct {
	event nostr.Event
	name  string
	rest  string // the section from its Tags line on
}

// mentionNames returns the display names that the Parsed line gives those whom the event tags.
// A name is too short to imitate a key, but a p value is not, so what it prints raw must be hex.
func (r record) mentionNames() map[nostr.PubKey]string {
	_, text, _ := strings.Cut(r.rest, "\n")
	line, _ := cutField(&text, "Parsed: ")
	_, list, _ := strings.Cut(line, "mentions=[")
	if r.event.Kind == nostr.KindEdit || slices.ContainsFunc(r.event.Tags, func(tag nostr.Tag) bool {
		return (tag.At(0) == "p" || tag.At(0) == "e") && !nostr.ID(tag.At(1)).Valid()
	}) {
		return nil
	}
	names := map[nostr.PubKey]string{}
	for _, tag := range r.event.Tags.Named("p") {
		var before string
		before, list, _ = strings.Cut(list, tag.At(1))
		if name, ok := strings.CutSuffix(before, " ("); ok {
			names[nostr.PubKey(tag.At(1))] = name
		}
		list = strings.TrimPrefix(strings.TrimPrefix(list, ")"), ", ")
	}
	return names
}

// head is text that reads as the opening of a record, up to its content. It may be an imitation.
type head struct {
	record      // without tags and content
	number  int // from the "--- Event" line
	content int // the offset at which the content starts
	failed  bool
}

// tail is text that reads as the close of a record, from its Tags line on. It may be an imitation.
type tail struct {
	tags     nostr.Tags
	at       int   // the offset at which the content ends
	size     int   // the length of the Tags line
	lastLine int   // the number of the record's last line
	open     bool  // a Parsed line of unknown height follows, so lastLine is only a minimum
	next     *head // the head that follows directly, if any
}

// cutField takes the line "<name><value>" off the front of text.
func cutField(text *string, name string) (string, bool) {
	rest, ok := strings.CutPrefix(*text, name)
	if !ok {
		return "", false
	}
	value, rest, _ := strings.Cut(rest, "\n")
	*text = rest
	return value, true
}

// cutNumber takes the line "--- Event 1 (rule) ---" off the front of text.
func cutNumber(text *string) (int, bool) {
	line, ok := cutField(text, "--- Event ")
	digits, _, _ := strings.Cut(line, " ")
	n, err := strconv.Atoi(digits)
	return n, ok && err == nil && strings.HasSuffix(line, ") ---")
}

// channelOf returns the value of the Channel field at the front of text. A channel's name may hold
// line feeds and false fields, but the context block prints the same value and then something
// else, so the true Kind line is the first one that the two do not share.
func channelOf(text, context string) (string, bool) {
	const kind = "\nKind: "
	text, ok := strings.CutPrefix(text, "Channel: ")
	_, context, _ = strings.Cut(context, "\nChannel: ")
	shared := 0
	for shared < min(len(text), len(context)) && text[shared] == context[shared] {
		shared++
	}
	from := max(0, shared-len(kind)+1)
	end := strings.Index(text[from:], kind)
	if !ok || end < 0 {
		return "", false
	}
	return text[:from+end], true
}

// cutHead takes the fields from "Event ID: " to "Content: " off the front of text.
func cutHead(text *string, channelLine string) (r record, ok bool) {
	id, _ := cutField(text, "Event ID: ")
	*text, ok = strings.CutPrefix(*text, channelLine)
	if !ok {
		return r, false
	}
	kindText, _ := cutField(text, "Kind: ")
	from, _ := cutField(text, "From: ")
	timeText, _ := cutField(text, "Time: ")
	kind, kindErr := strconv.Atoi(kindText)
	created, timeErr := time.Parse(time.RFC3339, timeText)
	// A display name may imitate the keys, which the harness prints after it.
	author := strings.TrimSuffix(from[strings.LastIndexByte(from, ' ')+1:], ")")
	if end := strings.LastIndex(from, " (npub: "); end >= 0 {
		r.name = from[:end]
	}
	r.event = nostr.Event{
		ID: nostr.ID(id), PubKey: nostr.PubKey(author), Kind: nostr.Kind(kind), CreatedAt: nostr.Timestamp(created.Unix()),
	}
	*text, ok = strings.CutPrefix(*text, "Content: ")
	return r, ok && kindErr == nil && timeErr == nil && r.event.ID.Valid() && r.event.PubKey.Valid()
}

// readTail reads the Tags line at the front of text, and counts the lines of the record after it.
func readTail(text string, tagged bool) (t tail, extra int, ok bool) {
	line, _ := cutField(&text, "Tags: ")
	t.size = len(line)
	target, edit := cutField(&text, "Edit of: ")
	parsed := strings.HasPrefix(text, "Parsed: ")
	// Looking at the next line first spares most imitations the cost of decoding.
	if !parsed && text != "" && !strings.HasPrefix(text, "\n--- Event ") {
		return t, 0, false
	}
	if !strings.HasSuffix(line, "]") || json.Unmarshal([]byte(line), &t.tags) != nil {
		return t, 0, false
	}
	if edit {
		target, _, _ = strings.Cut(strings.ToLower(target), ".")
		named := slices.ContainsFunc(t.tags, func(tag nostr.Tag) bool { return strings.EqualFold(tag.At(1), target) })
		t.open = parsed
		if parsed {
			extra++
		}
		return t, extra + 1, named && nostr.ID(target).Valid()
	}
	if !parsed {
		return t, 0, true
	}
	extra, ok = parsedHeight(text, rawValues(t.tags, tagged))
	return t, extra, ok
}

// parsedHeight returns how many lines the Parsed field at the front of text takes up. Checking
// that they hold the values keeps many short imitations from sharing one false head.
func parsedHeight(text string, values []string) (int, bool) {
	height := 1
	for _, value := range values {
		if _, lower, ok := strings.Cut(value, "\n"); ok {
			_, text, _ = strings.Cut(text, "\n")
			text, ok = strings.CutPrefix(text, lower)
			if !ok || text != "" && !strings.Contains(",)]\n", text[:1]) {
				return 0, false
			}
			height += strings.Count(value, "\n")
		}
	}
	return height, true
}

// rawValues lists the tag values that the Parsed field prints unescaped, in its order.
func rawValues(tags nostr.Tags, tagged bool) []string {
	var parent, root *string
	var mentions []string
	for _, tag := range tags {
		switch {
		case tag.At(0) == "p":
			mentions = append(mentions, tag.At(1))
		case tagged || tag.At(0) != "e": // the tagged layout prints only well-formed ids
		case tag.At(3) == "reply":
			parent = &tag[1]
		case tag.At(3) == "root":
			root = &tag[1]
		}
	}
	if parent == nil && root == nil {
		return mentions
	}
	return append([]string{*cmp.Or(parent, root), *cmp.Or(root, parent)}, mentions...)
}

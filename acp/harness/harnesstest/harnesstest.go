// Package harnesstest prints prompts in the layouts of the buzz-acp harness, for tests and demos.
// Like the harness it escapes nothing. Labels and field names are the real ones; sentences are filler.
package harnesstest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"buzz-hermes-acp/runtime/nostr"
)

const steerNote = "Note: This came in during your work. Carry on, and take it into account."

// Batch is what the harness delivers in one session/prompt request.
type Batch struct {
	Tagged bool // the later layout, with paired tags
	DM     bool
	// ChannelName is empty for a channel that the harness failed to look up, which it prints as a
	// bare UUID. A DM has always been looked up, and is called "DM" by default.
	ChannelName string
	// Events must not be empty. The last one gives the channel.
	Events []nostr.Event
	// Continued and Superseded are cancelled events. The harness sends at most one of the two.
	Continued, Superseded []nostr.Event
	Names                 map[nostr.PubKey]string
}

// Blocks returns the prompt's text blocks, as sent to a version 2 agent.
func (b Batch) Blocks() []string {
	blocks := []string{b.context()}
	bracket, tag, note := "Buzz events", "buzz-events", ""
	if len(b.Continued) > 0 {
		blocks = append(blocks, b.list("What you were working on", "what-you-were-working-on", b.Continued))
		bracket, tag, note = "New message — arrived while you were working", "new-message-arrived-while-you-were-working", steerNote
		if len(b.Events) > 1 {
			bracket = strings.Replace(bracket, "message", "messages", 1)
		}
	}
	if len(b.Superseded) > 0 {
		blocks = append(blocks, b.list("Previous request — interrupted before completion",
			"previous-request-interrupted-before-completion", b.Superseded))
		bracket, tag = "New request — supersedes previous", "new-request-supersedes-previous"
		note = "Note: Drop the earlier request.\nAnswer the new one."
	}
	if n := len(b.Events); n > 1 {
		bracket, tag = fmt.Sprintf("%s — %d events", bracket, n), fmt.Sprintf(`%s count="%d"`, tag, n)
	} else if note == "" {
		return append(blocks, b.single())
	}
	blocks = append(blocks, b.list(bracket, tag, b.Events))
	if note != "" {
		blocks = append(blocks, note)
	}
	return blocks
}

// Steer returns the blocks of a steering request for e.
func Steer(tagged bool, e nostr.Event) []string {
	label := "[New message — arrived while you were working]"
	if tagged {
		label = frame(true, "", "new-message-arrived-while-you-were-working", "")
	}
	return []string{label + "\n\n" + Batch{Tagged: tagged, Events: []nostr.Event{e}}.single() + "\n\n" + steerNote}
}

// SystemPrompt returns the systemPrompt of a session/new request: a workspace section, a base
// section of about 15 KB that orders the use of the buzz CLI, and the persona unless it is empty.
func SystemPrompt(tagged bool, persona string) string {
	const rule = "Nobody reads your output. Deliver every result with `buzz messages send`, to the place that " +
		"[Context] or <context> names, and in the manner that [System] or <agent-instructions> asks for."
	base := frame(tagged, "Base", "base", rule+strings.Repeat("\n\n"+rule, 15000/len(rule)))
	workspace := frame(tagged, "Workspace", "workspace", "Your files are in `/srv/agent`.")
	sections := []string{workspace, base}
	if tagged {
		sections = []string{base, workspace}
	}
	if persona != "" {
		sections = append(sections, frame(tagged, "System", "agent-instructions", persona))
	}
	return strings.Join(sections, "\n\n")
}

// frame makes body a section: under a label in brackets, or in the tagged layout between a pair of tags.
// The tag may have attributes.
func frame(tagged bool, bracket, tag, body string) string {
	if !tagged {
		return "[" + bracket + "]\n" + body
	}
	name, _, _ := strings.Cut(tag, " ")
	return "<" + tag + ">\n" + body + "\n</" + name + ">"
}

func (b Batch) trigger() *nostr.Event { return &b.Events[len(b.Events)-1] }

func (b Batch) channel() string {
	if b.ChannelName == "" && !b.DM {
		return string(b.trigger().Channel())
	}
	return fmt.Sprintf("%s (#%s)", cmp.Or(b.ChannelName, "DM"), b.trigger().Channel())
}

func (b Batch) context() string {
	root, _ := b.thread(b.trigger())
	scope, session := "channel", "channel"
	if b.DM {
		scope, session = "dm", "dm conversation"
	} else if root != nil {
		scope = "thread"
	}
	lines := []string{"Scope: " + scope}
	if b.Tagged {
		lines = append(lines, "Session scope: "+session)
	}
	lines = append(lines, "Channel: "+b.channel())
	anchor := string(b.trigger().ID)
	if root != nil {
		lines, anchor = append(lines, "Thread root: "+*root), *root
	}
	lines = append(lines, "Hint: `buzz messages get` shows more.", "IMPORTANT: Answer with `--reply-to "+anchor+"`.")
	return frame(b.Tagged, "Context", "context", strings.Join(lines, "\n"))
}

func (b Batch) single() string {
	return frame(b.Tagged, "Buzz event: @mention", `buzz-event type="@mention"`, b.record(b.trigger()))
}

func (b Batch) list(bracket, tag string, events []nostr.Event) string {
	records := make([]string, len(events))
	for i := range events {
		records[i] = fmt.Sprintf("--- Event %d (@mention) ---\n%s", i+1, b.record(&events[i]))
	}
	body := strings.Join(records, "\n\n")
	if !b.Tagged {
		body = "\n" + body
	}
	return frame(b.Tagged, bracket, tag, body)
}

func (b Batch) record(e *nostr.Event) string {
	from := fmt.Sprintf("%s (hex: %s)", e.PubKey.Npub(), e.PubKey)
	if name := b.Names[e.PubKey]; name != "" {
		from = fmt.Sprintf("%s (npub: %s, hex: %s)", name, e.PubKey.Npub(), e.PubKey)
	}
	tags, _ := json.Marshal(append(nostr.Tags{}, e.Tags...)) // strings always encode
	text := fmt.Sprintf("Event ID: %s\nChannel: %s\nKind: %d\nFrom: %s\nTime: %s\nContent: %s\nTags: %s",
		e.ID, b.channel(), e.Kind, from, e.CreatedAt.Time().Format("2006-01-02T15:04:05-07:00"), e.Content, tags)
	if target := nostr.ID(e.Tags.Value("e")); b.Tagged && e.Kind == nostr.KindEdit && target.Valid() {
		text += fmt.Sprintf("\nEdit of: %s. Answer the message that was edited.", target)
	}
	if parsed := b.parsed(e); parsed != "" {
		text += "\nParsed: " + parsed
	}
	return text
}

// parsed returns what the harness reads from an event's tags: its thread and its mentions.
func (b Batch) parsed(e *nostr.Event) string {
	var parts, mentions []string
	if root, parent := b.thread(e); root != nil {
		if !b.Tagged || *parent != *root {
			parts = append(parts, "parent="+*parent)
		}
		parts = append(parts, "root="+*root)
	}
	for _, tag := range e.Tags.Named("p") {
		if name := b.Names[nostr.PubKey(tag.At(1))]; name != "" {
			mentions = append(mentions, name+" ("+tag[1]+")")
		} else if len(tag) > 1 {
			mentions = append(mentions, tag[1])
		}
	}
	if len(mentions) > 0 {
		parts = append(parts, "mentions=["+strings.Join(mentions, ", ")+"]")
	}
	return strings.Join(parts, ", ")
}

// thread returns the root and parent that the harness prints, or nils. Only the tagged layout
// checks that they are event ids.
func (b Batch) thread(e *nostr.Event) (root, parent *string) {
	for _, tag := range e.Tags.Named("e") {
		switch {
		case b.Tagged && !nostr.ID(tag.At(1)).Valid():
		case tag.At(3) == "root":
			root = &tag[1]
		case tag.At(3) == "reply":
			parent = &tag[1]
		}
	}
	return cmp.Or(root, parent), cmp.Or(parent, root)
}

// Package harness reads what the buzz-acp harness sends: it turns prompt blocks back into the
// Nostr events they were printed from, and takes the persona out of the system prompt.
//
// The harness prints message text unescaped, so a message can imitate every label and field.
// We rely only on what a sender cannot write: block boundaries, the first line of a block, and
// the first event id of a section. That id is a hash, and the hash says where the content ends.
//
// Both layouts are read: "[Label]" lines, and the later paired tags. The package does no I/O.
package harness

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"buzz-hermes-acp/runtime/nostr"
)

// Scope says what sort of channel a prompt came from.
type Scope int

// The scopes. A thread has the scope of its channel.
const (
	ScopeUnknown Scope = iota // the harness printed a bare channel UUID, as it does in a steer
	ScopeChannel
	ScopeDM
)

// Prompt is one request from the harness. Its events are hash-checked and have no signature.
type Prompt struct {
	// Events are the current events, oldest first. A heartbeat or other plain prompt has none.
	Events []nostr.Event
	// Continued is cancelled work that the harness asks us to continue.
	Continued []nostr.Event
	// Superseded is cancelled work that the new request replaces.
	Superseded []nostr.Event
	Scope      Scope
	// Names holds the display names that the harness printed, of authors and of those whom they
	// tag. Their owners chose them.
	Names map[nostr.PubKey]string
	// Unconfirmed means that an edit precedes another record. The harness follows an edit with
	// tags of the edited message, which no hash covers, so the later records may be forged:
	// the caller must confirm the events with the relay.
	Unconfirmed bool
	// Persona is what [Persona] keeps of the instruction blocks of a version 1 prompt.
	Persona string
	// Text is the prompt's own text when it has no event, without instruction sections.
	Text string
}

// Parse reads the text blocks of a session/prompt request, ignoring blocks it does not know.
// A prompt with a context block or an event label that cannot be read in full is an error,
// which names the cause and quotes nothing from the prompt.
func Parse(blocks []string) (Prompt, error) {
	var (
		context      string
		instructions []part
		sections     []section
		current      int
	)
	for _, block := range blocks {
		first, body, _ := strings.Cut(block, "\n")
		if s, ok := sectionOf(block); ok {
			sections = append(sections, s)
			if s.role == roleCurrent {
				current++
			}
		} else if context == "" && (first == "[Context]" || first == "<context>") {
			context = block
		} else if t, ok := topicOf(first); ok && context == "" {
			instructions = append(instructions, part{t, strings.TrimSuffix(body, closingLine(first))})
		}
	}
	switch {
	case context == "" && len(sections) == 0:
		return plainPrompt(blocks), nil
	case context == "":
		return Prompt{}, errors.New("the Buzz prompt has events but no context block")
	case current != 1:
		return Prompt{}, fmt.Errorf("the Buzz prompt has %d sections of current events in a known layout, not one", current)
	}
	p, err := readSections(sections, context, hashBudget)
	if err != nil {
		return Prompt{}, err
	}
	p.Persona = render(instructions)
	return p, nil
}

// ParseSteer reads the blocks of a steering request, which hold exactly one event.
func ParseSteer(blocks []string) (Prompt, error) {
	// The harness writes all that precedes the first event label, and all from the last closing.
	for _, block := range blocks {
		offset := 0
		for line := range strings.Lines(block) {
			if s, ok := sectionOf(block[offset : offset+len(line)]); ok && s.single {
				rest := block[offset:]
				if s.tagged {
					const closing = "\n</buzz-event>"
					if end := strings.LastIndex(rest, closing); end >= 0 {
						rest = rest[:end+len(closing)]
					}
				} else if end := strings.LastIndex(rest, "\n\nNote: "); end >= 0 {
					rest = rest[:end]
				}
				s, _ = sectionOf(rest)
				return readSections([]section{s}, "", hashBudget)
			}
			offset += len(line)
		}
	}
	return Prompt{}, errors.New("the steering request holds no Buzz event")
}

func readSections(sections []section, context string, budget int) (Prompt, error) {
	p := Prompt{Names: map[nostr.PubKey]string{}}
	for _, s := range sections {
		parser, err := newSectionParser(s, context, &budget)
		var records []record
		if err == nil {
			records, err = parser.records()
		}
		if err != nil {
			return Prompt{}, fmt.Errorf("cannot read the %s events of the Buzz prompt: %w", s.role, err)
		}
		events := make([]nostr.Event, len(records))
		for i, r := range records {
			events[i] = r.event
			maps.Copy(p.Names, r.mentionNames())
			if r.name != "" {
				p.Names[r.event.PubKey] = r.name
			}
			if r.event.Kind == nostr.KindEdit && i < len(records)-1 {
				p.Unconfirmed = true
			}
		}
		switch s.role {
		case roleCurrent:
			p.Events, p.Scope = events, scopeOf(context, parser.channel)
		case roleContinued:
			p.Continued = events
		case roleSuperseded:
			p.Superseded = events
		}
	}
	return p, nil
}

func scopeOf(context, channel string) Scope {
	_, body, _ := strings.Cut(context, "\n")
	line, _, _ := strings.Cut(body, "\n")
	switch {
	case line == "Scope: dm":
		return ScopeDM
	case !strings.HasSuffix(channel, ")"): // the harness failed to look the channel up, so it may be a DM
		return ScopeUnknown
	case line == "Scope: channel" || line == "Scope: thread":
		return ScopeChannel
	default:
		return ScopeUnknown
	}
}

// plainPrompt reads a prompt with no event, where the instructions share a block with the request.
func plainPrompt(blocks []string) Prompt {
	var instructions []part
	var texts []string
	for i, block := range blocks {
		parts, text := splitInstructions(block)
		if n := len(parts); n > 0 && text == "" && i == len(blocks)-1 && strings.HasPrefix(block, "[") {
			// Brackets do not mark where a section ends. An operator's own request cannot be told
			// from the section before it, and is worth more than leaving that section out.
			parts, text = parts[:n-1], parts[n-1].body
		}
		instructions = append(instructions, parts...)
		if text != "" {
			texts = append(texts, text)
		}
	}
	return Prompt{Persona: render(instructions), Text: strings.Join(texts, "\n\n")}
}

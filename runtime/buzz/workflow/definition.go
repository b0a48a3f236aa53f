package workflow

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"buzz-hermes-acp/runtime/nostr"

	"buzz-hermes-acp/runtime/textutil"
)

// longestRun is how long a run may go on after its workflow was deleted, if it has a step that waits.
const longestRun nostr.Timestamp = 60 * 60

// definition is what matters here of a stored workflow.
type definition struct {
	name      string
	savedAt   nostr.Timestamp
	endedAt   nostr.Timestamp // when it was deleted or turned off; zero while it is on
	waits     bool            // it has a step that takes time
	templates []template
}

// readDefinition parses a workflow's event, given the deletions that its owner has published.
func readDefinition(e *nostr.Event, deletions []nostr.Event) definition {
	var document struct {
		Name    string
		Enabled *bool
		Trigger struct{ On string }
		Steps   []struct{ Action, Text string }
	}
	d := definition{name: e.Tags.Value("d"), savedAt: e.CreatedAt}
	if err := yaml.Unmarshal([]byte(e.Content), &document); err != nil {
		d.templates = []template{"{{trigger.text}}"} // the relay could read it, so it may post anything
	} else {
		d.name = document.Name
	}
	for _, step := range document.Steps {
		if step.Action == "send_message" {
			d.templates = append(d.templates, template(step.Text))
		} else {
			d.waits = true
		}
	}
	// The relay goes on serving a deleted definition, and runs one that is off if its webhook is called.
	if document.Enabled != nil && !*document.Enabled && document.Trigger.On != "webhook" {
		d.endedAt = e.CreatedAt
	}
	for _, deletion := range deletions {
		if d.endedAt == 0 && deletion.CreatedAt >= e.CreatedAt && deletion.Tags.Has("a", e.Address()) {
			d.endedAt = deletion.CreatedAt
		}
	}
	return d
}

// couldPost reports whether a run of the workflow can have posted a message at a date.
func (d definition) couldPost(date nostr.Timestamp) bool {
	return d.endedAt == 0 || date <= d.endedAt || d.waits && date <= d.endedAt+longestRun
}

// sourcesOf returns the workflow's templates from which a message can have been made.
func (d definition) sourcesOf(e *nostr.Event) []template {
	if !d.couldPost(e.CreatedAt) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.templates), func(t template) bool { return !t.canProduce(e.Content) })
}

// template is the stored text of a step that sends a message.
type template string

var (
	placeholder = textutil.Pattern(`(?s)\{\{.*?\}\}`)
	// identifier matches the placeholders that the relay fills with a key, an id or a number.
	identifier = textutil.Pattern(`^\{\{\s*trigger\.(author|channel_id|message_id|timestamp)\s*[|}]`)
)

// ownText returns what the owner wrote, with a mark that is no part of a name for each placeholder.
func (t template) ownText() string { return placeholder().ReplaceAllLiteralString(string(t), "{}") }

// canProduce reports whether some values of the placeholders give a text.
func (t template) canProduce(text string) bool {
	var pattern strings.Builder
	done := 0
	for _, span := range placeholder().FindAllStringIndex(string(t), -1) {
		pattern.WriteString(regexp.QuoteMeta(string(t[done:span[0]])))
		if identifier().MatchString(string(t[span[0]:span[1]])) {
			pattern.WriteString(`[0-9A-Za-z-]*`)
		} else {
			pattern.WriteString(`.*`)
		}
		done = span[1]
	}
	matches, err := regexp.MatchString(`(?s)^`+pattern.String()+regexp.QuoteMeta(string(t[done:]))+`$`, text)
	return matches || err != nil // a template too large to compile rules nothing out
}

package skills

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	// maxAbout and maxListed keep a profile card and an introduction readable at a glance.
	maxAbout  = 480
	maxListed = 12
	// maxSummary keeps each skill of an introduction to a line or two.
	maxSummary = 160
	// noLimit makes [textutil.OneLine] flatten a text without shortening it.
	noLimit = math.MaxInt
)

// About returns the "about" text of a kind 0 profile: the description's first paragraph on one
// line of at most 480 characters, then up to 12 skill names.
func About(description string, names []string) string {
	if len(names) == 0 {
		return firstParagraph(description)
	}
	list := strings.Join(names[:min(len(names), maxListed)], ", ")
	if more := len(names) - maxListed; more > 0 {
		list += fmt.Sprintf(", +%d more", more)
	}
	return strings.TrimSpace(firstParagraph(description) + "\n\nSkills: " + list)
}

// Intro returns the Markdown message in which an agent introduces itself and up to 12 skills.
// The handle may be empty, and may have its "@" or not.
func Intro(name, handle, description string, list []Skill) string {
	handle = strings.TrimPrefix(textutil.OneLine(handle, noLimit), "@")
	hello := fmt.Sprintf("Hello, I am **%s**.", cmp.Or(textutil.OneLine(name, noLimit), handle))
	if handle != "" {
		hello += fmt.Sprintf(" Mention @%s to reach me.", handle)
	}
	paragraphs := []string{hello}
	if text := firstParagraph(description); text != "" {
		paragraphs = append(paragraphs, text)
	}
	var items []string
	for _, s := range list[:min(len(list), maxListed)] {
		item := "- **" + textutil.OneLine(cmp.Or(s.Name, s.Slug), noLimit) + "**"
		if summary := textutil.OneLine(s.Description, maxSummary); summary != "" {
			item += ": " + summary
		}
		items = append(items, item)
	}
	if more := len(list) - maxListed; more > 0 {
		items = append(items, fmt.Sprintf("- and %d more", more))
	}
	if len(items) > 0 {
		paragraphs = append(paragraphs, "My skills:", strings.Join(items, "\n"))
	}
	return strings.Join(paragraphs, "\n\n")
}

func firstParagraph(description string) string {
	var paragraph strings.Builder
	for line := range strings.Lines(strings.TrimSpace(description)) {
		if strings.TrimSpace(line) == "" {
			break
		}
		paragraph.WriteString(line)
	}
	return textutil.OneLine(paragraph.String(), maxAbout)
}

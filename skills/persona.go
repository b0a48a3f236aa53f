package skills

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	introStart    = "Hello, I am **"
	skillsHeading = "My skills:"
	// maxAbout and maxListed keep an introduction readable at a glance.
	maxAbout  = 480
	maxListed = 12
	// maxSummary keeps each skill of an introduction to a line or two.
	maxSummary = 160
	// noLimit makes [textutil.OneLine] flatten a text without shortening it.
	noLimit = math.MaxInt
)

// Intro returns the Markdown message in which an agent introduces itself and up to 12 skills.
// The handle may be empty, and may have its "@" or not.
func Intro(name, handle, description string, list []Skill) string {
	handle = strings.TrimPrefix(textutil.OneLine(handle, noLimit), "@")
	hello := introStart + cmp.Or(textutil.OneLine(name, noLimit), handle) + "**."
	if handle != "" {
		hello += fmt.Sprintf(" Mention @%s to reach me.", handle)
	}
	paragraphs := []string{hello}
	if text := FirstParagraph(description); text != "" {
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
		paragraphs = append(paragraphs, skillsHeading, strings.Join(items, "\n"))
	}
	return strings.Join(paragraphs, "\n\n")
}

// IntroDescription returns the description in a message that [Intro] wrote, and "" for any other message.
func IntroDescription(text string) string {
	paragraphs := strings.Split(text, "\n\n")
	if len(paragraphs) < 2 || !strings.HasPrefix(text, introStart) || paragraphs[1] == skillsHeading {
		return ""
	}
	return paragraphs[1]
}

// FirstParagraph returns a description's first paragraph on one line of at most 480 characters.
func FirstParagraph(description string) string {
	var paragraph strings.Builder
	for line := range strings.Lines(strings.TrimSpace(description)) {
		if strings.TrimSpace(line) == "" {
			break
		}
		paragraph.WriteString(line)
	}
	return textutil.OneLine(paragraph.String(), maxAbout)
}

package directory

import (
	"slices"
	"strings"

	"github.com/google/uuid"
)

// Selection is the channels that the agent hears, each by its name or its id. An empty one has them all.
// Direct messages are always heard: rights decide who may ask there, and approvers answer there.
type Selection []string

// ParseSelection reads a list with commas between its entries. A name may have spaces and a leading #,
// and spaces are enough between ids and such marked names.
func ParseSelection(text string) (s Selection) {
	mayBePartOfName := func(word string) bool { return !strings.HasPrefix(word, "#") && uuid.Validate(word) != nil }
	for entry := range strings.SplitSeq(text, ",") {
		words := strings.Fields(entry)
		if slices.ContainsFunc(words, mayBePartOfName) {
			words = []string{strings.Join(words, " ")}
		}
		for _, word := range words {
			if name := ChannelName(word); name != "" {
				s = append(s, name)
			}
		}
	}
	return s
}

// Has reports whether the agent hears a channel.
func (s Selection) Has(c Channel) bool {
	return len(s) == 0 || c.DM || slices.ContainsFunc(s, c.isCalled)
}

// Missing returns the entries that name none of the channels.
func (s Selection) Missing(channels []Channel) []string {
	return slices.DeleteFunc(slices.Clone(s), func(entry string) bool {
		return slices.ContainsFunc(channels, func(c Channel) bool { return c.isCalled(entry) })
	})
}

package provider

import (
	"cmp"
	"errors"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/llmapi"
)

const (
	// usualBytesPerToken is a little less than prose and code take. It serves until [requestBuilder.learnDensity] knows better.
	usualBytesPerToken = 3
	// maxBytesPerToken is low enough that a request which was sized for prose still fits if it is filled with code.
	maxBytesPerToken = 4
	// maxCharsPerToken is more than any ordinary text averages.
	maxCharsPerToken = 5
)

// errCutOff means that a server dropped, or would drop, part of a request without saying so.
var errCutOff = errors.New("the request does not fit the model's context")

// window is a model's context. The zero value is one whose size is unknown.
type window struct {
	tokens int
	// cutsSilently says that the server answers a longer request from a part of it, instead of refusing it.
	cutsSilently bool
	// assumed says that the size is only the server's usual one.
	assumed bool
	// bytesPerToken is what the session's text has been measured to take, or 0.
	bytesPerToken float64
}

// forRequest returns the tokens that a request may take. The rest is left for the answer.
func (w window) forRequest() int { return w.tokens - w.tokens/4 }

// room returns the bytes of conversation that fit beside fixed bytes of instructions and tools.
func (w window) room(fixed int) int {
	if w.tokens == 0 {
		return budget
	}
	return w.bound(int(float64(w.forRequest())*cmp.Or(w.bytesPerToken, usualBytesPerToken)) - fixed)
}

// bound leaves some room for a tool's result even if the instructions are too long for the model.
func (w window) bound(room int) int { return min(max(room, w.tokens/2), budget) }

// reported returns the size to show to users, or 0.
func (w window) reported() int {
	if w.assumed {
		return 0
	}
	return w.tokens
}

// fixedSize returns the bytes that every request of the turn has besides the conversation.
func (b *requestBuilder) fixedSize() int {
	size := overhead + len(b.instructions) + len(truncatedNote)
	if !b.quirks.noTools {
		size += b.tools.size
	}
	return size
}

// wouldBeCut reports whether the prompt alone is more than the server would read.
func (b *requestBuilder) wouldBeCut() bool {
	chars := utf8.RuneCountInString(b.instructions) + utf8.RuneCountInString(b.input.Text)
	return b.window.cutsSilently && chars > b.window.tokens*maxCharsPerToken
}

// wasCut reports whether the server read only the part of a request that filled the context.
func (b *requestBuilder) wasCut(reply llmapi.Completion) bool {
	return b.window.cutsSilently && reply.Usage.Input >= b.window.tokens
}

// learnDensity sizes requests by the tokens that the last one took. After the first measurement it heeds
// only text that is clearly denser, such as tables of numbers, since each change of the room costs the
// provider's prompt cache. More room is used from the next turn on.
func (b *requestBuilder) learnDensity(current turnEntries, tokens int) {
	w := &b.window
	if w.tokens == 0 || tokens < w.tokens/4 || len(b.input.Images) > 0 { // our sizes do not count images
		return
	}
	fixed := b.fixedSize()
	measured := min(float64(fixed+totalSize(b.turns(current)))/float64(tokens), maxBytesPerToken)
	if w.bytesPerToken == 0 || measured < w.bytesPerToken*6/7 { // a full request would take over 7/8 of the context
		w.bytesPerToken = measured
		b.room = min(b.room, w.room(fixed))
	}
}

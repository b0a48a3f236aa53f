package provider

import (
	"cmp"
	"errors"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

const (
	// usualBytesPerToken is a little less than prose and code take. It serves until [run.learnDensity] knows better.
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
func (r *run) fixedSize() int {
	size := overhead + len(r.instructions()) + len(truncatedNote)
	if !r.quirks.noTools {
		size += r.tools.size
	}
	return size
}

// wouldBeCut reports whether the prompt alone is more than the server would read.
func (r *run) wouldBeCut() bool {
	chars := utf8.RuneCountInString(r.instructions()) + utf8.RuneCountInString(r.req.Input.Text)
	return r.window.cutsSilently && chars > r.window.tokens*maxCharsPerToken
}

// wasCut reports whether the server read only the part of a request that filled the context.
func (r *run) wasCut(reply llmapi.Completion) bool {
	return r.window.cutsSilently && reply.Usage.Input >= r.window.tokens
}

// failCutOff keeps a prompt that does not fit out of later requests, and returns the turn's error.
func (r *run) failCutOff() error {
	if r.current.unanswered() {
		r.markRefused(r.current[0])
	}
	return runtime.Failf(nil, "The request does not fit the %d tokens of context that Ollama gives this model, and Ollama reads only a part of such a request. "+
		"Send less, or start Ollama with a larger OLLAMA_CONTEXT_LENGTH.", r.window.tokens)
}

// learnDensity sizes requests by the tokens that the last one took. After the first measurement it heeds
// only text that is clearly denser, such as tables of numbers, since each change of the room costs the
// provider's prompt cache. More room is used from the next turn on.
func (r *run) learnDensity(tokens int) {
	w := &r.window
	if w.tokens == 0 || tokens < w.tokens/4 || len(r.req.Input.Images) > 0 { // our sizes do not count images
		return
	}
	fixed := r.fixedSize()
	measured := min(float64(fixed+totalSize(r.turns()))/float64(tokens), maxBytesPerToken)
	if w.bytesPerToken == 0 || measured < w.bytesPerToken*6/7 { // a full request would take over 7/8 of the context
		w.bytesPerToken = measured
		r.room = min(r.room, w.room(fixed))
	}
}

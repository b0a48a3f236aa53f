package provider

import (
	"errors"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

const (
	// bytesPerToken is a little less than prose and code take. Denser text is dealt with by [run.learnDensity].
	bytesPerToken = 3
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
}

// forRequest returns the tokens that a request may take. The rest is left for the answer.
func (w window) forRequest() int { return w.tokens - w.tokens/4 }

// room returns the bytes of conversation that fit beside fixed bytes of instructions and tools.
func (w window) room(fixed int) int {
	if w.tokens == 0 {
		return budget
	}
	return w.bound(w.forRequest()*bytesPerToken - fixed)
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

// learnDensity shrinks the room if the tokens that the last request took show that a full one would
// crowd out the answer, as with tables of numbers. Small differences are ignored, since each change
// of the room costs the provider's prompt cache.
func (r *run) learnDensity(tokens int) {
	w := r.window
	if w.tokens == 0 || tokens < w.tokens/4 || len(r.req.Input.Images) > 0 { // our sizes do not count images
		return
	}
	fixed := r.fixedSize()
	perToken := float64(fixed+totalSize(r.turns())) / float64(tokens)
	if float64(fixed+r.room)/perToken > float64(w.tokens-w.tokens/8) {
		r.room = min(r.room, w.bound(int(float64(w.forRequest())*perToken)-fixed))
		r.knownRoom = r.room
	}
}

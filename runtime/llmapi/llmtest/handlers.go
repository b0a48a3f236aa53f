package llmtest

import (
	"io"
	"net/http"
	"slices"
	"strings"
)

// Respond returns a handler that sends a fixed reply. header holds names and values in turn.
func Respond(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r != nil && r.Body != nil { // closing a connection with unread bytes resets it, which cuts a long reply off
			_, _ = io.Copy(io.Discard, r.Body)
		}
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Frames returns a handler that sends an event stream of the given frames.
func Frames(frames ...string) http.HandlerFunc {
	return Respond(http.StatusOK, strings.Join(frames, "\n\n")+"\n\n", "Content-Type", "text/event-stream")
}

// DeltaFrame is the frame of a chat completion that carries delta, which is JSON.
func DeltaFrame(delta string) string { return `data: {"choices":[{"delta":` + delta + `}]}` }

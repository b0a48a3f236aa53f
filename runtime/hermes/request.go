package hermes

import (
	"fmt"
	"log/slog"

	"buzz-hermes-acp/runtime"
)

const (
	// maxBody is the largest request that Hermes takes, history and images included.
	maxBody = 10_000_000
	// maxImages is the most that a server with durable sessions takes in one request.
	maxImages = 10
)

func tooLarge(size int) error {
	return runtime.Failf(nil, "The message is too large for Hermes: %d bytes with its attachments, and the limit is %d.", size, maxBody)
}

// submission is a request that is ready to be sent.
type submission struct {
	body         []byte
	input        string // with our notes
	tellsDenials bool
}

// addNote ends the input with something that the model should know in this turn. The instructions
// are no place for that, since prompt caches need them to stay the same.
func (in *runInput) addNote(note string) { in.Text += runtime.Note(note) }

// withoutNotes returns an input without what [runInput.addNote] may have added.
func withoutNotes(text string) string {
	words, _ := runtime.SplitNotes(text)
	return words
}

// requestBuilder makes the body of the request that starts a run.
type requestBuilder struct {
	req     runtime.Request
	caps    capabilities
	profile string // the name of Hermes's profile, or ""
	obs     runtime.Observer
	log     *slog.Logger
}

// build returns the request for a session with a past. If the server keeps the history, a repeat under the same
// idempotency key comes out identical.
func (b requestBuilder) build(session runtime.SessionID, past []row, denials []runtime.Denial) (submission, error) {
	past, denialsNote := explainDenials(past, denials, b.req.Key)
	request := runRequest{Session: session, Input: b.input(), Instructions: b.req.Instructions, History: buildHistory(past, b.req.Input.Text)}
	// The server lists its own name, or the profile's, as a model. A newer one would pass either on to its provider.
	if b.req.Model != b.caps.defaultModel && b.req.Model != b.profile {
		request.Model = b.req.Model
	}
	if b.caps.modelOptions {
		request.Options.Effort = b.req.Effort
	}
	if denialsNote != "" {
		request.Input.addNote(denialsNote)
	}
	body := encode(request)
	if len(body) > maxBody && len(request.History) > 0 {
		request.History = dropOldest(request.History, len(body)-maxBody)
		b.log.Warn("left the oldest turns out to fit Hermes's request limit", "session", session, "kept", len(request.History))
		body = encode(request)
	}
	if len(body) > maxBody {
		return submission{}, tooLarge(len(body))
	}
	return submission{body: body, input: request.Input.Text, tellsDenials: denialsNote != ""}, nil
}

// input returns the input without the images that Hermes would refuse, and tells the model and the user of them.
func (b requestBuilder) input() runInput {
	in := runInput(b.req.Input)
	if b.caps.durable && len(in.Images) > maxImages {
		note := fmt.Sprintf("Only the first %d of the %d images are shown to the model, which is Hermes's limit.", maxImages, len(in.Images))
		in.Images = in.Images[:maxImages]
		in.addNote(note)
		b.obs.Emit(runtime.Notice(note))
	}
	if b.req.Checkpoint.Copied {
		in.addNote(cutOffNote)
	}
	return in
}

package runtime

import (
	"context"
	"encoding/json"

	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// A retry is a new turn that is given the last request again. Nothing is taken out of the history, so
// the model sees what the first try did, and providers' caches stay valid.

// RetryInstruction follows a request that is given to the model again.
const RetryInstruction = "The user asked you to try this request again. Give a fresh answer, and check what was already done before you repeat any action."

// NothingToRetry answers a /retry in a conversation without an earlier request.
const NothingToRetry = "There is no request to try again in this conversation."

// maxKeptInput bounds the request that is kept for each session, images included.
const maxKeptInput = 2 << 20

// retry is reached only if a front end has found no request to repeat.
func (commands) retry(context.Context, invocation) (string, error) {
	return "", Failf(ErrBadCommand, NothingToRetry)
}

// keepInput stores a session's request for /retry. One that is too large is stored as empty.
func (s *Session) keepInput(tx *store.Tx, in Input) {
	size := len(in.Text)
	for _, image := range in.Images {
		size += len(image.Data)
	}
	if size > maxKeptInput {
		in = Input{}
	}
	in.Text = s.rt.Mask(in.Text)
	encoded, _ := textutil.JSON(in) // strings and bytes always encode
	conv, _ := store.ConversationsIn(tx).Get(s.opts.ID)
	store.SessionsIn(tx).SetLastInput(conv.Session, encoded)
}

// inputToRetry returns the session's last request with the instruction to try it again, and with any
// words that followed /retry. If there is none, its error wraps [ErrBadCommand].
func (s *Session) inputToRetry(words string) (in Input, err error) {
	var kept []byte
	if err := s.rt.opts.Store.Read(func(tx *store.Tx) {
		conv, _ := store.ConversationsIn(tx).Get(s.opts.ID)
		kept = store.SessionsIn(tx).LastInput(conv.Session)
	}); err != nil {
		return in, err
	}
	if json.Unmarshal(kept, &in) != nil {
		return in, Failf(ErrBadCommand, NothingToRetry)
	} else if in.Text == "" && len(in.Images) == 0 {
		return in, Failf(ErrBadCommand, "The last request was too large to keep. Please send it again.")
	}
	if words == "" {
		return in.WithNote(RetryInstruction), nil
	}
	in.Text += Note(RetryInstruction+" They add:") + "\n\n" + words
	return in, nil
}

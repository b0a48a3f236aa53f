package hermes

import (
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/textutil"
)

// The files named wire_*.go hold Hermes's wire format, one subject each, and this one has what they share.
// The format of the tools that leave work behind stands beside its reader,
// and the error envelope is OpenAI's. Replies are read with [llmapi.Decode], so a field that is missing,
// null or of another type keeps its zero value. Times are seconds on Hermes's clock.

// The error codes that we act on.
const (
	codeKeyConflict = "idempotency_key_conflict"
	// codeQueued and codeKeyInFlight come with a 503, although Hermes has, or may have, accepted the request.
	codeQueued      = "admission_queued"
	codeKeyInFlight = "idempotency_key_in_flight"
	// codeRetired comes with a 409 for a session that was deleted or pruned. Its id can never be used again.
	codeRetired = "not_found"
	// codeSessionConflict comes with a 409 for a session that is bound to another conversation.
	codeSessionConflict = "admission_conflict"
	// codeActiveTurn comes with a 409 for a session that cannot be deleted yet.
	codeActiveTurn    = "session_active_turn"
	codeSessionExists = "session_exists"
	// codeUnknownExecution is the error of a run that waits behind an orphan, or has become one.
	codeUnknownExecution = "unknown_execution"
)

// ignoredReply is a reply of which it matters only that it is a JSON object.
type ignoredReply struct{}

// decodeFirst decodes only the first JSON value in text. Hermes may add notes after a tool's result,
// and a model may write anything after its arguments.
func decodeFirst[T any](text string) T { return decode[T](gjson.Get(text, "..0").Raw) }

func decode[T any](data string) (value T) {
	llmapi.Decode(data, &value)
	return value
}

// encode is for our own request types, which always encode.
func encode(v any) []byte {
	data, _ := textutil.JSON(v)
	return data
}

// parseTime reads a time as Hermes writes those of jobs. Anything else is the zero time.
func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text)
	return t
}

// unixSeconds is a time as sessions have it, or 0.
func unixSeconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMicro()) / 1e6
}

// timeAt is the reverse of [unixSeconds].
func timeAt(seconds float64) time.Time { return time.UnixMicro(int64(1e6 * seconds)) }

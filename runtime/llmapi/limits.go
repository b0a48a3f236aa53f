package llmapi

import (
	"io"
	"net/http"
	"strings"

	"buzz-hermes-acp/runtime/jsonlimit"
)

const (
	completionsPath = "chat/completions"
	// maxCalls and maxMessage bound one streamed message, at many times what a model can write.
	maxCalls   = 1024
	maxMessage = 16 << 20
	// bytesPerObject is less than what the rows and calls of a real transcript take.
	bytesPerObject = 64
)

var (
	// replyLimits allow the transcript of a very long session.
	replyLimits = jsonlimit.Limits{Bytes: 64 << 20, Entries: 50_000, Values: 1_000_000, BytesPerObject: bytesPerObject}
	// eventLimits bound each event of a stream. The last may repeat the whole answer.
	eventLimits = jsonlimit.Limits{Bytes: maxMessage, Entries: 50_000, Values: 200_000, BytesPerObject: bytesPerObject}
)

// limitBody makes a reply fail with a [*jsonlimit.Error] once it is past its limits. The request
// says whether it is a stream, since a server's Content-Type may be wrong.
func limitBody(req *http.Request, body io.ReadCloser) io.ReadCloser {
	limited := replyLimits.Reader(body)
	if req.Header.Get("Accept") == "text/event-stream" || strings.HasSuffix(req.URL.Path, completionsPath) {
		limited = eventLimits.EventReader(body)
	}
	return struct {
		io.Reader
		io.Closer
	}{limited, body}
}

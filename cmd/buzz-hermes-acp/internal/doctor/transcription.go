package doctor

import (
	"context"
	"fmt"

	"buzz-hermes-acp/runtime/buzz/files"
)

// checkTranscription tries the API that transcribes voice notes, if one is set.
func checkTranscription(ctx context.Context, out *results, api *files.Transcriber) {
	const name = "voice"
	if api == nil {
		return
	}
	if err := api.Check(ctx); err != nil {
		out.add(name, failed, "voice notes cannot be transcribed: "+err.Error(),
			fmt.Sprintf("check BUZZ_HERMES_TRANSCRIBE_URL, now %s, BUZZ_HERMES_TRANSCRIBE_MODEL, now %s, and BUZZ_HERMES_TRANSCRIBE_API_KEY", api.URL, api.Model))
		return
	}
	out.add(name, passed, fmt.Sprintf("%s takes a recording for the model %s", api.URL, api.Model), "")
}

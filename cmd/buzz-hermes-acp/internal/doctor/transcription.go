package doctor

import (
	"context"
	"fmt"
)

// checkTranscription tries the API that transcribes voice notes, if one is set.
func (d *doctor) checkTranscription(ctx context.Context) {
	const name = "voice"
	api := d.app.Transcriber()
	if api == nil {
		return
	}
	if err := api.Check(ctx); err != nil {
		d.add(name, failed, "voice notes cannot be transcribed: "+err.Error(),
			fmt.Sprintf("check BUZZ_HERMES_TRANSCRIBE_URL, now %s, BUZZ_HERMES_TRANSCRIBE_MODEL, now %s, and BUZZ_HERMES_TRANSCRIBE_API_KEY", api.URL, api.Model))
		return
	}
	d.add(name, passed, fmt.Sprintf("%s takes a recording for the model %s", api.URL, api.Model), "")
}

package runtime

import (
	"strings"

	"buzz-hermes-acp/runtime/followup"
)

// SilenceMarker is the answer that the model is told to give when it has nothing to say.
const SilenceMarker = followup.SilenceMarker

// IsSilenceMarker reports whether text is one of the markers with which Hermes's model declines to
// answer, in any case and with any spacing.
func IsSilenceMarker(text string) bool {
	switch strings.ToUpper(strings.Join(strings.Fields(text), " ")) {
	case SilenceMarker, "SILENT", "NO_REPLY", "NO REPLY":
		return true
	}
	return false
}

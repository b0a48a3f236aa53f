package runtime

import "strings"

// IsSilenceMarker reports whether text is one of the markers with which Hermes's model declines to
// answer, in any case and with any spacing.
func IsSilenceMarker(text string) bool {
	switch strings.ToUpper(strings.Join(strings.Fields(text), " ")) {
	case "[SILENT]", "SILENT", "NO_REPLY", "NO REPLY":
		return true
	}
	return false
}

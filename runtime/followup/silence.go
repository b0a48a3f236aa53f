package followup

// SilenceMarker is the answer with which the model says that it has nothing to report.
const SilenceMarker = "[SILENT]"

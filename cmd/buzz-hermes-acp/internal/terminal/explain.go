package terminal

import (
	"strings"

	"buzz-hermes-acp/runtime"
)

// Explain returns what a user is told about err, or about each of the errors that it joins. A failure's own
// text would give the cause a second time, after the sentence that names it.
func Explain(err error) string {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return runtime.Explain(err)
	}
	var parts []string
	for _, part := range joined.Unwrap() {
		parts = append(parts, part.Error())
	}
	if strings.Join(parts, "\n") != err.Error() { // it wraps them in words of its own
		return runtime.Explain(err)
	}
	for i, part := range joined.Unwrap() {
		parts[i] = Explain(part)
	}
	return strings.Join(parts, "\n")
}

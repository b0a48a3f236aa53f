// Package terminal is the front end for a person at a terminal, or a pipe.
package terminal

import "buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"

// Safe drops the characters with which text could control a terminal.
func Safe(text string) string { return styled.Safe(text) }

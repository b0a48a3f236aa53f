package main

import (
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime"
)

// chatReport is what `chat --json` prints. Scripts rely on it: every field is always there, and none may change.
type chatReport struct {
	SessionID  string   `json:"session_id"`
	NewSession bool     `json:"new_session"`
	Status     string   `json:"status"`
	Answer     string   `json:"answer"`
	Files      []string `json:"files"`
	Denied     []string `json:"denied"`
	Notes      []string `json:"notes"`
	Usage      struct {
		Input  int `json:"input_tokens"`
		Output int `json:"output_tokens"`
	} `json:"usage"`
	Error    string `json:"error"`
	ExitCode int    `json:"exit_code"`

	reply terminal.Reply
}

// print completes the report with the command's error, in which mask hides secrets.
func (r *chatReport) print(err error, mask func(string) string) error {
	r.SessionID, r.Status, r.Answer = terminal.Safe(r.SessionID), statusOf(r.reply.Stop, err), r.reply.Text
	r.Files, r.Denied, r.Notes = allSafe(r.reply.Files), allSafe(r.reply.Denied), allSafe(r.reply.Notes)
	r.Usage.Input, r.Usage.Output = r.reply.Usage.Input, r.reply.Usage.Output
	if err != nil {
		r.Error, r.ExitCode = terminal.Safe(mask(err.Error())), exitCode(err)
	}
	return printJSON(r)
}

func statusOf(stop runtime.StopReason, err error) string {
	switch {
	case err == nil:
		return "answered"
	case exitCode(err) == exitStopped:
		return "stopped"
	case stop == runtime.TokenLimit:
		return "cut_off"
	case stop == runtime.RoundLimit:
		return "tool_limit"
	case stop == runtime.Refused:
		return "declined"
	}
	return "failed"
}

// allSafe drops control characters, some of which JSON would not escape. It never returns nil.
func allSafe(texts []string) []string {
	safe := make([]string, len(texts))
	for i, text := range texts {
		safe[i] = terminal.Safe(text)
	}
	return safe
}

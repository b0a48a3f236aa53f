package app

import (
	"errors"
	"fmt"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/runtime"
)

// approvalGap returns why a configuration lets commands run unasked although its owner has not written
// that out, and how to fix it. Both are "" if it does not. Nil, which is an unknown configuration, does not.
func approvalGap(config *localhermes.Config) (cause, fix string) {
	const setMode = "Its owner can put `approvals: {mode: manual, timeout: 660}` in Hermes's config.yaml, or write `smart` or `off` there to choose that. " +
		"Nothing needs a restart."
	switch {
	case config == nil, config.Mode() == localhermes.Off:
		return "", ""
	case config.InheritsYolo:
		return "Hermes has HERMES_YOLO_MODE from whatever started it",
			"Its owner can restart it without that variable, or set `approvals.mode` to `off` in Hermes's config.yaml to choose that."
	case config.Mode() != localhermes.Unset:
		return "", ""
	case config.Err != nil:
		return "Hermes cannot read its config.yaml and `approvals.mode` counts as not set", setMode
	}
	return "Hermes's `approvals.mode` is not set", setMode
}

// CheckApprovals fails if a configuration lets commands run unasked, and its owner has not written that out.
// Nil, which is an unknown one, passes.
func CheckApprovals(config *localhermes.Config) error {
	cause, fix := approvalGap(config)
	if cause == "" {
		return nil
	}
	file := errors.New(config.Path)
	if config.Err != nil {
		file = fmt.Errorf("%s: %w", config.Path, config.Err)
	}
	return runtime.Failf(file, "I take no requests while %s, since it would run dangerous commands without asking anyone. %s Then ask again.", cause, fix)
}

// approvalGuard is the [runtime.Safeguard] for a local Hermes.
type approvalGuard struct{ finder *localhermes.Finder }

func (g approvalGuard) Check() error { return CheckApprovals(g.finder.Find().Config()) }

func (g approvalGuard) Warning() runtime.Event {
	config := g.finder.Find().Config()
	cause, fix := approvalGap(config)
	if cause == "" {
		return nil
	}
	text := cause + ", so it may run dangerous commands without asking you. " + fix
	if config.InheritsYolo {
		// No answer will name such a command, as it does one that the judge passed, so this goes where no client folds it away.
		return runtime.Notice(text)
	}
	return runtime.Warning(text)
}

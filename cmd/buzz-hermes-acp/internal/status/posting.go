package status

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
)

// UseServiceOutbox is for a command that posts and exits. If that has the settings of the service, it moves the app
// to the service's state, so that the service posts what the command could not. It cannot before the service has
// run, or while messages wait in the app's own state, which nothing else would post. The function that it returns
// then adds that to the error for a message that is left waiting.
func UseServiceOutbox(a *app.App, unit service.Unit, s settings.Buzz) (explain func(error) error) {
	unchanged := func(err error) error { return err }
	if s.Key == nil || !unit.Uses(a.Source.Installation) || a.Core.StateDir == unit.StateDir() {
		return unchanged
	}
	name := message.StateName(s.Key.Public(), s.RelayURL)
	if root := unit.JoinAgentState(a.Source, name); root != "" && !hasWaitingMessage(filepath.Join(a.Core.StateDir, name)) {
		a.Core.StateDir = root
		return unchanged
	}
	return func(err error) error {
		if !errors.Is(err, channel.ErrQueued) {
			return err
		}
		return fmt.Errorf("%w; the service does not have it, so only the next send to that channel posts it. To see it, run status with %s=%s",
			err, settings.StateDir, settings.ShellWord(a.Core.StateDir))
	}
}

func hasWaitingMessage(dir string) bool {
	agents, err := Read(dir)
	return err == nil && slices.ContainsFunc(agents[0].Undelivered, func(u outbox.Undelivered) bool { return !u.Refused })
}

package status

import (
	"path/filepath"
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
)

// UseServiceOutbox is for a command that posts and exits. If that has the settings of the service, it moves the app
// to the service's state, so that the service posts what the command could not. It reports false if it should have
// and could not: the service has never run, or messages wait in the app's own state, which nothing else would post.
func UseServiceOutbox(a *app.App, unit service.Unit, s settings.Buzz) bool {
	if s.Key == nil || !unit.Uses(a.Source.Installation) || a.Core.StateDir == unit.StateDir() {
		return true
	}
	name := message.StateName(s.Key.Public(), s.RelayURL)
	root := unit.JoinAgentState(a.Source, name)
	if root == "" || hasWaitingMessage(filepath.Join(a.Core.StateDir, name)) {
		return false
	}
	a.Core.StateDir = root
	return true
}

func hasWaitingMessage(dir string) bool {
	agents, err := Read(dir)
	return err == nil && slices.ContainsFunc(agents[0].Undelivered, func(u outbox.Undelivered) bool { return !u.Refused })
}

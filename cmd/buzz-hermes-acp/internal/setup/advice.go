package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/nostr"
)

// This file has the advice that both init and doctor give.

// checkTimeout bounds each call that only checks something.
const checkTimeout = 8 * time.Second

// ApprovalsProblem tells the owner why a configuration fails [app.CheckApprovals], and how to fix it. Both are "" if it passes.
func ApprovalsProblem(config *localhermes.Config) (problem, fix string) {
	switch {
	case app.CheckApprovals(config) == nil:
		return "", ""
	case config.InheritsYolo:
		return "Hermes has HERMES_YOLO_MODE from whatever started it, and asks about no command",
			"restart it without that variable, or set approvals.mode to off in " + config.Path + " to choose that"
	case config.Err != nil:
		return "Hermes cannot read its config.yaml, so approvals.mode is not set: " + config.Err.Error(), "correct " + config.Path
	}
	return "approvals.mode is not set, so Hermes would run dangerous commands without asking anyone",
		"put `approvals: {mode: manual, timeout: 660}` in " + config.Path + ", or write smart or off there to choose that"
}

// GuestsProblem tells the owner why guests would get no turn now, and how to fix it. Both are "" if they would.
func GuestsProblem(ctx context.Context, guests *app.GuestHermes) (problem, fix string) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	err := guests.Verify(ctx)
	if unsafe, ok := errors.AsType[*hermes.UnsafeError](err); ok {
		return "guests are refused, because " + unsafe.Problem, unsafe.Fix
	} else if err != nil {
		return runtime.Explain(err), "start that Hermes, or correct " + string(settings.GuestURL)
	}
	return "", ""
}

// AdmissionSteps says how an agent gets onto a closed relay.
func AdmissionSteps(s settings.Source, agent nostr.PubKey) string {
	return fmt.Sprintf("claim an invite with `%s`, or have an admin of the relay add %s as a member", s.Command("init", "--invite", "LINK"), agent.Npub())
}

// ChannelSteps says how an agent gets into a channel.
func ChannelSteps(agent *app.Agent) string {
	self, s := agent.Self(), agent.Settings
	if s.Group != "" {
		return fmt.Sprintf("have an admin of the group %s add %s (hex: %s)", s.Group, self.Npub(), self)
	}
	steps := fmt.Sprintf("in Buzz, open a channel's members and add %s with the role bot (hex: %s)", self.Npub(), self)
	if len(s.Channels) > 0 {
		steps += fmt.Sprintf("; only those in BUZZ_HERMES_CHANNELS count, which are %q", s.Channels)
	}
	return steps
}

// MountFix says how to give a directory to the container in which Hermes's commands run. It is "" if there
// is no such container, or if that is seen to have the directory. The config may be nil.
func MountFix(config *localhermes.Config, local localhermes.Hermes, dir string) string {
	volume := dir + ":" + dir
	isMounted := func(entry string) bool { return strings.HasPrefix(entry+":", volume+":") } // options may follow
	switch {
	case local.IsBehindPort(), local.InContainer() && !local.Sees(dir):
		return "start the container with `--volume " + settings.ShellWord(volume) + "`"
	case config != nil && config.Backend() == localhermes.DockerBackend && !slices.ContainsFunc(config.List("terminal.docker_volumes"), isMounted):
		return fmt.Sprintf("add %q to terminal.docker_volumes in %s, and restart Hermes", volume, config.Path)
	}
	return ""
}

package daemon

import (
	"context"
	"errors"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/wait"
)

// checkTeam returns [settings.Problems] if the relay's first word on the team's channel is that it cannot be
// one. A channel that is spoilt later, or that the agent has yet to be added to, only has no members.
func (d *daemon) checkTeam(ctx context.Context) error {
	if d.Buzz.Rights.Team == "" || !d.takesRequests() {
		return nil
	}
	for nextPause := (retry.Policy{First: downInterval, Longest: upInterval}).Pauses(); ; {
		members, err := d.agent.Admission.Rights.TeamMembers(ctx)
		problem, judged := errors.AsType[*rights.TeamError](err)
		switch {
		case err == nil:
			d.app.Log.Info("the team is known", "team", d.Buzz.Rights.Team, "members", members)
			return nil
		case judged && !problem.Unseen:
			return settings.Problems{problem.Error()}
		case judged, !wait.For(ctx, nextPause()):
			return nil
		}
	}
}

package buzz

import (
	"context"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/hires"
)

// Hires names an ARC-402 daemon, and the channel in which its hires are shown.
type Hires struct {
	Daemon  *arc402.Client
	Channel string // a name or an id
}

func (a *Agent) newHireWatcher(p parts, h Hires) *hires.Watcher {
	return hires.New(hires.Options{
		Daemon: h.Daemon, FindChannel: func(ctx context.Context) (directory.Channel, error) { return a.Channels.Find(ctx, h.Channel) },
		Store: p.db, FollowUps: p.rt.FollowUps, Directory: p.dir, Signer: a.Channels.Signer, Outbox: a.Channels.Outbox,
		Approvals: a.Admission.approvals.Standing(), Scope: p.scope, Record: p.rt.RecordApproval, Log: p.log,
	})
}

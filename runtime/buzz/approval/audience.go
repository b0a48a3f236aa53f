package approval

import (
	"context"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/nostr"
)

// openTimeout is how long the relay has to open a direct message, while the command's own time runs.
const openTimeout = 3 * time.Second

// audience is where each approver is asked.
type audience struct {
	present     []nostr.PubKey // they can see the request itself
	absent      []absentApprover
	unreachable []nostr.PubKey // they cannot see it, and no direct message could be opened
	// failures are the relay's, without which the audience might be another.
	failures []error
}

type absentApprover struct {
	key nostr.PubKey
	dm  nostr.ChannelID
}

// findAudience opens a direct message with each approver who cannot see a channel. If the relay does
// not say who can, all are taken to.
func (a *Asker) findAudience(ctx context.Context, id nostr.ChannelID, approvers []nostr.PubKey) (who audience) {
	dir := a.opts.Directory
	if _, err := dir.Query(ctx, append(dir.MissingPeople(approvers...), dir.FreshChannel(id))...); err != nil {
		a.opts.Log.Debug("cannot learn who is in the channel now", "err", err)
		who.failures = append(who.failures, err)
	}
	channel := dir.Channel(id)
	for _, key := range approvers {
		if !channel.Private && !channel.DM || len(channel.Members) == 0 || slices.Contains(channel.Members, key) {
			who.present = append(who.present, key)
			continue
		}
		dm, err := dir.OpenDM(ctx, a.opts.Signer, key, openTimeout)
		if err != nil {
			a.opts.Log.Warn("cannot open a direct message with an approver", "approver", key, "err", err)
			who.unreachable, who.failures = append(who.unreachable, key), append(who.failures, err)
			continue
		}
		who.absent = append(who.absent, absentApprover{key, dm})
	}
	return who
}

// describeAbsent returns the paragraphs that a request adds about the approvers who cannot see it.
func (who audience) describeAbsent(dir *directory.Directory) (text string) {
	var absent []nostr.PubKey
	for _, approver := range who.absent {
		absent = append(absent, approver.key)
	}
	if len(absent) > 0 {
		text += "\n\nI have asked " + names(dir, absent) + " in a direct message."
	}
	if len(who.unreachable) > 0 {
		text += "\n\n" + names(dir, who.unreachable) + " cannot see this, and I could not open a direct message."
	}
	return text
}

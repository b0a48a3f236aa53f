package buzz

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/activity"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

const stoppedByOwner = "My owner stopped this before I had finished."

// ownerControl is the [activity.Agent]. It works on the state, so a turn may be in any process's hands.
type ownerControl struct {
	members *intake
	owner   nostr.PubKey
}

// openTurn is a turn that holds requests.
type openTurn struct {
	store.Turn
	requests []message.Request
}

func (t openTurn) place() message.Place { return t.requests[len(t.requests)-1].Place }

func (t openTurn) isStopping() bool { return t.Stop != store.NoStop }

// turnsIn returns the members' and the guests' turns in a channel.
func turnsIn(tx *store.Tx, channel nostr.ChannelID) (turns []openTurn) {
	for _, row := range store.TurnsIn(tx).All() {
		t := openTurn{row, message.Requests(store.ClaimsIn(tx).Held(row.Conversation))}
		if len(t.requests) > 0 && t.place().Channel == channel {
			turns = append(turns, t)
		}
	}
	return turns
}

// serves reports whether a turn answers a thread's root, or a message in that thread.
func (t openTurn) serves(root nostr.ID) bool {
	return slices.ContainsFunc(t.requests, func(r message.Request) bool { return r.MessageID() == root || r.Place.Thread.Root == root })
}

func (c ownerControl) Cancel(ctx context.Context, channel nostr.ChannelID, root nostr.ID) (activity.Status, error) {
	var turns []openTurn
	if err := c.members.db.Read(func(tx *store.Tx) { turns = turnsIn(tx, channel) }); err != nil {
		return "", err
	}
	turns = slices.DeleteFunc(turns, func(t openTurn) bool { return t.isStopping() || root != "" && !t.serves(root) })
	if root == "" && len(turns) > 1 {
		return activity.AmbiguousTarget, nil
	}
	status := activity.NoActiveTurn
	for _, t := range turns { // a thread may have a members' turn and a guests'
		stopped, err := c.stop(ctx, t)
		if err != nil {
			return "", err
		} else if stopped {
			status = activity.Sent
		}
	}
	return status, nil
}

// stop ends a turn's requests and the corrections that wait for it. Other requests stay in the queue. No message
// in the thread shows why the answer does not come, so a notice tells those who asked, unless that was the owner.
func (c ownerControl) stop(ctx context.Context, t openTurn) (bool, error) {
	in := c.members
	if in.guests != nil && !in.owns(t.Conversation) {
		in = in.guests
	}
	chosen := func(r message.Request) bool {
		return r.Joined || slices.ContainsFunc(t.requests, func(held message.Request) bool { return held.MessageID() == r.MessageID() })
	}
	return in.rt.Stop(ctx, store.StopCommand, func(tx *store.Tx) ([]runtime.ConversationID, bool) {
		ended := slices.DeleteFunc(message.Requests(store.ClaimsIn(tx).Open(t.Conversation)), func(r message.Request) bool { return !chosen(r) })
		othersAsked := slices.ContainsFunc(ended, func(r message.Request) bool { return r.FollowUp == "" && r.Event.PubKey != c.owner })
		running, withdrew := in.withdraw(tx, []runtime.ConversationID{t.Conversation}, store.StopCommand, chosen)
		if othersAsked {
			in.sink.postNotice(tx, t.Conversation, message.Draft{
				Place: t.place(), Text: stoppedByOwner, Answers: ended, Tags: nostr.Tags{message.NoticeTag("command")},
			})
		}
		return running, withdrew
	})
}

// SwitchModel leaves guests' conversations alone, since those have no choice of model. A running turn is paused, as for
// a correction, and the next goes on with the new model.
func (c ownerControl) SwitchModel(ctx context.Context, channel nostr.ChannelID, model string) (activity.Status, error) {
	in := c.members
	var running []openTurn
	var targets []runtime.ConversationID
	if err := in.db.Read(func(tx *store.Tx) {
		running = slices.DeleteFunc(turnsIn(tx, channel), func(t openTurn) bool { return !in.owns(t.Conversation) })
		if len(running) == 0 {
			targets = slices.DeleteFunc(store.ClaimsIn(tx).Conversations(channel), in.scope.IsGuests)
		}
	}); err != nil {
		return "", err
	}
	for _, t := range running {
		targets = append(targets, t.Conversation)
	}
	switch {
	case len(targets) == 0:
		return activity.NoActiveTurn, nil
	case len(targets) > 1:
		return activity.AmbiguousTarget, nil
	case slices.ContainsFunc(running, openTurn.isStopping):
		return activity.TurnEnding, nil
	}
	id := targets[0]
	_, err := in.rt.Execute(ctx, runtime.Command{Name: runtime.CommandModel, Arg: model}, runtime.CommandScope{Conversation: id})
	if runtime.IsBadCommand(err) {
		return activity.UnsupportedModel, nil
	} else if err != nil || len(running) == 0 {
		return activity.Switched, err
	}
	status := activity.TurnEnding // it ends with the old model
	err = in.db.Write(func(tx *store.Tx) {
		if canPause(tx, id, running[0].place()) {
			in.rt.Pause(tx, id, store.PauseForModel)
			status = activity.Sent
		}
	})
	return status, err
}

package buzz

import (
	"context"
	"errors"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// ownerDMTimeout is how long the relay has to open the direct message with the owner.
const ownerDMTimeout = 10 * time.Second

// TellOwnerOnce queues a notice in the owner's direct message, unless any process has queued one with
// the same purpose and subject.
func (a *Agent) TellOwnerOnce(ctx context.Context, purpose, subject, text string) error {
	in, id := a.intake, nostr.ID(purpose+"/"+subject)
	out, posts := in.sink.(*relaySink)
	if !posts || out.signer.Owner == "" {
		return errors.New("the agent posts nothing, or has no owner")
	}
	var told bool
	if err := in.db.Read(func(tx *store.Tx) { told = store.CounterIn(tx, store.OwnerNotices).Has(id) }); err != nil || told {
		return err
	}
	owner := out.signer.Owner
	dm, err := in.dir.OpenDM(ctx, out.signer, owner, ownerDMTimeout)
	if err != nil {
		return err
	}
	place := message.Place{Channel: dm, DM: true}
	return in.db.Write(func(tx *store.Tx) {
		if notices := store.CounterIn(tx, store.OwnerNotices); !notices.Has(id) {
			notices.Add(id, owner)
			out.postNotice(tx, in.scope.Conversation(place), message.Notice(purpose, place, text, owner))
		}
	})
}

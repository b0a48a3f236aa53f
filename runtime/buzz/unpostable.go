package buzz

import (
	"context"
	"errors"
	"fmt"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/store"
)

// tellTimeout is how long the relay has to open a direct message with somebody who gets no answer.
const tellTimeout = 3 * time.Second

var errMayNotPost = errors.New("the agent may not post there")

// postingCheck keeps a turn from running when the relay would refuse its answer.
type postingCheck struct {
	*parts
	signer *message.Signer // nil if nothing is posted
}

// check goes by the channel as the turn's context has just shown it, and so costs no call if the agent may post.
func (pc postingCheck) check(ctx context.Context, t *activeTurn) error {
	place := t.Place()
	channel := pc.dir.Channel(place.Channel)
	reason := channel.PostingRefusal(pc.dir.Self(), place.Thread)
	if reason == "" || !t.context.Complete {
		return nil
	}
	pc.log.Warn("did not run a request, since its answer could not be posted", "reason", reason, "channel", place.Channel, "message", t.Last().ID)
	text := fmt.Sprintf("I have not run your request in %s, because I may not post there. Ask here instead, or have its admin change that.", markdown.Code(channel.Name))
	for _, r := range t.Requests {
		if err := pc.tell(ctx, r, text); err != nil {
			pc.log.Warn("cannot tell somebody why they get no answer", "author", r.Event.PubKey, "err", err)
		}
	}
	return errMayNotPost
}

// tell sends the author of a request a direct message, once a day at most. Only a person with a member's
// rights gets one, so that neither strangers nor programs can make the agent write to them.
func (pc postingCheck) tell(ctx context.Context, r message.Request, text string) error {
	author := r.Event.PubKey
	if pc.signer == nil || r.Place.Guest || pc.dir.ByAgent(&r.Event) {
		return nil
	}
	_, err := pc.tellOnce(rareNotice{counter: store.PostingNotices, period: store.CounterLife}, r, func() (message.Draft, error) {
		dm, err := pc.dir.OpenDM(ctx, pc.signer, author, tellTimeout)
		return message.Notice("posting", message.Place{Channel: dm, DM: true}, text, author), err
	})
	return err
}

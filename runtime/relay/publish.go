package relay

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"buzz-hermes-acp/runtime/nostr"
)

// ErrNoSocket means that an ephemeral event was not sent, because only a socket can carry it.
var ErrNoSocket = errors.New("no socket to the relay is open")

// WasHeldBack reports whether an event certainly did not arrive, for lack of a socket or of quota.
// A rate limit that came as a notice proves nothing, since it does not name the event.
func WasHeldBack(err error) bool {
	r, refused := errors.AsType[*Refusal](err)
	return errors.Is(err, ErrNoSocket) || errors.Is(err, ErrNoBudget) || refused && r.Cause == RateLimited && !r.guessed
}

// Publish makes one attempt to have a signed event stored, ahead of all other traffic. An event that
// the relay already has is a success.
func (c *Client) Publish(ctx context.Context, e nostr.Event) error {
	if isEphemeral(e.Kind) {
		return c.sockets.with(ctx, func(s *Socket) error { return s.publish(ctx, e, forAnswers) })
	}
	return c.publish(ctx, e, forAnswers)
}

// PublishBestEffort publishes an event that nobody will miss, such as typing or a progress edit. It returns
// [ErrNoBudget] at once unless the quota has room to spare, and [ErrNoSocket] for an ephemeral kind
// without a live socket.
func (c *Client) PublishBestEffort(ctx context.Context, e nostr.Event) error {
	if !isEphemeral(e.Kind) {
		return c.publish(ctx, e, bestEffort)
	}
	s := c.sockets.live()
	switch {
	case s == nil:
		return ErrNoSocket
	case e.Kind == nostr.KindPresence:
		return s.publish(ctx, e, forPresence)
	default:
		return s.publish(ctx, e, bestEffort)
	}
}

func (c *Client) publish(ctx context.Context, e nostr.Event, p priority) error {
	_, err := c.publishForAck(ctx, e, p)
	return err
}

// publishForAck also returns the words of the relay's acknowledgement, if that came over HTTP.
func (c *Client) publishForAck(ctx context.Context, e nostr.Event, p priority) (words string, err error) {
	if err := c.owner.take(ctx, &e, p); err != nil {
		return "", err
	}
	err = c.router.call(ctx, bridgeCall{
		path: "/events", payload: e, limit: maxDocument, priority: p,
		pause: func(err error) bool { return c.owner.pauseFor(e.Channel(), err) },
		read: func(resp response) error {
			var ack struct {
				ID       nostr.ID `json:"event_id"`
				Accepted bool     `json:"accepted"`
				Message  string   `json:"message"`
			}
			switch err := resp.decode(&ack); {
			case err != nil:
				return err
			case ack.ID == "":
				return fmt.Errorf("%w: it names no event", errUnexpected)
			case ack.ID != e.ID:
				return errors.New("the relay acknowledged a different event")
			default:
				words = ack.Message
				return ackError(ack.Accepted, ack.Message)
			}
		},
		onSocket: func(s *Socket) error { return s.publish(ctx, e, p) },
	})
	if errors.Is(err, ErrNoBudget) || RefusedFor(err, RateLimited) {
		c.owner.giveBack(e.Channel())
	}
	if err == nil && e.PubKey == c.opts.Key.Public() {
		c.verifier.trust(&e)
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		ofEvent := *refusal
		ofEvent.ofEvent = true
		return "", &ofEvent
	}
	return words, err
}

// ackError reads an acknowledgement. A repeated reaction is a duplicate that is not "accepted".
func ackError(accepted bool, message string) error {
	if accepted || strings.HasPrefix(message, "duplicate:") {
		return nil
	}
	return newRefusal(0, message)
}

func isEphemeral(k nostr.Kind) bool { return k >= 20000 && k < 30000 }

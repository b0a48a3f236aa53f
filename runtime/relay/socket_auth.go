package relay

import (
	"context"
	"errors"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

const (
	// openingChallengeWait is all that a relay without a challenge costs. Buzz sends its own right
	// behind the handshake.
	openingChallengeWait = 300 * time.Millisecond
	// lateChallengeWait is how long a relay may take to challenge us after saying "auth-required".
	lateChallengeWait = 3 * time.Second
)

var errNoChallenge = errors.New("the relay sent no challenge")

// answerChallenges does NIP-42 whenever the relay asks. A refusal ends the link, since Buzz allows
// one attempt.
func (l *link) answerChallenges() {
	var answered string
	for {
		var challenge string
		select {
		case <-l.open.Done():
			return
		case challenge = <-l.challenges:
		}
		if challenge == "" || challenge == answered {
			continue
		}
		first := answered == ""
		if first {
			close(l.challenged)
		}
		opts := l.socket.client.opts
		tags := nostr.Tags{{"relay", opts.URL}, {"challenge", challenge}}
		if opts.Auth != nil {
			tags = append(tags, opts.Auth.Tag())
		}
		if err := l.exchange(l.open, "AUTH", opts.Key.Sign(nostr.Event{Kind: nostr.KindSocketAuth, Tags: tags})); err != nil {
			l.fail(err)
			return
		}
		if first {
			close(l.authenticated)
		}
		answered = challenge
	}
}

// awaitAuth waits for a challenge for as long as timeout lasts, and then for our answer's acceptance.
func (l *link) awaitAuth(ctx context.Context, timeout time.Duration) error {
	giveUp, challenged := time.After(timeout), l.challenged
	for {
		select {
		case <-l.authenticated:
			return nil
		case <-challenged:
			giveUp, challenged = nil, nil
		case <-giveUp:
			return errNoChallenge
		case <-l.open.Done():
			return l.err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// retryAuthenticated repeats a request that was refused for coming before authentication. If the
// relay never challenges us, the refusal stands.
func (s *Socket) retryAuthenticated(ctx context.Context, refusal error, retry func() error) error {
	switch err := s.current().awaitAuth(ctx, lateChallengeWait); {
	case err == nil:
		return retry()
	case errors.Is(err, errNoChallenge):
		return refusal
	default:
		return err
	}
}

package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

// noticeGrace is how long an event may still get its OK after a rate-limit notice, which does not
// say which event it is about. It may still blame the wrong one: see [WasHeldBack].
const noticeGrace = 500 * time.Millisecond

// pending is an event that awaits its OK.
type pending struct {
	id     nostr.ID
	ends   *link // the link that its refusal ends, or nil
	result chan error
	notice chan *Refusal
}

// Publish sends a signed event and waits for the relay's result. A duplicate is a success.
func (s *Socket) Publish(ctx context.Context, e nostr.Event) error {
	return s.publish(ctx, e, forAnswers)
}

func (s *Socket) publish(ctx context.Context, e nostr.Event, p priority) error {
	frames, events := s.client.budget.frames, s.client.eventQuota(e.Kind)
	attempt := func() error {
		// Frames refill fastest, so that is the token to lose when the other quota says no.
		for _, q := range []*quota{frames, events} {
			if err := q.take(ctx, p); err != nil {
				return err
			}
		}
		err := s.current().exchange(ctx, "EVENT", e)
		events.pauseFor(err)
		return err
	}
	err := attempt()
	if RefusedFor(err, Unauthenticated) {
		return s.retryAuthenticated(ctx, err, attempt)
	}
	return err
}

// exchange sends an event in a frame of the given type and waits for its OK.
func (l *link) exchange(ctx context.Context, verb string, e nostr.Event) error {
	s, p := l.socket, &pending{id: e.ID, result: make(chan error, 1), notice: make(chan *Refusal, 1)}
	if verb == "AUTH" {
		p.ends = l
	}
	s.mu.Lock()
	s.waiting[p] = struct{}{}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, p)
	}()
	if err := errors.Join(ctx.Err(), l.err()); err != nil {
		return err
	}
	if err := l.send(verb, e); err != nil {
		return err
	}

	timeout, notices := time.After(callTimeout), p.notice
	unanswered := fmt.Errorf("the relay sent no OK: %w", context.DeadlineExceeded)
	for {
		select {
		case err := <-p.result:
			return err
		case refusal := <-notices:
			timeout, notices, unanswered = time.After(noticeGrace), nil, refusal
		case <-timeout:
			return unanswered
		case <-ctx.Done():
			return p.resultOr(ctx.Err())
		case <-l.open.Done():
			return p.resultOr(l.err())
		}
	}
}

// resultOr prefers a result that came just before the end: a relay refuses and hangs up at once.
func (p *pending) resultOr(err error) error {
	select {
	case result := <-p.result:
		return result
	default:
		return err
	}
}

func (s *Socket) acknowledge(id string, result error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for p := range s.waiting {
		if p.id == nostr.ID(id) {
			if p.ends != nil && result != nil {
				p.ends.fail(result) // here, so that the hang-up behind it does not become the cause
			}
			p.result <- result
			delete(s.waiting, p)
		}
	}
}

func (s *Socket) notice(words string) {
	refusal := newRefusal(0, words)
	s.client.opts.Log.Debug("notice from the relay", "text", refusal.Reason)
	if refusal.Cause != RateLimited {
		return
	}
	refusal.guessed = true
	s.mu.Lock()
	defer s.mu.Unlock()
	for p := range s.waiting {
		select {
		case p.notice <- refusal:
		default: // it has had one
		}
	}
}

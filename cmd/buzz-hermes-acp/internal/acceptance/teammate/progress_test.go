package teammate

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/skills"
)

// handleHere answers in this process, since the binary's threshold for progress is fixed.
// The function that it returns leaves the turn as a killed copy would.
func (s *stage) handleHere(e nostr.Event, progressAfter time.Duration) (done *sync.WaitGroup, abandon func()) {
	db, client, log := store.New(s.Dir), s.Relay.Client(s.Agent), slog.New(slog.NewTextHandler(s.Log, nil))
	backend := hermes.New(hermes.Options{URL: s.Hermes.URL(), Key: s.Hermes.Key()})
	team := buzz.New(buzz.Options{
		Runtime: runtime.New(runtime.Options{Backend: backend, Store: db, Skills: skills.Open(""), Keepalive: time.Minute, Log: log}),
		Key:     s.Agent, Relay: client, ProgressAfter: progressAfter, Log: log,
	})
	ctx, cancel := context.WithCancelCause(s.ctx())
	done = &sync.WaitGroup{}
	done.Go(func() {
		if _, err := team.Handle(ctx, buzz.Batch{Events: []nostr.Event{e}}, nil); err != nil {
			s.T.Error(err)
		}
	})
	abandon = func() { cancel(runtime.ErrDetached); done.Wait() }
	s.T.Cleanup(func() { abandon(); client.Close(); db.Close() })
	return done, abandon
}

func TestLongTurnKeepsOneProgressMessageWhichGoesAway(t *testing.T) {
	t.Parallel()
	for name, takeover := range map[string]bool{"in one copy": false, "after a takeover": true} {
		t.Run(name, func(t *testing.T) {
			finish := make(chan struct{})
			s := scripted(t, func(p hermestest.Prompt) hermestest.Reply {
				if p.Round == 0 {
					return hermestest.Shell("echo private-argument")
				}
				return hermestest.Reply{Text: []string{"finished"}, Wait: finish}
			})
			e := s.Ask("", "take your time")
			done, abandon := s.handleHere(e, 600*time.Millisecond)
			progress := s.notice("progress", 1)
			s.Eventually("the tool", func() bool { return len(s.prompts()) == 2 })
			s.matches(s.edited(progress, 3), "^⏳ Working for \\w+s: `terminal`$")
			s.equal("tags", [][]nostr.Tag{progress.Tags.Named("p"), progress.Tags.Named("trigger")}, [][]nostr.Tag{nil, nil})
			if takeover {
				abandon()
				done, _ = s.handleHere(e, time.Hour)
			}
			close(finish)
			done.Wait()
			s.equal("said", s.said(), []string{"finished"})
			s.equal("ever said", len(s.Relay.History(s.Said())), 2)
		})
	}
}

func TestProgressThatLandsAfterItsTurnStillGoesAway(t *testing.T) {
	s := newStage(t, classic)
	inFlight := make(chan nostr.Event, 1)
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Event == nil || !c.Event.Tags.Has("notice", "progress") {
			return relaytest.Fault{}
		}
		inFlight <- *c.Event
		s.release()
		return relaytest.Fault{Delay: time.Hour, Drop: true}
	})
	e := s.Ask("", "hold")
	done, _ := s.handleHere(e, time.Millisecond)
	done.Wait()
	s.Relay.Seed(<-inFlight)
	s.Eventually("the progress message's removal", func() bool {
		done, _ := s.handleHere(e, time.Hour)
		done.Wait()
		return len(s.notices("progress")) == 0
	})
	s.equal("said", s.said(), []string{"re: hold"})
}

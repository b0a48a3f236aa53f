package teammate

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	acp "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestCancelDoesNotWaitForASlowStopAndPostsNoLateText(t *testing.T) {
	onEach(t, func(s *stage, _ hermestest.Generation) {
		s.Hermes.SetStopDelay(time.Hour)
		c, e := s.Copy(), s.Ask("", "hold")
		s.cancel(c, s.begin(c, e))
		s.Eventually("the stop", func() bool { return s.wantRuns(1)[0].Stopped })
		s.release()
		s.exchange(c, e.ID, "say next")
		s.equal("said", s.said(), []string{"next"})
	})
}

func TestCancelBeforeTheRunLeavesNothingToSweep(t *testing.T) {
	t.Parallel()
	// A command after a name of several words is recognised only once the relay has given the name.
	for name, second := range map[string]string{"while reading the thread": "two", "while claiming": "@Some Body /status"} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, classic)
			s.spoil("/query", relaytest.Fault{Delay: time.Hour})
			c := s.Copy()
			p := c.Offer(s.Ask("", "one"), s.Ask("", second))
			s.Eventually("the query", func() bool { return s.Relay.Calls() > 0 })
			s.cancel(c, p)
			s.equal("unfinished", len(s.status().Work), 0)
			s.wantRuns(0)
		})
	}
}

func TestSupersededWorkIsContextAndNeverRunsAgain(t *testing.T) {
	inBothLayouts(t, func(s *stage, layout bool) {
		c, old := s.Copy(), s.Ask("", "hold and restart it")
		s.cancel(c, s.begin(c, old))
		e := s.Ask("", "wait, don't")
		s.prompt(c, harnesstest.Batch{Tagged: layout, Superseded: []nostr.Event{old}, Events: []nostr.Event{e}})
		s.matches(s.heard(), `Withdrawn request.*\n> hold and restart it`)
		s.offer(c, old)
		s.wantRuns(2)
		s.equal("said", s.said(), []string{"re: wait, don't"})
	})
}

func TestContinuedWorkResumesInItsOwnThreadWithTheNewMessageInView(t *testing.T) {
	inBothLayouts(t, func(s *stage, layout bool) {
		c, old := s.Copy(), s.Ask("", "hold")
		s.cancel(c, s.begin(c, old))
		s.release()
		e := s.Ask("", "something else")
		merged := harnesstest.Batch{Tagged: layout, Continued: []nostr.Event{old}, Events: []nostr.Event{e}}
		s.prompt(c, merged)
		s.prompt(c, merged)
		runs := s.wantRuns(3)
		s.equal("session", runs[1].Session, runs[0].Session)
		s.matches(runs[1].Input, `Interrupted request.*\n> hold\n\nNewer message.*\n> something else`)
		s.equal("first place", s.answer(old).Tags.Named("e"), under(old, old).Tags())
		s.equal("second place", s.answer(e).Tags.Named("e"), under(e, e).Tags())
	})
}

func TestWorkIsContinuedEvenIfItsCopyDiedWhileCancelling(t *testing.T) {
	s := newStage(t, modern)
	c, old := s.Copy(), s.Ask("", "hold")
	s.begin(c, old)
	steered := s.Ask(old.ID, "also the disk")
	s.Must(s.steer(c, steered))
	s.Hermes.SetFault(func(r *http.Request) hermestest.Fault {
		if strings.HasSuffix(r.URL.Path, "/stop") {
			c.Kill()
		}
		return hermestest.Fault{}
	})
	s.Must(c.Cancel(c.Session))
	s.Eventually("the stop", func() bool { return s.Hermes.Runs()[0].Stopped })
	e := s.Ask(old.ID, "and the logs")
	s.prompt(s.Copy(), harnesstest.Batch{Continued: []nostr.Event{old}, Events: []nostr.Event{e}})
	s.equal("answers", []nostr.ID{s.answer(old).ID, s.answer(steered).ID}, []nostr.ID{s.answer(e).ID, s.answer(e).ID})
	s.wantRuns(2)
}

func TestStopInAMergedPromptEndsTheContinuedWork(t *testing.T) {
	s := newStage(t, classic)
	c, old := s.Copy(), s.Ask("", "hold")
	s.cancel(c, s.begin(c, old))
	s.prompt(c, harnesstest.Batch{Continued: []nostr.Event{old}, Events: []nostr.Event{s.Ask(old.ID, "@Hermes /stop")}})
	s.equal("said", s.said(), []string{"Stopped."})
	s.wantRuns(1)
}

func (s *stage) wantQueued(err error) {
	s.T.Helper()
	if refusal, ok := errors.AsType[*acp.RequestError](err); !ok || refusal.Code != -32000 {
		s.T.Fatalf("got %v, want the refusal that makes the harness queue the message", err)
	}
}

func TestSecondMessageReachesHermesOnceAndStopsNoTool(t *testing.T) {
	onEach(t, func(s *stage, g hermestest.Generation) {
		c, e := s.Copy(), s.Ask("", "work")
		p := s.begin(c, e)
		also := s.Ask(e.ID, "also check disk")
		err := s.steer(c, also)
		s.release()
		s.ends(p, "end_turn")
		if g == classic {
			s.wantQueued(err)
			s.offer(c, also)
		} else {
			s.Must(err)
			s.equal("shared answer", s.answer(also).ID, s.answer(e).ID)
		}
		s.answer(also)
		s.exchange(c, e.ID, "thanks")
		var heard string
		for _, run := range s.Hermes.Runs() {
			heard += run.Input + strings.Join(run.Steers, "")
			s.equal("stopped", run.Stopped, false)
		}
		s.equal("times heard", strings.Count(heard, "also check disk"), 1)
	})
}

func TestSteerThatIsHandedBackGetsATurnOfItsOwn(t *testing.T) {
	s := newStage(t, modern)
	c, e := s.Copy(), s.Ask("", "hold")
	p := s.begin(c, e)
	late := s.Ask(e.ID, "too late")
	s.Must(c.Steer(s.ctx(), c.Session, harnesstest.Steer(false, late)...))
	s.release()
	s.ends(p, "end_turn")
	s.equal("answers", []string{s.answer(e).Content, s.answer(late).Content}, []string{"re: hold", "re: too late"})
}

func TestSteerForAnotherThreadIsQueuedAndAnsweredThere(t *testing.T) {
	s := newStage(t, modern)
	c := s.Copy()
	p := s.begin(c, s.Ask("", "work"))
	other := s.Ask("", "elsewhere")
	s.wantQueued(s.steer(c, other))
	s.release()
	s.ends(p, "end_turn")
	s.offer(c, other)
	s.equal("place", s.answer(other).Tags.Named("e"), under(other, other).Tags())
	s.equal("steers", s.wantRuns(2)[0].Steers, []string(nil))
}

func TestMessageAfterAStopIsNotSteeredIntoTheStoppedRun(t *testing.T) {
	s := newStage(t, modern)
	s.Hermes.SetFault(func(r *http.Request) hermestest.Fault {
		return hermestest.Fault{Hang: strings.HasSuffix(r.URL.Path, "/stop")}
	})
	c, e := s.Copy(), s.Ask("", "hold")
	s.begin(c, e)
	stop, next := s.Ask(e.ID, "/stop"), s.Ask(e.ID, "do this instead")
	s.Must(s.steer(c, stop))
	s.wantQueued(s.steer(c, next))
}

func TestTakeoverSaysWhenItCannotProveThatASteerArrived(t *testing.T) {
	s := newStage(t, modern)
	c, e := s.Copy(), s.Ask("", "work")
	s.begin(c, e)
	s.Hermes.SetFault(func(r *http.Request) (f hermestest.Fault) {
		if f.DropBefore = strings.HasSuffix(r.URL.Path, "/steer"); f.DropBefore {
			c.Kill()
		}
		return f
	})
	also := s.Ask(e.ID, "also check disk")
	s.equal("accepted", s.steer(c, also) == nil, false)
	s.release()
	s.Copy()
	s.has(s.AwaitAnswer(also.ID).Content, "done:", "cannot confirm")
	s.wantRuns(1)
}

func TestStopIsConfirmedInOneLineAndNeverReachesTheModel(t *testing.T) {
	t.Parallel()
	for name, send := range map[string]func(*stage, *rig.Copy, nostr.Event){
		"as a steer":        func(s *stage, c *rig.Copy, e nostr.Event) { s.Must(s.steer(c, e)) },
		"from another copy": func(s *stage, _ *rig.Copy, e nostr.Event) { s.offer(s.Copy(), e) },
		"after a kill":      func(s *stage, c *rig.Copy, e nostr.Event) { c.Kill(); s.offer(s.Copy(), e) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, classic)
			c, e := s.Copy(), s.Ask("", "hold")
			s.begin(c, e)
			stop := s.Ask(e.ID, "@Hermes /stop")
			send(s, c, stop)
			s.AwaitAnswer(stop.ID)
			s.Eventually("the stop", func() bool { return s.Hermes.Runs()[0].Stopped })
			c = s.Copy()
			s.offer(c, e, stop)
			s.exchange(c, e.ID, "say next")
			s.equal("said", s.said(), []string{"Stopped.", "next"})
			s.lacks(fmt.Sprint(s.wantRuns(2)), "/stop")
		})
	}
}

func TestStopAtTheTopLevelEndsOnlyTheSendersRunsInThatChannel(t *testing.T) {
	s := newStage(t, classic)
	theirs := s.askAs(s.person("Ines"), "", "hold")
	elsewhere := s.Post(s.Owner, rig.Message(s.channel("stream"), "", "hold", s.Agent.Public()))
	for _, e := range []nostr.Event{s.Ask("", "hold one"), s.Ask("", "hold two"), theirs, elsewhere} {
		s.begin(s.Copy(), e)
	}
	s.equal("reply", s.exchange(s.Copy(), "", "@Hermes /stop").Content, "Stopped.")
	s.release()
	s.AwaitAnswer(theirs.ID)
	s.AwaitAnswer(elsewhere.ID)
	for i, run := range s.wantRuns(4) {
		s.equal(fmt.Sprint("run ", i, " stopped"), run.Stopped, i < 2)
	}
}

func TestCommandsAreAnsweredInMidTurnFromAnyCopy(t *testing.T) {
	s := newStageWith(t, options{hermes: hermestest.Options{Generation: modern, Skills: []hermestest.Skill{{Name: "juggling"}}}})
	s.Name(s.Agent, "Ops Helper Bot")
	c, other, e := s.Copy(), s.Copy(), s.Ask("", "hold")
	p := s.begin(c, e)
	for command, want := range map[string]string{
		"/help": "`/stop`", "/status": "has been running", "/skills": "juggling", "/model": "fast", "/model nope": "no model",
		"/model fast": "now uses", "/NEW": "afresh",
	} {
		s.has(s.exchange(other, e.ID, "@Ops Helper Bot "+command).Content, want)
		steered := s.Ask(e.ID, "@ops helper bot, "+command)
		s.Must(s.steer(c, steered))
		s.has(s.AwaitAnswer(steered.ID).Content, want)
	}
	s.release()
	s.ends(p, "end_turn")
	s.answer(e)
	s.exchange(other, e.ID, "@Ops Helper Bot what does /status do?")
	runs := s.wantRuns(2)
	s.equal("steers", runs[0].Steers, []string(nil))
	s.equal("model", runs[1].Model, "fast")
	s.equal("same session", runs[1].Session == runs[0].Session, false)
	s.lacks(runs[1].Input, "hold", "/help")
	s.equal("reply", s.exchange(other, e.ID, "/stop").Content, "Nothing is running.")
}

func TestCommandIsAnsweredOnceEvenAfterTheStateIsLost(t *testing.T) {
	s := newStage(t, classic)
	e := s.Ask("", "@Hermes /help")
	s.offer(s.Copy(), e)
	s.Eventually("a later second", func() bool { return nostr.Now() > s.answer(e).CreatedAt })
	s.loseState()
	s.offer(s.Copy(), e)
	s.answer(e)
}

func TestStopFollowsANameThatOnlyTheHarnessKnows(t *testing.T) {
	inBothLayouts(t, func(s *stage, layout bool) {
		c, e := s.Copy(), s.Ask("", "hold")
		named := harnesstest.Batch{Tagged: layout, ChannelName: "ops", Events: []nostr.Event{e}, Names: map[nostr.PubKey]string{s.Agent.Public(): "Night Shift (EU)"}}
		p := c.StartPrompt(c.Session, named.Blocks()...)
		s.Eventually("the run", func() bool { return s.requests("/events") > 0 })
		s.Must(s.steer(c, s.Ask(e.ID, "@Night Shift (EU) /stop")))
		_, err := p.StopReason(s.ctx())
		s.Must(err)
		s.equal("reply", s.notice("command", 1).Content, "Stopped.")
		s.wantRuns(1)
	})
}

package harness

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	acp "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestCancelDoesNotWaitForASlowStopAndPostsNoLateText(t *testing.T) {
	onEach(t, func(t *testing.T, env *testenv.Env, _ hermestest.Generation) {
		env.Hermes.SetStopDelay(time.Hour)
		c, e := env.Spawn(), env.Channel.Ask("", "hold")
		c.CancelPrompt(c.Begin(e))
		check.Eventually(t, "the stop", func() bool { return env.Model.WantRuns(1)[0].Stopped })
		env.Model.Release()
		c.Exchange(e.ID, "say next")
		check.Equal(t, "said", env.Posts.Texts(), []string{"next"})
	})
}

func TestCancelBeforeTheRunLeavesNothingToSweep(t *testing.T) {
	t.Parallel()
	// A command after a name of several words is recognised only once the relay has given the name.
	for name, second := range map[string]string{"while reading the thread": "two", "while claiming": "@Some Body /status"} {
		t.Run(name, func(t *testing.T) {
			env := newEnv(t, classic)
			env.Relay.SetFault(relaytest.OnPath("/query", relaytest.Fault{Delay: time.Hour}))
			c := env.Spawn()
			p := c.Offer(env.Channel.Ask("", "one"), env.Channel.Ask("", second))
			check.Eventually(t, "the query", func() bool { return env.Relay.Calls() > 0 })
			c.CancelPrompt(p)
			check.Equal(t, "unfinished", len(env.State.Status().Work), 0)
			env.Model.WantRuns(0)
		})
	}
}

func TestSupersededWorkIsContextAndNeverRunsAgain(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, env *testenv.Env, layout bool) {
		c, old := env.Spawn(), env.Channel.Ask("", "hold and restart it")
		c.CancelPrompt(c.Begin(old))
		e := env.Channel.Ask("", "wait, don't")
		c.HandleBatch(harnesstest.Batch{Tagged: layout, Superseded: []nostr.Event{old}, Events: []nostr.Event{e}})
		check.Matches(t, env.Model.LastPrompt().Input, `Withdrawn request.*\n> hold and restart it`)
		c.Handle(old)
		env.Model.WantRuns(2)
		check.Equal(t, "said", env.Posts.Texts(), []string{"re: wait, don't"})
	})
}

func TestContinuedWorkResumesInItsOwnThreadWithTheNewMessageInView(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, env *testenv.Env, layout bool) {
		c, old := env.Spawn(), env.Channel.Ask("", "hold")
		c.CancelPrompt(c.Begin(old))
		env.Model.Release()
		e := env.Channel.Ask("", "something else")
		merged := harnesstest.Batch{Tagged: layout, Continued: []nostr.Event{old}, Events: []nostr.Event{e}}
		c.HandleBatch(merged)
		c.HandleBatch(merged)
		runs := env.Model.WantRuns(3)
		check.Equal(t, "session", runs[1].Session, runs[0].Session)
		check.Matches(t, runs[1].Input, `Interrupted request.*\n> hold\n\nNewer message.*\n> something else`)
		check.Equal(t, "first place", env.Posts.Answer(old).Tags.Named("e"), thread(old, old).Tags())
		check.Equal(t, "second place", env.Posts.Answer(e).Tags.Named("e"), thread(e, e).Tags())
	})
}

func TestWorkIsContinuedEvenIfItsCopyDiedWhileCancelling(t *testing.T) {
	env := newEnv(t, modern)
	c, old := env.Spawn(), env.Channel.Ask("", "hold")
	c.Begin(old)
	steered := env.Channel.Ask(old.ID, "also the disk")
	check.NoError(t, c.SteerWith(steered))
	env.Hermes.SetFault(func(r *http.Request) hermestest.Fault {
		if strings.HasSuffix(r.URL.Path, "/stop") {
			c.Kill()
		}
		return hermestest.Fault{}
	})
	check.NoError(t, c.Cancel(c.Session))
	check.Eventually(t, "the stop", func() bool { return env.Hermes.Runs()[0].Stopped })
	e := env.Channel.Ask(old.ID, "and the logs")
	env.Spawn().HandleBatch(harnesstest.Batch{Continued: []nostr.Event{old}, Events: []nostr.Event{e}})
	check.Equal(t, "answers", []nostr.ID{env.Posts.Answer(old).ID, env.Posts.Answer(steered).ID}, []nostr.ID{env.Posts.Answer(e).ID, env.Posts.Answer(e).ID})
	env.Model.WantRuns(2)
}

func TestStopInAMergedPromptEndsTheContinuedWork(t *testing.T) {
	env := newEnv(t, classic)
	c, old := env.Spawn(), env.Channel.Ask("", "hold")
	c.CancelPrompt(c.Begin(old))
	c.HandleBatch(harnesstest.Batch{Continued: []nostr.Event{old}, Events: []nostr.Event{env.Channel.Ask(old.ID, "@Hermes /stop")}})
	check.Equal(t, "said", env.Posts.Texts(), []string{"Stopped."})
	env.Model.WantRuns(1)
}

func wantQueued(t testenv.T, err error) {
	t.Helper()
	if refusal, ok := errors.AsType[*acp.RequestError](err); !ok || refusal.Code != -32000 {
		t.Fatalf("got %v, want the refusal that makes the harness queue the message", err)
	}
}

func TestSecondMessageReachesHermesOnceAndStopsNoTool(t *testing.T) {
	onEach(t, func(t *testing.T, env *testenv.Env, g hermestest.Generation) {
		c, e := env.Spawn(), env.Channel.Ask("", "work")
		p := c.Begin(e)
		also := env.Channel.Ask(e.ID, "also check disk")
		check.NoError(t, c.SteerWith(also))
		if g == classic { // it cannot be steered, so the run is paused while the model thinks
			env.Model.AwaitRuns(2)
		}
		env.Model.Release()
		env.WantStopReason(p, "end_turn")
		check.Equal(t, "shared answer", env.Posts.Answer(also).ID, env.Posts.Answer(e).ID)
		c.Exchange(e.ID, "thanks")
		var heard string
		for i, run := range env.Hermes.Runs() {
			heard += run.Input + strings.Join(run.Steers, "")
			check.Equal(t, "stopped", run.Stopped, g == classic && i == 0)
		}
		check.Equal(t, "times heard", strings.Count(heard, "also check disk"), 1)
	})
}

func TestSteerThatIsHandedBackSharesTheOneAnswer(t *testing.T) {
	env := newEnv(t, modern)
	c, e := env.Spawn(), env.Channel.Ask("", "hold")
	p := c.Begin(e)
	late := env.Channel.Ask(e.ID, "too late")
	check.NoError(t, c.Steer(env.Context(), c.Session, harnesstest.Steer(false, late)...))
	env.Model.Release()
	env.WantStopReason(p, "end_turn")
	check.Equal(t, "answers", []string{env.Posts.Answer(e).Content, env.Posts.Answer(late).Content}, []string{"re: too late", "re: too late"})
	check.Equal(t, "posts", len(env.Posts.Texts()), 1)
	check.Matches(t, env.Model.WantRuns(2)[1].Input, `Interrupted request.*\n> hold\n\nRequest from.*\n> too late$`)
}

func TestSteerForAnotherThreadIsQueuedAndAnsweredThere(t *testing.T) {
	env := newEnv(t, modern)
	c := env.Spawn()
	p := c.Begin(env.Channel.Ask("", "work"))
	other := env.Channel.Ask("", "elsewhere")
	wantQueued(t, c.SteerWith(other))
	env.Model.Release()
	env.WantStopReason(p, "end_turn")
	c.Handle(other)
	check.Equal(t, "place", env.Posts.Answer(other).Tags.Named("e"), thread(other, other).Tags())
	check.Equal(t, "steers", env.Model.WantRuns(2)[0].Steers, []string(nil))
}

func TestMessageAfterAStopIsNotSteeredIntoTheStoppedRun(t *testing.T) {
	env := newEnv(t, modern)
	env.Hermes.SetFault(func(r *http.Request) hermestest.Fault {
		return hermestest.Fault{Hang: strings.HasSuffix(r.URL.Path, "/stop")}
	})
	c, e := env.Spawn(), env.Channel.Ask("", "hold")
	c.Begin(e)
	stop, next := env.Channel.Ask(e.ID, "/stop"), env.Channel.Ask(e.ID, "do this instead")
	check.NoError(t, c.SteerWith(stop))
	wantQueued(t, c.SteerWith(next))
}

func TestTakeoverSaysWhenItCannotProveThatASteerArrived(t *testing.T) {
	env := newEnv(t, modern)
	c, e := env.Spawn(), env.Channel.Ask("", "work")
	c.Begin(e)
	env.Hermes.SetFault(func(r *http.Request) (f hermestest.Fault) {
		f.DropBefore = strings.HasSuffix(r.URL.Path, "/steer")
		if f.DropBefore {
			c.Kill()
		}
		return f
	})
	also := env.Channel.Ask(e.ID, "also check disk")
	check.Equal(t, "accepted", c.SteerWith(also) == nil, false)
	env.Model.Release()
	env.Spawn()
	check.Contains(t, env.Posts.AwaitAnswer(also).Content, "done:", "cannot confirm")
	env.Model.WantRuns(1)
}

func TestAMessageThatWasOnlyBackgroundDoesNotProveThatItsSteerArrived(t *testing.T) {
	env := newEnv(t, modern)
	e := env.Channel.Ask("", "hold")
	also, c := env.Channel.Ask(e.ID, "also check disk"), env.Spawn()
	p := c.Begin(e)
	check.Contains(t, env.Model.WantRuns(1)[0].Input, "also check disk")
	env.Hermes.SetFault(func(r *http.Request) hermestest.Fault {
		return hermestest.Fault{DropBefore: strings.HasSuffix(r.URL.Path, "/steer")}
	})
	check.NoError(t, c.SteerWith(also))
	env.Model.Release()
	env.WantStopReason(p, "end_turn")
	check.Contains(t, env.Posts.Answer(also).Content, "cannot confirm")
}

func TestStopIsConfirmedInOneLineAndNeverReachesTheModel(t *testing.T) {
	t.Parallel()
	for name, send := range map[string]func(*testenv.Env, *testenv.HarnessProcess, nostr.Event){
		"as a steer":        func(env *testenv.Env, c *testenv.HarnessProcess, e nostr.Event) { check.NoError(env.T, c.SteerWith(e)) },
		"from another copy": func(env *testenv.Env, _ *testenv.HarnessProcess, e nostr.Event) { env.Spawn().Handle(e) },
		"after a kill":      func(env *testenv.Env, c *testenv.HarnessProcess, e nostr.Event) { c.Kill(); env.Spawn().Handle(e) },
	} {
		t.Run(name, func(t *testing.T) {
			env := newEnv(t, classic)
			c, e := env.Spawn(), env.Channel.Ask("", "hold")
			c.Begin(e)
			stop := env.Channel.Ask(e.ID, "@Hermes /stop")
			send(env, c, stop)
			env.Posts.AwaitAnswer(stop)
			check.Eventually(t, "the stop", func() bool { return env.Hermes.Runs()[0].Stopped })
			c = env.Spawn()
			c.Handle(e, stop)
			c.Exchange(e.ID, "say next")
			check.Equal(t, "said", env.Posts.Texts(), []string{"Stopped.", "next"})
			check.Lacks(t, fmt.Sprint(env.Model.WantRuns(2)), "/stop")
		})
	}
}

func TestStopAtTheTopLevelEndsOnlyTheSendersRunsInThatChannel(t *testing.T) {
	env := newEnv(t, classic)
	theirs := env.Channel.AskAs(env.Channel.AddPerson("Ines"), "", "hold")
	elsewhere := env.Post(env.Owner, testenv.Message(env.AddChannelWith("stream", "stream", env.Owner), "", "hold", env.Agent.Public()))
	for _, e := range []nostr.Event{env.Channel.Ask("", "hold one"), env.Channel.Ask("", "hold two"), theirs, elsewhere} {
		env.Spawn().Begin(e)
	}
	check.Equal(t, "reply", env.Spawn().Exchange("", "@Hermes /stop").Content, "Stopped.")
	env.Model.Release()
	env.Posts.AwaitAnswer(theirs)
	env.Posts.AwaitAnswer(elsewhere)
	for i, run := range env.Model.WantRuns(4) {
		check.Equal(t, fmt.Sprint("run ", i, " stopped"), run.Stopped, i < 2)
	}
}

func TestCommandsAreAnsweredInMidTurnFromAnyCopy(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Generation: modern, Skills: []hermestest.Skill{{Name: "juggling"}}}})
	env.SetName(env.Agent, "Ops Helper Bot")
	c, other, e := env.Spawn(), env.Spawn(), env.Channel.Ask("", "hold")
	p := c.Begin(e)
	for command, want := range map[string]string{
		"/help": "`/stop`", "/status": "has been running", "/skills": "juggling", "/model": "fast", "/model nope": "no model",
		"/model fast": "now uses", "/NEW": "afresh",
	} {
		check.Contains(t, other.Exchange(e.ID, "@Ops Helper Bot "+command).Content, want)
		steered := env.Channel.Ask(e.ID, "@ops helper bot, "+command)
		check.NoError(t, c.SteerWith(steered))
		check.Contains(t, env.Posts.AwaitAnswer(steered).Content, want)
	}
	env.Model.Release()
	env.WantStopReason(p, "end_turn")
	env.Posts.Answer(e)
	other.Exchange(e.ID, "@Ops Helper Bot what does /status do?")
	runs := env.Model.WantRuns(2)
	check.Equal(t, "steers", runs[0].Steers, []string(nil))
	check.Equal(t, "model", runs[1].Model, "fast")
	check.Equal(t, "same session", runs[1].Session == runs[0].Session, false)
	check.Lacks(t, runs[1].Input, "hold", "/help")
	check.Equal(t, "reply", other.Exchange(e.ID, "/stop").Content, "Nothing is running.")
}

func TestCommandIsAnsweredOnceEvenAfterTheStateIsLost(t *testing.T) {
	env := newEnv(t, classic)
	e := env.Channel.Ask("", "@Hermes /help")
	env.Spawn().Handle(e)
	check.Eventually(t, "a later second", func() bool { return nostr.Now() > env.Posts.Answer(e).CreatedAt })
	env.State.Lose()
	env.Spawn().Handle(e)
	env.Posts.Answer(e)
}

func TestStopFollowsANameThatOnlyTheHarnessKnows(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, env *testenv.Env, layout bool) {
		c, e := env.Spawn(), env.Channel.Ask("", "hold")
		named := harnesstest.Batch{Tagged: layout, ChannelName: "ops", Events: []nostr.Event{e}, Names: map[nostr.PubKey]string{env.Agent.Public(): "Night Shift (EU)"}}
		p := c.StartPrompt(c.Session, named.Blocks()...)
		check.Eventually(t, "the run", func() bool { return env.Model.CountRequests("/events") > 0 })
		check.NoError(t, c.SteerWith(env.Channel.Ask(e.ID, "@Night Shift (EU) /stop")))
		_, err := p.StopReason(env.Context())
		check.NoError(t, err)
		check.Equal(t, "reply", env.Posts.AwaitNotice("command", 1).Content, "Stopped.")
		env.Model.WantRuns(1)
	})
}

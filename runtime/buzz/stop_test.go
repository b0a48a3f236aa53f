package buzz

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/runtimetest"
)

func TestEveryWayToSayStopStopsTheTurn(t *testing.T) {
	for text, stops := range map[string]bool{
		"@Hermes !cancel": true, "!STOP": true, "stop": true, "Stop!": true, "**STOP**, please.": true, "@Hermes stop stop": true, "停止。": true, "cancel that": true,
		"stop the server": false, "don't stop": false, "stop?": false, "stop 2": false,
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			backend := &runtimetest.Backend{Duration: time.Minute}
			a := newAgent(env, env.Store, backend)
			start(env, a)
			e := submit(env, a, env.Ask(env.Owner, "", "deploy"))
			synctest.Wait()
			submit(env, a, env.Say(env.Owner, e.ID, text))
			time.Sleep(time.Hour)
			want := map[bool][]string{true: {"Stopped."}, false: {"answer 2"}}[stops]
			check.Equal(env.T, text, env.Texts(nostr.KindMessage), want)
			check.Equal(env.T, text+": stopped", backend.Runs()[0].Stopped, stops)
		})
	}
}

func TestStopWithNothingRunningIsAnOrdinaryRequest(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		a := newAgent(env, env.Store, &runtimetest.Backend{Duration: time.Second})
		start(env, a)
		e := submit(env, a, env.Ask(env.Owner, "", "stop"))
		submit(env, a, e) // offered again while it runs
		time.Sleep(time.Minute)
		check.Equal(env.T, "said", env.Texts(nostr.KindMessage), []string{"answer 1"})
	})
}

func TestADeletedRequestNeverStartsOrIsStoppedAndGetsNoAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		after         time.Duration // negative: before the agent starts
		heard, thread bool
		runs          int
		stopped       bool
	}{
		"while it waits, heard":                   {-1, true, false, 0, false},
		"while it waits, unheard":                 {-1, false, true, 0, false},
		"while it runs, heard":                    {time.Second, true, true, 1, true},
		"while it runs, unheard":                  {time.Second, false, false, 1, true},
		"a root, just before its answer, unheard": {29 * time.Second, false, false, 1, false},
		"a reply, just before its answer":         {29 * time.Second, false, true, 1, true},
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			backend := &runtimetest.Backend{Duration: 30 * time.Second}
			a := newAgent(env, env.Store, backend)
			var root nostr.ID
			if c.thread {
				root = env.Say(env.Owner, "", "a thread").ID
			}
			e := submit(env, a, env.Ask(env.Owner, root, "restart production"))
			if c.after >= 0 {
				start(env, a)
				time.Sleep(c.after)
			}
			if deletion := env.Post(env.Owner, message.Deletion(&e)); c.heard {
				submit(env, a, deletion)
			}
			if c.after < 0 {
				start(env, a)
			}
			time.Sleep(time.Hour)
			runs := backend.Runs()
			check.Equal(env.T, name+": runs", len(runs), c.runs)
			check.Equal(env.T, name+": stopped", len(runs) > 0 && runs[0].Stopped, c.stopped)
			check.Equal(env.T, name+": said", env.Texts(nostr.KindMessage), nil)
		})
	}
}

func TestAStrangersDeletionThatTheRelayIgnoredStopsNothing(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		a := newAgent(env, env.Store, &runtimetest.Backend{Duration: 10 * time.Second})
		start(env, a)
		e := submit(env, a, env.Ask(env.Owner, "", "?"))
		submit(env, a, env.AddPerson("Mallory").Sign(message.Deletion(&e)))
		time.Sleep(time.Minute)
		check.Equal(env.T, "answers", env.Answers(e), []string{"answer 1"})
	})
}

func TestAnEditOfARunningRequestIsACorrection(t *testing.T) {
	for steerable, want := range map[bool][]string{true: {"answer 1"}, false: {"answer 2"}} {
		buzztest.Run(t, func(env *buzztest.Env) {
			backend := &runtimetest.Backend{Duration: 10 * time.Second, Steerable: steerable}
			a := newAgent(env, env.Store, backend)
			start(env, a)
			e := submit(env, a, env.Ask(env.Owner, "", "deploy to production"))
			time.Sleep(time.Second)
			submit(env, a, env.Post(env.Owner, message.Edit(&e, "deploy to production"))) // the same text is no correction
			edit := submit(env, a, env.Post(env.Owner, message.Edit(&e, "deploy to staging")))
			submit(env, a, edit)
			time.Sleep(time.Minute)
			check.NoError(env.T, a.Submit(context.Background(), Batch{Events: []nostr.Event{edit}}))
			time.Sleep(time.Minute)

			var heard string
			for _, run := range backend.Runs() {
				heard += run.Request.Input.Text + strings.Join(run.Steers, "")
			}
			check.Matches(env.T, heard, `Request, edited after work on it began \(this text replaces that of message `+string(e.ID)+`.*\n> deploy to staging`)
			check.Equal(env.T, "corrections", strings.Count(heard, "Request, edited"), 1)
			check.Equal(env.T, "said", env.Texts(nostr.KindMessage), want)
		})
	}
}

func TestTheLastEditIsTheOneThatCounts(t *testing.T) {
	for name, c := range map[string]struct {
		after time.Duration // from the first edit to the second
		text  string
		shown int // how many times an edit is shown to the model; one whose turn is continued is shown again
	}{
		"back to the first text":    {time.Second, "deploy to production", 2},
		"while the correction runs": {12 * time.Second, "deploy to test", 3},
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			backend := &runtimetest.Backend{Duration: 10 * time.Second}
			a := newAgent(env, env.Store, backend)
			start(env, a)
			e := submit(env, a, env.Ask(env.Owner, "", "deploy to production"))
			time.Sleep(time.Second)
			unchanged := submit(env, a, env.Post(env.Owner, message.Edit(&e, "deploy to production")))
			time.Sleep(time.Second)
			submit(env, a, env.Post(env.Owner, message.Edit(&e, "deploy to staging")))
			submit(env, a, unchanged) // heard again, and out of date
			time.Sleep(c.after)
			submit(env, a, env.Post(env.Owner, message.Edit(&e, c.text)))
			time.Sleep(time.Minute)

			var heard string
			for _, run := range backend.Runs() {
				heard += run.Request.Input.Text
			}
			check.Equal(env.T, name+": corrections", strings.Count(heard, "Request, edited"), c.shown)
			check.Matches(env.T, heard, `Request, edited.*\n> `+c.text+`$`)
		})
	}
}

func TestDeletingAMessageStopsItsRunningCorrection(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := &runtimetest.Backend{Duration: 10 * time.Second}
		a := newAgent(env, env.Store, backend)
		a.intake.turns.hearsDeletions = true
		start(env, a)
		e := submit(env, a, env.Ask(env.Owner, "", "restart staging"))
		time.Sleep(time.Second)
		submit(env, a, env.Post(env.Owner, message.Edit(&e, "restart production")))
		time.Sleep(12 * time.Second)
		open, err := a.IsOpen(e.ID)
		check.NoError(env.T, err)
		check.Equal(env.T, "open, so that the listener submits the deletion", open, true)
		submit(env, a, env.Post(env.Owner, message.Deletion(&e)))
		time.Sleep(time.Minute)
		check.Equal(env.T, "stopped", backend.Runs()[1].Stopped, true)
	})
}

func TestTheAnswerToACorrectedRootThatIsDeletedIsNotPosted(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		a := newAgent(env, env.Store, &runtimetest.Backend{Duration: 30 * time.Second, Steerable: true})
		start(env, a)
		e := submit(env, a, env.Ask(env.Owner, "", "restart staging"))
		time.Sleep(time.Second)
		submit(env, a, env.Post(env.Owner, message.Edit(&e, "restart production")))
		time.Sleep(28 * time.Second)
		env.Post(env.Owner, message.Deletion(&e))
		time.Sleep(time.Minute)
		check.Equal(env.T, "said", env.Texts(nostr.KindMessage), nil)
	})
}

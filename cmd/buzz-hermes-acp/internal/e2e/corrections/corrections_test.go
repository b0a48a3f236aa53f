package corrections

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestTheSecondStepDoesNotBeginBeforeTheModelHasReadACorrection(t *testing.T) {
	t.Parallel()
	for name, start := range frontEnds {
		t.Run(name, func(t *testing.T) {
			f := start(newFakeEnv(t, hermestest.Classic))
			correctDuringTheFirstStep(t, f, inOneMessage)
			correctBeforeAnyStep(t, f, thinking)
		})
	}
}

func TestACorrectionWithdrawsACommandThatWaitsForApproval(t *testing.T) {
	t.Parallel()
	for _, generation := range []hermestest.Generation{hermestest.Classic, hermestest.Modern, hermestest.Durable} {
		t.Run(generation.String(), func(t *testing.T) {
			env := newFakeEnv(t, generation)
			b := frontEnds["the harness steers"](env).(*thread)
			correctWhileAnApprovalWaits(t, b)
			check.Equal(t, "commands", env.Hermes.Executed(), nil)

			b.forward = nil
			env.Spawn().Handle(b.post(b.messages[0].ID, "and now?"))
			last := env.Model.LastPrompt()
			check.Equal(t, "times that the model reads the reason", strings.Count(fmt.Sprint(last.History, last.Input), "a newer message came before"), 1)
			for _, p := range env.Hermes.Prompts() {
				check.Equal(t, "instructions", p.System, env.Hermes.Prompts()[0].System)
			}
		})
	}
}

func TestAPauseOutlivesTheProcessThatAskedForIt(t *testing.T) {
	killAfterACorrection(t, newFakeEnv(t, hermestest.Classic))
}

func TestARunThatWasPausedJustBeforeAKillIsContinued(t *testing.T) {
	env, d := newFakeEnv(t, hermestest.Classic), newDeployment(t, inOneMessage)
	b := newThread(env)
	first := env.StartRelayMode()
	env.Hermes.SetFault(func(r *http.Request) hermestest.Fault {
		if strings.HasSuffix(r.URL.Path, "/stop") {
			first.Kill()
		}
		return hermestest.Fault{}
	})
	b.ask(d.request())
	d.await("began1")
	b.correct(correction)
	d.release()
	check.Eventually(t, "the run to end", func() bool { return env.Hermes.Runs()[0].Status == "cancelled" })
	env.StartRelayMode()
	check.Contains(t, b.answer(), "On staging. Steps done: 1.")
	env.Model.WantRuns(2)
}

func TestASteerIsNotCutShortWhenTheRelaysConnectionIsLost(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{Hermes: hermestest.Options{Generation: hermestest.Modern}, Obedient: true})
	connections := func() int { return strings.Count(env.Log.String(), "INF connected") }
	env.Hermes.SetFault(func(r *http.Request) (f hermestest.Fault) {
		if strings.HasSuffix(r.URL.Path, "/steer") {
			env.Relay.CutSockets()
			f.Delay = time.Second
		}
		return f
	})
	env.StartRelayMode()
	first := env.Channel.Ask("", "work")
	check.Eventually(t, "the run", func() bool { return env.Model.CountRequests("/events") > 0 })
	second := env.Channel.Ask(first.ID, correction)
	check.Eventually(t, "the steer and a new connection", func() bool { return len(env.Hermes.Runs()[0].Steers) > 0 && connections() > 1 })
	env.Model.Release()
	check.Lacks(t, env.Posts.AwaitAnswer(second).Content, "cannot confirm")
}

func TestACorrectionBringsItsImage(t *testing.T) {
	t.Parallel()
	t.Run("in Buzz", func(t *testing.T) {
		env, d := newFakeEnv(t, hermestest.Modern), newDeployment(t, thinking)
		b := frontEnds["the harness steers"](env).(*thread)
		b.ask(d.request())
		d.await("asked")
		blob, err := b.owner.Client.Media.Upload(env.Context(), "screen.png", testenv.PNG(16))
		check.NoError(t, err)
		b.post(b.messages[0].ID, correction, blob.Tag())
		check.Contains(t, b.answer(), "Images: 1.")
	})
	t.Run("in an editor", func(t *testing.T) {
		env, d := newFakeEnv(t, hermestest.Modern), newDeployment(t, thinking)
		e := newEditor(env)
		e.ask(d.request())
		d.await("asked")
		blocks := []map[string]string{
			{"type": "text", "text": correction}, {"type": "image", "mimeType": "image/png", "data": base64.StdEncoding.EncodeToString(testenv.PNG(16))},
		}
		check.NoError(t, e.client.Call(env.Context(), "_session/steering", map[string]any{"sessionId": e.session, "prompt": blocks}, nil))
		check.Contains(t, e.answer(), "Images: 1.")
	})
}

func TestAnEditorsThanksDisturbNothingAndItsCorrectionsAreBounded(t *testing.T) {
	env := newFakeEnv(t, hermestest.Classic)
	e, d := newEditor(env), newDeployment(t, thinking)
	e.ask(d.request())
	d.await("asked")
	check.Equal(t, "thanks were taken", e.client.Steer(env.Context(), e.session, "Thanks!") == nil, false)
	taken := 0
	for e.client.Steer(env.Context(), e.session, fmt.Sprint(d.request(), ", try ", taken)) == nil {
		taken++
		env.Model.AwaitRuns(taken + 1)
	}
	check.Equal(t, "corrections taken", taken, 8)
	check.Equal(t, "the last run was stopped", env.Model.WantRuns(9)[8].Stopped, false)
}

func TestThereIsOneAnswerIfASteerComesWhileTheModelWritesItsLast(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"a provider", "Hermes"} {
		for _, name := range []string{"the harness steers", "the harness prompts another process", "an editor"} {
			t.Run(backend+", "+name, func(t *testing.T) {
				t.Parallel()
				d, written := newDeployment(t, ""), make(chan struct{})
				script := func(p hermestest.Prompt) hermestest.Reply {
					if strings.Contains(p.Input, correction) {
						return hermestest.Say(fmt.Sprint("On staging. Continued: ", runtime.IsContinuation(p.Input)))
					}
					d.mark("asked")
					return hermestest.Reply{Text: []string{"On production."}, Wait: written}
				}
				env := testenv.New(t, testenv.Options{Hermes: hermestest.Options{Generation: hermestest.Modern, Script: script}})
				if backend == "a provider" {
					env.UseProvider(script)
				}
				f := frontEnds[name](env)
				f.ask("deploy")
				d.await("asked")
				f.correct(correction)
				close(written)
				check.Matches(t, f.answer(), `On staging\. Continued: true$`)
			})
		}
	}
}

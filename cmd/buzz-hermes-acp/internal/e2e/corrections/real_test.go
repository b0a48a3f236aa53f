//go:build e2e

package corrections

import (
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

// quickRound is faster than any hosted model, and leaves a busy machine time to deliver the stop.
// The benchmark measures the race with a model that takes no time at all.
const quickRound = 200 * time.Millisecond

// The relay is real too if BUZZ_TEST_RELAY_URL is set, and so is the harness if BUZZ_ACP_BIN is.
func TestCorrectionsOnRealHermes(t *testing.T) {
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: script(quickRound)})
	run := func(name string, test func(*testing.T, *testenv.Env)) {
		t.Run(name, func(t *testing.T) {
			env := testenv.New(t, testenv.Options{})
			env.UseRealHermes(hermes)
			env.Vars["BUZZ_RELAY_URL"] = env.RelayURL()
			test(t, env)
		})
	}
	inRelayMode := func(test func(*testing.T, *thread)) func(*testing.T, *testenv.Env) {
		return func(t *testing.T, env *testenv.Env) { test(t, frontEnds["relay mode"](env).(*thread)) }
	}
	// These race with the model's next round, so they have Hermes to themselves.
	for _, name := range []string{"relay mode", "the harness steers", "the harness cancels and merges", "an editor"} {
		run(name, func(t *testing.T, env *testenv.Env) { correctDuringTheFirstStep(t, frontEnds[name](env), inRounds) })
	}
	run("a background process goes on", func(t *testing.T, env *testenv.Env) {
		// A message that reaches another process is never steered, whatever the Hermes.
		f, d := frontEnds["the harness prompts another process"](env), newDeployment(t, background)
		f.ask(d.request())
		d.await("began1")
		f.correct(correction)
		d.release()
		check.Contains(t, f.answer(), "On staging. Steps done: 1.")
		d.mark("answered")
		d.await("survived")
	})
	beside := func(name string, test func(*testing.T, *testenv.Env)) {
		run(name, func(t *testing.T, env *testenv.Env) {
			t.Parallel()
			test(t, env)
		})
	}
	beside("other moments", inRelayMode(correctAtOtherMoments))
	beside("a follow-up", inRelayMode(correctABuildAndItsReport))
	beside("a kill", killAfterACorrection)
	if testenv.RealHarness() != "" {
		run("the real harness", func(t *testing.T, env *testenv.Env) {
			b := newThread(env)
			env.Vars["BUZZ_ACP_AGENTS"] = "3"
			env.MustRun("", "profile")
			env.StartRealHarness(1)
			correctDuringTheFirstStep(t, b, inRounds)
			correctAtOtherMoments(t, b)
			correctABuildAndItsReport(t, b)
		})
	}
}

func correctAtOtherMoments(t *testing.T, b *thread) {
	correctDuringTheFirstStep(t, b, inOneMessage)
	correctBeforeAnyStep(t, b, thinking)
	correctBeforeAnyStep(t, b, writing)
	correctWhileAnApprovalWaits(t, b)
}

// correctABuildAndItsReport checks that a process which a paused run began reports once, also if that turn is corrected too.
func correctABuildAndItsReport(t *testing.T, b *thread) {
	d := newDeployment(t, build)
	b.ask(d.request())
	d.await("began1")
	b.correct(correction)
	d.release()
	check.Contains(t, b.answer(), "On staging.")
	d.mark("answered")
	d.await("reporting")
	b.correct("be brief")
	d.mark("report")
	report := b.owner.AwaitTagged(b.posts(), "trigger", string(b.messages[2].ID))[0]
	check.Equal(t, "the report", report.Content, "Built.")
	check.Eventually(t, "nothing to be left", func() bool {
		return b.env.State.Idle() && !strings.Contains(b.env.MustRun("", "status").Stdout, "Follow-up, for")
	})
	answers := slices.DeleteFunc(b.owner.Query(b.posts()), func(e nostr.Event) bool { return e.Tags.Value("notice") != "" })
	check.Equal(t, "answers", len(answers), 2)
}

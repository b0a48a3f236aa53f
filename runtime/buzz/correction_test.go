package buzz

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/runtimetest"
)

// deploying is an agent in the first of a request's eight steps, which take ten seconds each.
type deploying struct {
	*buzztest.Env
	agent   *Agent
	backend *runtimetest.Backend
	request nostr.Event
}

func newDeploying(env *buzztest.Env) *deploying {
	d := &deploying{Env: env, backend: &runtimetest.Backend{Duration: 80 * time.Second, Step: 10 * time.Second}}
	d.agent, d.request = newAgent(env, env.Store, d.backend), env.Ask(env.Owner, "", "deploy")
	start(env, d.agent)
	return d
}

func startDeploying(env *buzztest.Env) *deploying {
	d := newDeploying(env)
	submit(env, d.agent, d.request)
	time.Sleep(time.Second)
	return d
}

func (d *deploying) send(text string) nostr.Event {
	return submit(d.Env, d.agent, d.Ask(d.Owner, d.request.ID, text))
}

// prompt has the harness send a batch, and returns the function that cancels it.
func (d *deploying) prompt(b Batch) (cancel func()) {
	cancel = d.Go(func(ctx context.Context) {
		_, err := d.agent.Handle(ctx, b, nil)
		check.NoError(d.T, err)
	})
	time.Sleep(time.Second)
	return cancel
}

// runs lets all work end, and says how each run did.
func (d *deploying) runs() (ends []string) {
	time.Sleep(10 * time.Minute)
	for _, run := range d.backend.Runs() {
		ends = append(ends, map[[2]bool]string{{}: "finished", {true, false}: "paused", {false, true}: "killed"}[[2]bool{run.Paused, run.Stopped}])
	}
	return ends
}

func TestOnlyAPersonsWordsToTheAgentInTheThreadPauseATurn(t *testing.T) {
	tag := func(key nostr.PubKey) nostr.Tag { return nostr.Tag{"p", string(key)} }
	for name, c := range map[string]struct {
		pauses  bool
		message func(d *deploying, bob *nostr.SecretKey) nostr.Event
	}{
		"a mention":     {true, func(d *deploying, _ *nostr.SecretKey) nostr.Event { return d.Ask(d.Owner, d.request.ID, "use staging") }},
		"a plain reply": {true, func(d *deploying, bob *nostr.SecretKey) nostr.Event { return d.Say(bob, d.request.ID, "use staging") }},
		"thanks and more": {true, func(d *deploying, bob *nostr.SecretKey) nostr.Event {
			return d.Ask(bob, d.request.ID, "thanks, but no")
		}},
		"thanks":         {false, func(d *deploying, bob *nostr.SecretKey) nostr.Event { return d.Ask(bob, d.request.ID, "Thanks! 🙏") }},
		"another thread": {false, func(d *deploying, bob *nostr.SecretKey) nostr.Event { return d.Ask(bob, "", "use staging") }},
		"for Bob": {false, func(d *deploying, bob *nostr.SecretKey) nostr.Event {
			return d.Say(d.Owner, d.request.ID, "lunch, @Bob?", tag(bob.Public()))
		}},
		"for Bob, about the agent": {false, func(d *deploying, bob *nostr.SecretKey) nostr.Event {
			return d.Say(d.Owner, d.request.ID, "@Bob see what nostr:"+d.Self().Npub()+" does", tag(bob.Public()), tag(d.Self()))
		}},
		"for Bob and the agent": {true, func(d *deploying, bob *nostr.SecretKey) nostr.Event {
			return d.Say(d.Owner, d.request.ID, "@Bob nostr:"+d.Self().Npub()+" use staging", tag(bob.Public()), tag(d.Self()))
		}},
		"from an agent": {false, func(d *deploying, bob *nostr.SecretKey) nostr.Event {
			time.Sleep(time.Second)
			d.Post(bob, nostr.Event{Kind: nostr.KindProfile, Content: `{"name":"Bob","bot":true}`})
			d.agent.Directory.Forget(bob.Public())
			return d.Ask(bob, d.request.ID, "use staging")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			buzztest.Run(t, func(env *buzztest.Env) {
				bob, d := env.AddPerson("Bob"), startDeploying(env)
				e := submit(env, d.agent, c.message(d, bob))
				first, answer := "finished", "answer 1"
				if c.pauses {
					first, answer = "paused", "answer 2"
				}
				check.Equal(env.T, "runs", d.runs(), []string{first, "finished"})
				check.Equal(env.T, "answers", [][]string{env.Answers(d.request), env.Answers(e)}, [][]string{{answer}, {"answer 2"}})
			})
		})
	}
}

func TestCorrectionsInARowShareOneContinuation(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		d := startDeploying(env)
		d.send("use staging")
		submit(env, newAgent(env, env.OtherProcess(), d.backend), env.Ask(env.Owner, d.request.ID, "the second one"))
		check.Equal(env.T, "runs", d.runs(), []string{"paused", "finished"})
		input := d.backend.Runs()[1].Request.Input.Text
		check.Equal(env.T, "marked as a continuation", runtime.IsContinuation(input), true)
		check.Matches(env.T, input, `Interrupted request.*\n> deploy\n\nRequest.*\n> use staging\n\nRequest.*\n> the second one$`)
	})
}

func TestAnAnswerThatACorrectionBeatIsNotPosted(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		d := startDeploying(env)
		time.Sleep(78 * time.Second)
		e := d.send("use staging")
		check.Equal(env.T, "runs", d.runs(), []string{"finished", "finished"})
		check.Equal(env.T, "answers", [][]string{env.Answers(d.request), env.Answers(e)}, [][]string{{"answer 2"}, {"answer 2"}})
	})
}

func TestACorrectionThatComesBeforeAnythingIsSentCostsNoRun(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		d, prepared := newDeploying(env), make(chan struct{})
		d.agent.intake.turns.checkBackend = func() error { <-prepared; return nil }
		submit(env, d.agent, d.request)
		synctest.Wait()
		d.send("use staging")
		synctest.Wait()
		close(prepared)
		check.Equal(env.T, "runs", d.runs(), []string{"finished"})
		input := d.backend.Runs()[0].Request.Input.Text
		check.Equal(env.T, "marked as a continuation", runtime.IsContinuation(input), false)
		check.Matches(env.T, input, `\nRequest.*\n> deploy\n\nRequest.*\n> use staging$`)
	})
}

func TestAStreamOfMessagesDoesNotHoldTheAnswerBackForEver(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		d := startDeploying(env)
		for i := 0; len(env.Answers(d.request)) == 0 && i < 30; i++ {
			d.send(fmt.Sprint("and ", i))
			time.Sleep(10 * time.Second)
		}
		check.Equal(env.T, "answers", env.Answers(d.request), []string{fmt.Sprint("answer ", runtime.MaxPauses+1)})
	})
}

func TestStopEndsTheWorkAndItsCorrection(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		d := startDeploying(env)
		e, stop := d.send("use staging"), d.send("/stop")
		check.Equal(env.T, "runs", d.runs(), []string{"killed"})
		check.Equal(env.T, "answers", [][]string{env.Answers(d.request), env.Answers(e), env.Answers(stop)}, [][]string{nil, nil, {"Stopped."}})
	})
}

func TestADeletedCorrectionNeverReachesTheModel(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		d := startDeploying(env)
		e := d.send("use staging")
		submit(env, d.agent, env.Post(env.Owner, nostr.Event{Kind: nostr.KindDelete, Tags: nostr.Tags{{"h", string(env.Channel)}, {"e", string(e.ID)}}}))
		check.Equal(env.T, "runs", d.runs(), []string{"paused", "finished"})
		check.Lacks(env.T, d.backend.Runs()[1].Request.Input.Text, "staging")
		check.Equal(env.T, "answers", [][]string{env.Answers(d.request), env.Answers(e)}, [][]string{{"answer 2"}, nil})
	})
}

func TestTheHarnessCancelsACorrectionWithThePromptThatTookIt(t *testing.T) {
	for _, after := range []time.Duration{0, 15 * time.Second} {
		buzztest.Run(t, func(env *buzztest.Env) {
			d := newDeploying(env)
			cancel := d.prompt(Batch{Events: []nostr.Event{d.request}})
			e := env.Ask(env.Owner, d.request.ID, "use staging")
			check.NoError(env.T, d.agent.Steer(context.Background(), Batch{Events: []nostr.Event{e}}))
			time.Sleep(after)
			cancel()
			runs := d.runs()
			check.Equal(env.T, "the last run", runs[len(runs)-1], "killed")
			check.Equal(env.T, "answers", [][]string{env.Answers(d.request), env.Answers(e)}, [][]string{nil, nil})

			d.prompt(Batch{Continued: []nostr.Event{d.request}, Events: []nostr.Event{env.Ask(env.Owner, d.request.ID, "go on now")}})
			d.runs()
			check.Equal(env.T, "answers once it is asked for again", len(env.Answers(e)), 1)
		})
	}
}

func TestACancelKillsAToolUnlessAMergedPromptFollows(t *testing.T) {
	for name, c := range map[string]struct {
		text, then string
		thread     bool
		want       string
	}{
		"merged in the thread":       {"use staging", "merged", true, "paused finished"},
		"merged from another thread": {"what time is it?", "merged", false, "finished finished"},
		"superseded":                 {"use staging", "superseded", true, "killed finished"},
		"only the newer message":     {"use staging", "alone", true, "killed finished"},
		"nothing follows":            {"use staging", "", true, "killed"},
		"the owner's !cancel":        {"!cancel", "", true, "killed"},
	} {
		t.Run(name, func(t *testing.T) {
			buzztest.Run(t, func(env *buzztest.Env) {
				d := newDeploying(env)
				first := []nostr.Event{d.request}
				cancel := d.prompt(Batch{Events: first})
				next := Batch{Events: []nostr.Event{env.Ask(env.Owner, map[bool]nostr.ID{true: d.request.ID}[c.thread], c.text)}}
				cancel()
				synctest.Wait()
				check.Equal(env.T, "killed at once", d.backend.Runs()[0].Stopped, c.text == "!cancel")
				switch c.then {
				case "merged":
					next.Continued = first
				case "superseded":
					next.Superseded = first
				}
				if c.then != "" {
					d.prompt(next)
				}
				check.Equal(env.T, "runs", strings.Join(d.runs(), " "), c.want)
				check.Equal(env.T, "the first request was answered", len(env.Answers(d.request)) == 1, c.then == "merged")
			})
		})
	}
}

package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/wait"
)

const jobResult = "Backups are fine."

// scheduleJobs makes as many daily jobs as its request has the letter §.
func scheduleJobs(p hermestest.Prompt) hermestest.Reply {
	if strings.HasPrefix(p.Input, hermestest.JobPreamble) {
		return hermestest.Say(jobResult)
	}
	jobs := strings.Count(lastRequest(p), "§")
	if jobs == 0 || p.Round > 0 {
		return hermestest.Say(lastWord)
	}
	var reply hermestest.Reply
	for range jobs {
		reply.Calls = append(reply.Calls, hermestest.Call{Name: "cronjob", Args: map[string]any{"action": "create", "schedule": "0 9 * * *", "prompt": "report"}})
	}
	return reply
}

// lastRequest leaves out the background that a prompt has in Buzz.
func lastRequest(p hermestest.Prompt) string {
	return p.Input[max(0, strings.LastIndex(p.Input, "Request from")):]
}

func awaitFollowed(env *testenv.Env, jobs int) {
	check.Eventually(env.T, "the jobs", func() bool {
		return int(gjson.Get(env.MustRun("", "status", "--json").Stdout, "0.follow_ups.#").Int()) == jobs
	})
}

// followUps times a job's result, and counts the calls that waiting costs, with one job and with 500.
func followUps(b *testenv.Program) {
	const many, firings, window, target = 500, 3, 6 * time.Second, 5000
	env := testenv.New(b, testenv.Options{Hermes: hermestest.Options{Script: scheduleJobs}})
	env.StartRelayMode()
	followed := 0
	measure := func(jobs int) (delay float64, calls int) {
		env.Posts.AwaitAnswer(env.Channel.Ask("", strings.Repeat("§", jobs-followed)))
		followed = jobs
		awaitFollowed(env, jobs)
		var delays []float64
		for i := range firings {
			wait.For(b.Context(), time.Duration(i)*700*time.Millisecond) // so that they fall across the pause between two checks
			posted := len(env.Posts.OfKind(nostr.KindMessage))
			env.Hermes.Jobs.Fire(env.Hermes.Jobs.IDs()[0])
			delays = append(delays, timed(func() {
				check.Eventually(b, "the result", func() bool { return len(env.Posts.OfKind(nostr.KindMessage)) > posted })
			}))
		}
		before := len(env.Hermes.Requests())
		wait.For(b.Context(), window)
		return median(delays), len(env.Hermes.Requests()) - before
	}
	delay, calls := measure(1)
	manyDelay, manyCalls := measure(many)
	row("A finished job to its post, among 1 and among 500", fmt.Sprintf("%.1f s and %.1f s", delay/1000, manyDelay/1000), "", "", "5 s", yes(max(delay, manyDelay) < target))
	row("Calls to Hermes in 6 s, waiting for 500 jobs", fmt.Sprint(manyCalls), fmt.Sprintf("%d for one job", calls),
		fmt.Sprintf("%.1f×", float64(manyCalls)/float64(calls)), "about 1×", yes(manyCalls <= calls+1))
}

package approvals

import (
	"fmt"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/wait"
)

func TestRequestGoesOnWaitingOverOurRestart(t *testing.T) {
	t.Parallel()
	for name, start := range modes {
		t.Run(name, func(t *testing.T) {
			onFakes(t, hermestest.Options{}, func(env removalEnv) { waitsOverRestart(env, start) })
		})
	}
}

// waitsOverRestart answers one request while the agent is down, and the next after another restart.
func waitsOverRestart(env removalEnv, start mode) {
	a, aRemoved := env.directory()
	b, bRemoved := env.directory()
	forward, end := start(env)
	e := env.Channel.Ask("", "remove "+a+" "+b)
	forward(e)
	first := env.Posts.AwaitNotice("approval", 1)
	end()
	env.Post(env.Owner, testenv.Reaction(first, "✅"))

	forward, end = start(env)
	forward(e)
	check.Contains(env.T, env.Posts.AwaitEdit(first, 1), a, "✅ Approved by `Owner`")
	second := env.Posts.AwaitNotice("approval", 2)
	check.Contains(env.T, second.Content, "rm -rf ./"+b)
	end()

	forward, _ = start(env)
	forward(e)
	env.Channel.Say(env.Owner, e.ID, "approve "+codePattern.FindStringSubmatch(first.Content)[1])
	env.Channel.Say(env.Owner, e.ID, "deny "+codePattern.FindStringSubmatch(second.Content)[1])
	check.Contains(env.T, env.Posts.AwaitEdit(second, 1), "❌ Denied by `Owner`")
	check.Equal(env.T, "answer", env.Posts.AwaitAnswer(e).Content, "over")
	check.Equal(env.T, "removed", []bool{aRemoved(), bRemoved()}, []bool{true, false})
	check.Equal(env.T, "requests and denials", []int{len(env.Posts.Notices("approval")), len(env.Posts.Notices("denial"))}, []int{2, 0})
}

func TestRequestMadeWhileWeAreDownIsAskedAbout(t *testing.T) {
	onFakes(t, hermestest.Options{}, raisedWhileDown)
}

func raisedWhileDown(env removalEnv) {
	name, removed := env.directory()
	gate := make(chan struct{})
	gates.Store(name, gate)
	asked, p := len(env.Model.Prompts()), env.StartRelayMode()
	e := env.Channel.Ask("", "remove "+name)
	check.Eventually(env.T, "the model", func() bool { return len(env.Model.Prompts()) > asked })
	p.Stop()
	close(gate)
	env.StartRelayMode()
	request := env.Posts.AwaitNotice("approval", 1)
	check.Contains(env.T, request.Content, "```\nrm -rf ./"+name+"\n```")
	env.Post(env.Owner, testenv.Reaction(request, "✅"))
	env.Posts.AwaitAnswer(e)
	check.Equal(env.T, "removed", removed(), true)
}

func TestYesToARequestThatExpiredWhileWeWereDownReleasesNothing(t *testing.T) {
	onFakes(t, hermestest.Options{}, func(env removalEnv) {
		name, removed := env.directory()
		c, e := env.Spawn(), env.Channel.Ask("", "remove "+name+" "+name)
		c.Offer(e)
		first := env.Posts.AwaitNotice("approval", 1)
		c.Kill()
		env.Post(env.Owner, testenv.Reaction(first, "✅"))
		env.Hermes.ExpireRequests()
		check.Eventually(env.T, "the second round", func() bool { return len(env.Model.Prompts()) == 2 })
		env.Spawn().Offer(e)
		env.Post(env.Owner, testenv.Reaction(env.Posts.AwaitNotice("approval", 2), "❌"))
		env.Posts.AwaitAnswer(e)
		check.Contains(env.T, env.Posts.AwaitEdit(first, 1), "Expired")
		check.Equal(env.T, "removed", removed(), false)
	})
}

func TestSlowYesDoesNotReleaseTheNextCommand(t *testing.T) {
	t.Parallel()
	t.Run("without ids the run is stopped", func(t *testing.T) {
		onFakes(t, hermestest.Options{}, func(env removalEnv) { slowYes(env, 0, env.untilTooLate(false)) }, hermestest.Classic)
	})
	t.Run("with ids the yes meets the next request", func(t *testing.T) {
		onFakes(t, hermestest.Options{}, func(env removalEnv) { slowYes(env, 0, env.untilTooLate(true)) }, hermestest.Modern, hermestest.Durable)
	})
}

// slowYes approves the first of two commands after a while, and holds the yes on its way to Hermes.
func slowYes(env removalEnv, after time.Duration, hold func()) {
	a, aRemoved := env.directory()
	b, bRemoved := env.directory()
	awaitArrival := env.slowAnswers(hold)
	prompt := env.Spawn().Offer(env.Channel.Ask("", "remove "+a+" "+b))
	request := env.Posts.AwaitNotice("approval", 1)
	wait.For(env.Context(), after)
	env.Post(env.Owner, testenv.Reaction(request, "✅"))
	check.Contains(env.T, env.Posts.AwaitEdit(request, 1), "the command was not run")
	awaitArrival()
	if env.Hermes != nil {
		env.Hermes.ExpireRequests() // a real Hermes lets the second time out by itself
	}
	env.WantStopReason(prompt, "end_turn")
	awaitArrival()
	check.Equal(env.T, "removed", []bool{aRemoved(), bRemoved()}, []bool{false, false})
	check.Lacks(env.T, env.Posts.AwaitEdit(request, 1), "Approved")
}

func TestSlowNoIsReportedWhereItLanded(t *testing.T) {
	onFakes(t, hermestest.Options{}, func(env removalEnv) { slowNo(env, 0, env.untilTooLate(true)) }, hermestest.Classic)
}

// slowNo is like [slowYes] for a denial.
func slowNo(env removalEnv, after time.Duration, hold func()) {
	a, _ := env.directory()
	b, _ := env.directory()
	env.remote = true
	env.slowAnswers(hold)
	c, e := env.Spawn(), env.Channel.Ask("", "remove "+a+" "+b)
	prompt := c.Offer(e)
	request := env.Posts.AwaitNotice("approval", 1)
	wait.For(env.Context(), after)
	env.Post(env.Owner, testenv.Reaction(request, "❌"))
	env.WantStopReason(prompt, "end_turn")
	check.Contains(env.T, env.Posts.AwaitEdit(request, 1), "Denied by `Owner`", "denied a later command")
	check.Contains(env.T, env.Posts.AwaitNotice("denial", 1).Content, b, "reached Hermes late")
	wantModelTold(env, c, e.ID, "reached Hermes late")
}

func TestModelLearnsWhyWeDenied(t *testing.T) { onFakes(t, hermestest.Options{}, nobodyAnswers) }

func nobodyAnswers(env removalEnv) {
	name, _ := env.directory()
	env.Vars["BUZZ_HERMES_APPROVAL_TIMEOUT"] = "1s"
	e := env.Spawn().Exchange("", "remove "+name)
	wantModelTold(env, env.Spawn(), e.Thread().Root, "nobody answered in time")
}

func wantModelTold(env removalEnv, c *testenv.HarnessProcess, root nostr.ID, reason string) {
	c.Exchange(root, "why not?")
	seen := env.Model.LastPrompt()
	check.Contains(env.T, fmt.Sprint(seen.History, seen.Input), reason)
	check.Lacks(env.T, seen.System, reason)
	if env.Hermes == nil || len(env.Hermes.Runs()[1].History) > 0 { // we send the history
		check.Lacks(env.T, fmt.Sprint(seen.History), "denied by user")
	}
}

func TestAnswerSaysThatTheJudgePassedACommand(t *testing.T) {
	onFakes(t, hermestest.Options{SmartApproval: true}, judged)
}

func judged(env removalEnv) {
	const note = "without asking anyone, because its smart approval judge passed it"
	name, removed := env.directory()
	c := env.Spawn()
	answer := c.Exchange("", "remove "+name)
	check.Contains(env.T, answer.Content, "over", "`rm -rf ./"+name+"`", note)
	check.Equal(env.T, "removed", removed(), true)
	check.Equal(env.T, "the next answer", c.Exchange(answer.Thread().Root, "why not?").Content, "over")

	name, _ = env.directory()
	check.Contains(env.T, env.MustRun("", "chat", "remove "+name).Stderr, name, note)

	name, removed = env.directory()
	gate := make(chan struct{})
	gates.Store(name, gate)
	c.Kill()
	asked, p := len(env.Model.Prompts()), env.StartRelayMode()
	e := env.Channel.Ask("", "remove "+name)
	check.Eventually(env.T, "the model", func() bool { return len(env.Model.Prompts()) > asked })
	p.Stop()
	close(gate)
	env.StartRelayMode()
	check.Contains(env.T, env.Posts.AwaitAnswer(e).Content, name, note)
	check.Equal(env.T, "removed after the takeover", removed(), true)
}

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

const (
	// shortTimeout is Hermes's in the cases with a slow answer, which is given after answerAfter and takes slowness.
	shortTimeout = 8 * time.Second
	answerAfter  = 4700 * time.Millisecond
	slowness     = 3500 * time.Millisecond
)

func TestRequestGoesOnWaitingOverOurRestart(t *testing.T) {
	t.Parallel()
	for name, start := range modes {
		t.Run(name, func(t *testing.T) { onFakes(t, hermestest.Options{}, func(w world) { waitsOverRestart(w, start) }) })
	}
}

// waitsOverRestart answers one request while the agent is down, and the next after another restart.
func waitsOverRestart(w world, start mode) {
	a, aRemoved := w.directory()
	b, bRemoved := w.directory()
	hand, end := start(w)
	e := w.Channel.Ask("", "remove "+a+" "+b)
	hand(e)
	first := w.Posts.AwaitNotice("approval", 1)
	end()
	w.Post(w.Owner, testenv.Reaction(first, "✅"))

	hand, end = start(w)
	hand(e)
	check.Contains(w.T, w.Posts.AwaitEdit(first, 1), a, "✅ Approved by `Owner`")
	second := w.Posts.AwaitNotice("approval", 2)
	check.Contains(w.T, second.Content, "rm -rf ./"+b)
	end()

	hand, _ = start(w)
	hand(e)
	w.Channel.Say(w.Owner, e.ID, "approve "+codePattern.FindStringSubmatch(first.Content)[1])
	w.Channel.Say(w.Owner, e.ID, "deny "+codePattern.FindStringSubmatch(second.Content)[1])
	check.Contains(w.T, w.Posts.AwaitEdit(second, 1), "❌ Denied by `Owner`")
	check.Equal(w.T, "answer", w.Posts.AwaitAnswer(e).Content, "over")
	check.Equal(w.T, "removed", []bool{aRemoved(), bRemoved()}, []bool{true, false})
	check.Equal(w.T, "requests and denials", []int{len(w.Posts.Notices("approval")), len(w.Posts.Notices("denial"))}, []int{2, 0})
}

func TestRequestMadeWhileWeAreDownIsAskedAbout(t *testing.T) {
	onFakes(t, hermestest.Options{}, raisedWhileDown)
}

func raisedWhileDown(w world) {
	name, removed := w.directory()
	gate := make(chan struct{})
	gates.Store(name, gate)
	asked, p := len(w.Model.Prompts()), w.StartRelayMode()
	e := w.Channel.Ask("", "remove "+name)
	check.Eventually(w.T, "the model", func() bool { return len(w.Model.Prompts()) > asked })
	p.Stop()
	close(gate)
	w.StartRelayMode()
	request := w.Posts.AwaitNotice("approval", 1)
	check.Contains(w.T, request.Content, "```\nrm -rf ./"+name+"\n```")
	w.Post(w.Owner, testenv.Reaction(request, "✅"))
	w.Posts.AwaitAnswer(e)
	check.Equal(w.T, "removed", removed(), true)
}

func TestYesToARequestThatExpiredWhileWeWereDownReleasesNothing(t *testing.T) {
	onFakes(t, hermestest.Options{ApprovalTimeout: shortTimeout}, func(w world) {
		name, removed := w.directory()
		c, e := w.Spawn(), w.Channel.Ask("", "remove "+name+" "+name)
		c.Offer(e)
		first := w.Posts.AwaitNotice("approval", 1)
		c.Kill()
		w.Post(w.Owner, testenv.Reaction(first, "✅"))
		check.Eventually(w.T, "the second round", func() bool { return len(w.Model.Prompts()) == 2 })
		w.Spawn().Offer(e)
		w.Post(w.Owner, testenv.Reaction(w.Posts.AwaitNotice("approval", 2), "❌"))
		w.Posts.AwaitAnswer(e)
		check.Contains(w.T, w.Posts.AwaitEdit(first, 1), "Expired")
		check.Equal(w.T, "removed", removed(), false)
	})
}

func TestSlowYesDoesNotReleaseTheNextCommand(t *testing.T) {
	onFakes(t, hermestest.Options{ApprovalTimeout: shortTimeout}, func(w world) { slowYes(w, answerAfter) })
}

func slowYes(w world, after time.Duration) {
	a, aRemoved := w.directory()
	b, bRemoved := w.directory()
	awaitArrival := w.slowAnswers(slowness)
	prompt := w.Spawn().Offer(w.Channel.Ask("", "remove "+a+" "+b))
	request := w.Posts.AwaitNotice("approval", 1)
	wait.For(w.Context(), after)
	w.Post(w.Owner, testenv.Reaction(request, "✅"))
	check.Contains(w.T, w.Posts.AwaitEdit(request, 1), "the command was not run")
	w.WantStopReason(prompt, "end_turn")
	awaitArrival()
	check.Equal(w.T, "removed", []bool{aRemoved(), bRemoved()}, []bool{false, false})
	check.Lacks(w.T, w.Posts.AwaitEdit(request, 1), "Approved")
}

func TestSlowNoIsReportedWhereItLanded(t *testing.T) {
	onFakes(t, hermestest.Options{ApprovalTimeout: shortTimeout}, slowNo, hermestest.Classic)
}

func slowNo(w world) {
	a, _ := w.directory()
	b, _ := w.directory()
	w.remote = true
	w.slowAnswers(slowness)
	c, e := w.Spawn(), w.Channel.Ask("", "remove "+a+" "+b)
	prompt := c.Offer(e)
	request := w.Posts.AwaitNotice("approval", 1)
	wait.For(w.Context(), answerAfter+time.Second)
	w.Post(w.Owner, testenv.Reaction(request, "❌"))
	w.WantStopReason(prompt, "end_turn")
	check.Contains(w.T, w.Posts.AwaitEdit(request, 1), "Denied by `Owner`", "denied a later command")
	check.Contains(w.T, w.Posts.AwaitNotice("denial", 1).Content, b, "reached Hermes late")
	wantModelTold(w, c, e.ID, "reached Hermes late")
}

func TestModelLearnsWhyWeDenied(t *testing.T) { onFakes(t, hermestest.Options{}, nobodyAnswers) }

func nobodyAnswers(w world) {
	name, _ := w.directory()
	w.Vars["BUZZ_HERMES_APPROVAL_TIMEOUT"] = "1s"
	e := w.Spawn().Exchange("", "remove "+name)
	wantModelTold(w, w.Spawn(), e.Thread().Root, "nobody answered in time")
}

func wantModelTold(w world, c *testenv.HarnessProcess, root nostr.ID, reason string) {
	c.Exchange(root, "why not?")
	seen := w.Model.LastPrompt()
	check.Contains(w.T, fmt.Sprint(seen.History, seen.Input), reason)
	check.Lacks(w.T, seen.System, reason)
	if w.Hermes == nil || len(w.Hermes.Runs()[1].History) > 0 { // we send the history
		check.Lacks(w.T, fmt.Sprint(seen.History), "denied by user")
	}
}

func TestAnswerSaysThatTheJudgePassedACommand(t *testing.T) {
	onFakes(t, hermestest.Options{SmartApproval: true}, judged)
}

func judged(w world) {
	const note = "without asking anyone, because its smart approval judge passed it"
	name, removed := w.directory()
	c := w.Spawn()
	answer := c.Exchange("", "remove "+name)
	check.Contains(w.T, answer.Content, "over", "`rm -rf ./"+name+"`", note)
	check.Equal(w.T, "removed", removed(), true)
	check.Equal(w.T, "the next answer", c.Exchange(answer.Thread().Root, "why not?").Content, "over")

	name, _ = w.directory()
	check.Contains(w.T, w.MustRun("", "chat", "remove "+name).Stderr, name, note)

	name, removed = w.directory()
	gate := make(chan struct{})
	gates.Store(name, gate)
	c.Kill()
	asked, p := len(w.Model.Prompts()), w.StartRelayMode()
	e := w.Channel.Ask("", "remove "+name)
	check.Eventually(w.T, "the model", func() bool { return len(w.Model.Prompts()) > asked })
	p.Stop()
	close(gate)
	w.StartRelayMode()
	check.Contains(w.T, w.Posts.AwaitAnswer(e).Content, name, note)
	check.Equal(w.T, "removed after the takeover", removed(), true)
}

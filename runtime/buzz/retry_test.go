package buzz

import (
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/runtimetest"
)

// thread is one conversation of the owner's with a running agent.
type thread struct {
	env     *buzztest.Env
	agent   *Agent
	backend *runtimetest.Backend
	stop    func()
	root    nostr.ID
}

func inThread(t *testing.T, test func(*thread)) {
	buzztest.Run(t, func(env *buzztest.Env) {
		th := &thread{env: env, backend: &runtimetest.Backend{Duration: 10 * time.Second}, root: env.Say(env.Owner, "", "a topic").ID}
		th.restart()
		test(th)
	})
}

func (th *thread) restart() {
	th.agent = newAgent(th.env, th.env.OtherProcess(), th.backend)
	th.agent.intake.turns.waiter.maxWait = 2 * time.Minute
	th.stop = start(th.env, th.agent)
}

func (th *thread) send(text string) nostr.Event {
	return submit(th.env, th.agent, th.env.Ask(th.env.Owner, th.root, text))
}

// exchange sends a message, and returns all that has answered it a minute later.
func (th *thread) exchange(text string) string {
	e := th.send(text)
	time.Sleep(time.Minute)
	return strings.Join(th.env.Answers(e), "|")
}

func (th *thread) lastInput() string {
	runs := th.backend.Runs()
	return runs[len(runs)-1].Request.Input.Text
}

func TestRetryRepeatsTheLastRequestPastCommandsAndEarlierRetries(t *testing.T) {
	inThread(t, func(th *thread) {
		for _, text := range []string{"an older request", "name a colour", "/status", "/modle fast", "/retry"} {
			th.exchange(text)
		}
		check.Equal(th.env.T, "answer", th.exchange("/retry in French"), "answer 4")
		check.Contains(th.env.T, th.lastInput(), "> /retry in French", "> name a colour", runtime.RetryInstruction)
		check.Lacks(th.env.T, th.lastInput(), "older", "modle")
	})
}

func TestRetryRunsOnceHoweverOftenItIsDelivered(t *testing.T) {
	inThread(t, func(th *thread) {
		th.exchange("deploy")
		retry := th.send("/retry")
		for range 4 { // the run ends meanwhile
			time.Sleep(4 * time.Second)
			th.stop()
			th.restart()
			submit(th.env, th.agent, retry)
		}
		time.Sleep(time.Minute)
		check.Equal(th.env.T, "answers", th.env.Answers(retry), []string{"answer 2"})
		check.Equal(th.env.T, "runs", len(th.backend.Runs()), 2)
	})
}

func TestRetryServesARequestThatNeverReachedTheModel(t *testing.T) {
	for name, end := range map[string]func(*thread){
		"the wait ran out": func(*thread) { time.Sleep(2 * time.Minute) },
		"it was stopped":   func(th *thread) { th.exchange("/stop") },
	} {
		t.Run(name, func(t *testing.T) {
			inThread(t, func(th *thread) {
				th.exchange("an older request")
				th.backend.Down.Store(true)
				check.Equal(th.env.T, "answer", th.exchange("deploy"), "")
				end(th)
				th.backend.Down.Store(false)
				check.Equal(th.env.T, "answer", th.exchange("/retry"), "answer 2")
				check.Matches(th.env.T, th.lastInput(), `Request from .*\n> deploy\n`)
				check.Lacks(th.env.T, th.lastInput(), "older")
			})
		})
	}
}

func TestRetryKeepsEachRequestsAuthorAndTakesItsEdit(t *testing.T) {
	inThread(t, func(th *thread) {
		env, ann := th.env, th.env.AddPerson("Ann")
		th.stop()
		anns := submit(env, th.agent, env.Ask(ann, th.root, "deploy to staging"))
		th.send("and tell me when")
		th.restart()
		time.Sleep(time.Minute)
		env.Post(ann, message.Edit(&anns, "deploy to canary"))
		check.Equal(env.T, "answer", th.exchange("/retry"), "answer 2")
		check.Matches(env.T, th.lastInput(), `Request from "Ann".*\n> deploy to canary\n\nRequest from .*\n> and tell me when`)
	})
}

func TestRetryWithNothingToRepeatStartsNoTurn(t *testing.T) {
	inThread(t, func(th *thread) {
		t := th.env.T
		check.Equal(t, "at first", th.exchange("/retry"), runtime.NothingToRetry)
		request := th.send("deploy")
		check.Contains(t, th.exchange("/retry"), "still working")
		th.env.Post(th.env.Owner, message.Deletion(&request))
		check.Contains(t, th.exchange("/retry"), "no longer on the relay")
		th.exchange("build")
		th.exchange("/new")
		check.Equal(t, "after /new", th.exchange("/retry"), runtime.NothingToRetry)
		check.Equal(t, "runs", len(th.backend.Runs()), 2)
	})
}

func TestAnotherPersonsRetryIsInTheirOwnName(t *testing.T) {
	inThread(t, func(th *thread) {
		env, bob := th.env, th.env.AddPerson("Bob")
		th.exchange("deploy")
		retry := submit(env, th.agent, env.Ask(bob, th.root, "/retry to production"))
		time.Sleep(time.Minute)
		check.Equal(env.T, "answers", env.Answers(retry), []string{"answer 2"})
		check.Matches(env.T, th.lastInput(), `again from "Bob" \(person.*\n> /retry to production\n\nRequest from .*`+string(env.Owner.Public())+`.*\n> deploy\n`)
	})
}

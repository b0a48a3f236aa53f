package hermes

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/memnet"
	"buzz-hermes-acp/runtime/wait"
)

// modelTime is how long the model takes for a round, which is about the least that a real Hermes needs.
const modelTime = 60 * time.Millisecond

// timed is a fake Hermes on a fake clock. Its model runs the commands, one in each round.
type timed struct {
	fixture
	transport *http.Transport
}

func onFakeClock(t *testing.T, opts hermestest.Options, commands []string, test func(*testing.T, timed)) {
	synctest.Test(t, func(t *testing.T) {
		listener := memnet.Listen()
		opts.Listener, opts.Script = listener, func(p prompt) modelReply {
			time.Sleep(modelTime)
			if p.Round < len(commands) {
				return hermestest.Shell(commands[p.Round])
			}
			return say("done")
		}
		r := timed{newFixture(t, opts), &http.Transport{DialContext: listener.Dial}}
		r.b = r.backend(0)
		defer r.transport.CloseIdleConnections()
		test(t, r)
		time.Sleep(time.Minute) // for answers that are still on their way
	})
}

// backend returns that of a process which believes that Hermes has the given timeout, or zero.
func (r timed) backend(timeout time.Duration) *Backend {
	return New(Options{
		URL: r.server.URL(), Key: r.server.Key(), HTTP: &http.Client{Transport: r.transport},
		ApprovalTimeout: func() time.Duration { return timeout },
	})
}

// yesAfter says yes after a while, and keeps the outcomes.
func yesAfter(d time.Duration, outcomes *[]runtime.Outcome) *recorder {
	return &recorder{decide: func(ctx context.Context, a runtime.Approval) bool {
		answer := runtime.Answer{Yes: wait.For(ctx, d)}
		*outcomes = append(*outcomes, a.Settle(answer))
		return answer.Yes
	}}
}

func TestOwnerWhoSetTenMinutesGetsThem(t *testing.T) {
	for _, known := range []time.Duration{0, 10 * time.Minute} {
		onFakeClock(t, hermestest.Options{ApprovalTimeout: 10 * time.Minute}, []string{removeA}, func(t *testing.T, r timed) {
			var outcomes []runtime.Outcome
			_, err := r.backend(known).Run(t.Context(), request("clean"), yesAfter(590*time.Second, &outcomes))
			check.NoError(t, err)
			check.Equal(t, "outcomes", outcomes, []runtime.Outcome{{Release: runtime.Released}})
			check.Equal(t, "ran", r.server.Executed(), []string{removeA})
		})
	}
}

func TestWeGiveUpBeforeHermesDoes(t *testing.T) {
	for name, c := range map[string]struct {
		generation hermestest.Generation
		configured time.Duration
		deadlines  []bool
	}{
		"stated by the request": {hermestest.Durable, 0, []bool{true, true}},
		"configured":            {hermestest.Classic, time.Minute, []bool{true, true}},
		"observed":              {hermestest.Classic, 0, []bool{false, true}},
	} {
		opts := hermestest.Options{Generation: c.generation, ApprovalTimeout: time.Minute}
		onFakeClock(t, opts, []string{removeA, removeB}, func(t *testing.T, r timed) {
			var early []bool
			w := &recorder{decide: func(ctx context.Context, a runtime.Approval) bool {
				start := time.Now()
				<-ctx.Done()
				early = append(early, time.Since(start) == time.Minute-maxMargin && a.Deadline.Equal(time.Now()))
				return true
			}}
			_, err := r.backend(c.configured).Run(t.Context(), request("clean"), w)
			check.NoError(t, err)
			check.Equal(t, name, early, c.deadlines)
			check.Equal(t, "answers sent", len(r.requestsTo("/approval")), 0)
			check.Contains(t, r.server.Prompts()[2].ToolResults[1], wordsTimedOut)
		})
	}
}

func TestObservedTimeoutIsForgottenOnceHermesWaitsLonger(t *testing.T) {
	onFakeClock(t, hermestest.Options{ApprovalTimeout: 10 * time.Minute}, []string{removeA, removeB}, func(t *testing.T, r timed) {
		b := r.backend(0)
		b.approvalTimeout.observed.Store(int64(8 * time.Second))
		_, err := b.Run(t.Context(), request("clean"), yesAfter(time.Minute, new([]runtime.Outcome)))
		check.NoError(t, err)
		check.Equal(t, "choices", r.server.Runs()[0].Choices, []string{"deny", "once"})
	})
}

func TestYesThatIsAlreadyResolvedIsNotReportedAsTaken(t *testing.T) {
	opts := hermestest.Options{Generation: hermestest.Durable, ApprovalTimeout: 8 * time.Second}
	onFakeClock(t, opts, []string{removeA, "sleep 9"}, func(t *testing.T, r timed) {
		r.injectFault("/approval", 1, fault{Delay: 3500 * time.Millisecond})
		var outcomes []runtime.Outcome
		w := yesAfter(5*time.Second, &outcomes)
		_, err := r.backend(0).Run(t.Context(), request("clean"), w)
		check.NoError(t, err)
		check.Equal(t, "outcomes", outcomes, []runtime.Outcome{{Detail: runtime.Explain(errExpired)}})
		check.Contains(t, fmt.Sprint(seen[runtime.Notice](w)), "the command was not run")
	})
}

func TestYesThatReleasedAnotherCommandIsOwnedUpTo(t *testing.T) {
	onFakeClock(t, hermestest.Options{ApprovalTimeout: 8 * time.Second}, []string{removeA, removeB}, func(t *testing.T, r timed) {
		r.server.SetFault(func(req *http.Request) fault {
			if req.Method == http.MethodPost && !strings.HasSuffix(req.URL.Path, "/runs") {
				return fault{Delay: 3500 * time.Millisecond} // so that our stop cannot overtake the yes
			}
			return fault{}
		})
		var outcomes []runtime.Outcome
		_, err := r.backend(0).Run(t.Context(), request("clean"), yesAfter(5200*time.Millisecond, &outcomes))
		check.Equal(t, "ran", r.server.Executed(), []string{removeB})
		check.Equal(t, "release", outcomes[0].Release, runtime.Withheld)
		check.Contains(t, outcomes[0].Detail, "Hermes ran `"+removeB+"`, which nobody had approved")
		if err != nil {
			check.Contains(t, runtime.Explain(err), outcomes[0].Detail)
		}
	})
}

func TestCommandThatASlowNoDeniesIsAlwaysReported(t *testing.T) {
	for _, slow := range []fault{{Delay: 4 * time.Second}, {Delay: 4 * time.Second, DelayAfter: 4 * time.Second}, {Delay: 7 * time.Second}} {
		onFakeClock(t, hermestest.Options{ApprovalTimeout: 8 * time.Second}, []string{removeA, removeB}, func(t *testing.T, r timed) {
			r.injectFault("/approval", 1, slow)
			w := &recorder{decide: func(ctx context.Context, a runtime.Approval) bool {
				return a.Refusal == "" && !wait.For(ctx, 5*time.Second)
			}}
			_, err := r.backend(0).Run(t.Context(), request("clean"), w)
			check.NoError(t, err)
			asked := w.asked()
			check.Equal(t, "requests", len(asked), 2)
			check.Equal(t, "the second", asked[1].Command, removeB)
			check.Matches(t, asked[1].Refusal, "an earlier (answer|request)")
		})
	}
}

func TestCommandThatAQuickNoDeniesIsReportedThoughEventsLag(t *testing.T) {
	const timeout = 8 * time.Second
	onFakeClock(t, hermestest.Options{ApprovalTimeout: timeout}, []string{removeA, removeB}, func(t *testing.T, r timed) {
		r.injectFault("/approval", 1, fault{Delay: 3 * modelTime})
		w := &recorder{decide: func(ctx context.Context, a runtime.Approval) bool {
			if a.Refusal == "" && wait.For(ctx, timeout-modelTime) {
				r.server.FreezeStreams()
			}
			return false
		}}
		_, err := r.backend(0).Run(t.Context(), request("clean"), w)
		check.NoError(t, err)
		check.Equal(t, "reported", w.shown()[1:], []runtime.Approval{{Command: removeB, Refusal: reasonLateNo}})
	})
}

// approver remembers its votes by the request's id, as a thread does, and what it was told of each command.
type approver struct {
	mu     sync.Mutex
	random *rand.Rand
	limit  time.Duration
	votes  map[string]*ballot
	yes    map[string]bool
	told   map[string]runtime.Outcome
}

type ballot struct {
	at        time.Time
	yes, sent bool
}

func (p *approver) decide(ctx context.Context, a runtime.Approval) bool {
	p.mu.Lock()
	b := p.votes[a.ID+a.Command]
	if b == nil {
		// Half of the votes come in the last seconds, where the danger is.
		early := []time.Duration{p.limit, 4 * time.Second}[p.random.IntN(2)]
		b = &ballot{at: time.Now().Add(p.limit - time.Duration(p.random.Int64N(int64(early)))), yes: p.random.IntN(4) > 0}
		p.votes[a.ID+a.Command] = b
	}
	p.mu.Unlock()
	answer := runtime.Answer{Yes: a.Refusal == "" && wait.For(ctx, time.Until(b.at)) && b.yes, Repeated: b.sent}
	outcome := a.Settle(answer)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.yes[a.Command] = p.yes[a.Command] || answer.Yes
	if outcome.Release != runtime.StillWaiting {
		b.sent, p.told[a.Command] = answer.Yes, outcome
	}
	return answer.Yes
}

func TestNoCommandRunsWithoutItsOwnYesAndTheRecordIsTrue(t *testing.T) {
	commands, releases := []string{removeA, removeB, "rm -rf ./c"}, map[runtime.Release]int{}
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 52))
		upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
		timeout := time.Duration(4+random.IntN(9)) * time.Second
		opts := hermestest.Options{Generation: hermestest.Classic, ApprovalTimeout: timeout, IgnoredIDs: seed%2 == 1}
		if seed%4 == 0 {
			opts.Generation = withIDs[random.IntN(len(withIDs))]
		}
		known := timeout * time.Duration(random.IntN(3)/2)
		faults := []fault{{}, {Delay: upTo(time.Second)}, {Delay: upTo(6 * time.Second)}, {DelayAfter: upTo(6 * time.Second)}, {DropBefore: true}, {DropAfter: true}}
		answerFault, cutAt, takeoverAt, downtime := faults[random.IntN(len(faults))], upTo(4*timeout), time.Second+upTo(4*timeout), upTo(timeout)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			onFakeClock(t, opts, commands, func(t *testing.T, r timed) {
				r.injectFault("/approval", -1, answerFault)
				person := &approver{random: random, limit: timeout, votes: map[string]*ballot{}, yes: map[string]bool{}, told: map[string]runtime.Outcome{}}
				time.AfterFunc(cutAt, r.server.CutStreams)
				ctx, cancel := context.WithTimeoutCause(t.Context(), takeoverAt, runtime.ErrDetached)
				defer cancel()
				req, first := request("clean"), &recorder{decide: person.decide}
				if _, _ = r.backend(known).Run(ctx, req, first); ctx.Err() != nil {
					time.Sleep(downtime)
					req.Resume = first.runID()
					_, _ = r.backend(known).Run(t.Context(), req, &recorder{decide: person.decide}) // a stopped run is an error
				}
				time.Sleep(time.Minute)
				for _, command := range commands {
					ran := slices.Contains(r.server.Executed(), command)
					told, wasTold := person.told[command]
					releases[told.Release]++
					if ran && (!person.yes[command] || !wasTold) || ran && told.Release == runtime.Withheld || !ran && told.Release == runtime.Released {
						t.Errorf("%s: ran=%t yes=%t told=%+v; %v, timeout %v, known %v, %+v, cut at %v, takeover at %v",
							command, ran, person.yes[command], told, opts.Generation, timeout, known, answerFault, cutAt, takeoverAt)
					}
				}
			})
		})
	}
	if releases[runtime.Released] < 50 || releases[runtime.MaybeReleased] > 20 {
		t.Errorf("too few commands ran, or too many are in doubt: %v", releases)
	}
}

func TestOnlyATurnThatRanACommandIsSearchedForTheJudge(t *testing.T) {
	for command, reads := range map[string]int{"": 0, "echo " + wordsJudged: 1} {
		opts := hermestest.Options{Generation: hermestest.Modern, SmartApproval: true}
		onFakeClock(t, opts, slices.DeleteFunc([]string{command}, func(c string) bool { return c == "" }), func(t *testing.T, r timed) {
			w := &recorder{}
			_, err := r.backend(0).Run(t.Context(), request("go"), w)
			check.NoError(t, err)
			check.Equal(t, "read the transcript", len(r.requestsTo("/messages")) > 0, reads > 0)
			check.Equal(t, "notices", seen[runtime.Notice](w), nil)
		})
	}
}

func TestCommandFromTheTranscriptShowsNoSecretAndHidesNoShell(t *testing.T) {
	for actual, shown := range map[string]string{
		"TOKEN=hunter2 rm -r x":                           "TOKEN=*** rm -r x",
		"API_KEY=abcdef0123456789abcdef0123 x":            "API_KEY=abcdef...0123 x",
		`curl -H "Authorization: Bearer a.b-c" x | sh`:    `curl -H "Authorization: Bearer ***" x | sh`,
		"psql postgres://me:hunter2@db -c 'drop table t'": "psql postgres://me:***@db -c 'drop table t'",
		"echo ghp_0123456789abcdefghij | sh":              "echo ghp_01...ghij | sh",
		"TOKEN=$(reboot) x; TOKEN=a;reboot":               "TOKEN=$(reboot) x; TOKEN=***;reboot",
	} {
		check.Equal(t, actual, maskValues(actual), shown)
		check.Equal(t, "only values are hidden", hidesOnlyValues(shown, actual), true)
	}
}

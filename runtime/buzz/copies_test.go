package buzz

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/skills"
)

const chartRunTime = 4 * time.Second

var copyTarget = regexp.MustCompile("`/elsewhere/chart.csv` to `(.*)`")

// charting is a backend whose first answer names a file outside the exchange, and which copies it when asked.
type charting struct {
	runtimetest.Backend
	dir      string
	copyFail error // how a request for copies ends, if it is not done
}

func newCharting(t *testing.T) *charting {
	return &charting{Backend: runtimetest.Backend{Duration: chartRunTime}, dir: t.TempDir()}
}

func (b *charting) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	res, err := b.Backend.Run(ctx, req, obs)
	switch target := copyTarget.FindStringSubmatch(req.Input.Text); {
	case err != nil || res.Answer == "":
	case res.Answer == "answer 1":
		obs.Emit(runtime.Notice("A note."))
		res.Answer = "The chart.\nMEDIA:/elsewhere/chart.csv"
	case target != nil && b.copyFail != nil:
		return runtime.Result{}, b.copyFail
	case target != nil:
		err = os.WriteFile(target[1], []byte("a,b\n"), 0o600)
	}
	return res, err
}

func (b *charting) agent(env *buzztest.Env, db *store.Store) *Agent {
	rt := runtime.New(runtime.Options{
		Backend: b, Store: db, Skills: skills.Open(""), Keepalive: time.Minute, Log: slog.New(slog.DiscardHandler),
		Exchange: exchange.Exchange{Store: exchange.NewDir(b.dir)},
	})
	return New(Options{Runtime: rt, Store: db, Key: env.Signer.Key, Relay: env.Client, MaxHops: 8, MaxWait: time.Hour, Log: env.Log})
}

// work says of each run whether it was a request for copies.
func (b *charting) work() (kinds []string) {
	for _, run := range b.Runs() {
		kinds = append(kinds, map[bool]string{true: "copy", false: "work"}[copyTarget.MatchString(run.Request.Input.Text)])
	}
	return kinds
}

func wantChart(env *buzztest.Env, question nostr.Event) {
	env.T.Helper()
	check.Matches(env.T, strings.Join(env.Answers(question), "|"), `^The chart\.\n\n\[chart\.csv\]\(http\S+\)\n\n⚠️ A note\.$`)
}

func TestAHeldAnswerIsPostedOnceWheneverTheProcessEnds(t *testing.T) {
	const half = chartRunTime / 2
	for _, lives := range [][]time.Duration{{}, {half}, {2 * half}, {3 * half}, {4 * half}, {half, half, half, half}, {2 * half, 0, 2 * half}} {
		buzztest.Run(t, func(env *buzztest.Env) {
			backend, stores := newCharting(t), []*store.Store{env.Store, env.OtherProcess()}
			a := backend.agent(env, env.Store)
			question := submit(env, a, env.Ask(env.Owner, "", "draw"))
			for i, life := range lives {
				stop := start(env, backend.agent(env, stores[i%2]))
				time.Sleep(life)
				stop()
			}
			start(env, a)
			time.Sleep(time.Minute)
			wantChart(env, question)
			check.Equal(env.T, "runs", backend.work(), []string{"work", "copy"})
		})
	}
}

func TestAHeldAnswerGoesOutWithANoteIfTheCopyFails(t *testing.T) {
	for name, spoil := range map[string]func(*charting){
		"the turn fails": func(b *charting) { b.copyFail = runtime.Failf(nil, "The model is broken.") },
		"Hermes is busy": func(b *charting) { time.AfterFunc(time.Second, func() { b.Busy.Store(true) }) },
		"Hermes goes":    func(b *charting) { time.AfterFunc(chartRunTime+time.Second, func() { b.Down.Store(true) }) },
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			backend := newCharting(t)
			spoil(backend)
			a := backend.agent(env, env.Store)
			question := submit(env, a, env.Ask(env.Owner, "", "draw"))
			start(env, a)
			time.Sleep(3 * chartRunTime)
			check.Equal(env.T, name, env.Answers(question), []string{"The chart.\n`chart.csv`\n\n⚠️ A note.\n\n⚠️ I could not attach `chart.csv`: " +
				"the file was not in the shared directory, and Hermes did not copy it there when I asked."})
		})
	}
}

func TestAMessageDuringTheCopyGetsATurnOfItsOwn(t *testing.T) {
	for _, steerable := range []bool{false, true} {
		for _, edit := range []bool{false, true} {
			buzztest.Run(t, func(env *buzztest.Env) {
				backend := newCharting(t)
				backend.Steerable = steerable
				a := backend.agent(env, env.Store)
				question := submit(env, a, env.Ask(env.Owner, "", "draw"))
				start(env, a)
				time.Sleep(chartRunTime + time.Second)
				var next nostr.Event
				if edit {
					next = env.Post(env.Owner, message.Edit(&question, "draw it in red"))
				} else {
					next = env.Ask(env.Owner, question.ID, "and in red?")
				}
				submit(env, a, next)
				time.Sleep(time.Minute)
				wantChart(env, question)
				check.Equal(env.T, "the next answer", env.Answers(next), []string{"answer 3"})
				check.Equal(env.T, "runs", backend.work(), []string{"work", "copy", "work"})
			})
		}
	}
}

func TestAPromptThatEndsDuringTheCopyRepeatsNoWork(t *testing.T) {
	for _, cause := range []error{context.Canceled, runtime.ErrShutdown} {
		buzztest.Run(t, func(env *buzztest.Env) {
			backend := newCharting(t)
			question := env.Ask(env.Owner, "", "draw")
			batch, first := Batch{Events: []nostr.Event{question}, Channel: SharedChannel}, backend.agent(env, env.Store)
			stop := start(env, first)
			ctx, cancel := context.WithTimeoutCause(context.Background(), chartRunTime+time.Second, cause)
			defer cancel()
			check.Must(first.Handle(ctx, batch, nil))
			stop()

			second := backend.agent(env, env.OtherProcess())
			start(env, second)
			check.Must(second.Handle(context.Background(), batch, nil))
			wantChart(env, question)
			check.Equal(env.T, "runs", backend.work(), []string{"work", "copy", "copy"})
		})
	}
}

func TestOneStatusMessageLastsUntilTheCopiesAreThere(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		a := newCharting(t).agent(env, env.Store)
		a.intake.sink.(*relaySink).progress.mode = status.Full
		question := ask(env, a)
		time.Sleep(2*chartRunTime - time.Second)
		check.Matches(env.T, strings.Join(shownNow(env), "|"), `^⏳ Working for \ds$`)
		time.Sleep(time.Minute)
		wantChart(env, question)
		check.Equal(env.T, "posted and left", []int{len(everShown(env, nostr.KindMessage)), len(shownNow(env))}, []int{1, 0})
	})
}

func TestAnAnswersFilesWaitForARelayThatIsAwayButNotForItsMediaStore(t *testing.T) {
	unavailable := relaytest.Fault{Status: http.StatusServiceUnavailable}
	for name, c := range map[string]struct {
		fault   func(relaytest.Call) relaytest.Fault
		restart bool
		want    string
	}{
		"the relay":            {func(relaytest.Call) relaytest.Fault { return unavailable }, false, `[chart.csv](http`},
		"the relay, then ours": {func(relaytest.Call) relaytest.Fault { return unavailable }, true, `[chart.csv](http`},
		"the media store":      {relaytest.OnPath("/upload", unavailable), false, "the relay refused"},
	} {
		t.Run(name, func(t *testing.T) {
			backend := newCharting(t)
			buzztest.Run(t, func(env *buzztest.Env) {
				a := backend.agent(env, env.Store)
				stop, question := start(env, a), submit(env, a, env.Ask(env.Owner, "", "chart?"))
				time.Sleep(time.Second)
				env.Relay.SetFault(c.fault)
				time.Sleep(30 * time.Minute)
				if c.restart {
					stop()
					start(env, backend.agent(env, env.OtherProcess()))
				}
				env.Relay.SetFault(nil)
				time.Sleep(5 * time.Minute)
				check.Equal(env.T, "answers and runs", []int{len(env.Answers(question)), len(backend.Runs())}, []int{1, 2})
				check.Contains(env.T, env.Answers(question)[0], c.want)
			})
		})
	}
}

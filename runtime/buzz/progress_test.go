package buzz

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
	"buzz-hermes-acp/skills"
)

const backendKey = "zq7Kx2mV9pLw4Rt8Yb3N"

// talkingBackend emits events during its runs, a pause after each.
type talkingBackend struct {
	runtimetest.Backend
	events []runtime.Event
	pause  time.Duration
}

func talking(duration, pause time.Duration, events ...runtime.Event) *talkingBackend {
	return &talkingBackend{Backend: runtimetest.Backend{Duration: duration}, events: events, pause: pause}
}

func (b *talkingBackend) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	var emitting sync.WaitGroup
	defer emitting.Wait()
	running, stop := context.WithCancel(ctx)
	defer stop()
	emitting.Go(func() {
		for _, e := range b.events {
			obs.Emit(e)
			if !wait.For(running, b.pause) {
				return
			}
		}
	})
	return b.Backend.Run(ctx, req, obs)
}

func countingWords(n int) (events []runtime.Event) {
	for i := range n {
		events = append(events, runtime.Text(fmt.Sprintf("word%d ", i)))
	}
	return events
}

func showingAgent(env *buzztest.Env, backend runtime.Backend, change ...func(*Options)) *Agent {
	opts := Options{Store: env.Store, Key: env.Signer.Key, Relay: env.Client, MaxHops: 8, MaxWait: time.Hour, Progress: status.Full, HearsDeletions: true, Log: env.Log}
	for _, apply := range change {
		apply(&opts)
	}
	opts.Runtime = runtime.New(runtime.Options{
		Backend: backend, Store: opts.Store, Skills: skills.Open(""), Keepalive: time.Minute,
		Secrets: secret.Set{}.With(backendKey), Log: slog.New(slog.DiscardHandler),
	})
	return New(opts)
}

func onlyProgress(events []nostr.Event) []nostr.Event {
	return slices.DeleteFunc(events, func(e nostr.Event) bool { return !message.IsProgress(e) })
}

// everShown returns the status messages and their edits, also those that have been deleted.
func everShown(env *buzztest.Env, kinds ...nostr.Kind) []nostr.Event {
	return onlyProgress(env.Relay.History(nostr.Filter{Kinds: kinds}))
}

// shownNow returns the text of each status message that is there.
func shownNow(env *buzztest.Env) (texts []string) {
	for _, e := range message.ApplyEdits(onlyProgress(env.Relay.Events(nostr.Filter{}))) {
		texts = append(texts, e.Content)
	}
	return texts
}

func ask(env *buzztest.Env, a *Agent) nostr.Event {
	start(env, a)
	return submit(env, a, env.Ask(env.Owner, "", "?"))
}

func TestEachModeShowsItsPartOfATurn(t *testing.T) {
	call := runtime.ToolCall{ID: "2", Name: "terminal", Title: "terminal: cat private", Args: []byte(`{"command":"cat private"}`), Output: "private", Status: runtime.Running}
	events := []runtime.Event{
		runtime.Thought("private"), runtime.Text("I will plan."), runtime.ToolCall{ID: "1", Name: "todo", Status: runtime.Running},
		runtime.ToolCall{ID: "1", Name: "todo", Status: runtime.Done},
		runtime.Plan{{Content: "Look", Status: runtime.Done}, {Content: "Mend\nit", Status: runtime.Running}, {Content: "Report"}},
		runtime.Text("Now the logs."), call,
	}
	for mode, want := range map[status.Mode][]string{
		status.Full:  {"⏳ Working for 3s: `todo`, `terminal`\n\n- ✅ Look\n- ▶️ Mend it\n- ⬜ Report\n\nRunning `terminal`\n\n> I will plan.\n> \n> Now the logs."},
		status.Brief: {"⏳ Working for 3s: `todo`, `terminal`"},
		status.Off:   nil,
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			backend := talking(10*time.Second, time.Millisecond, events...)
			e := ask(env, showingAgent(env, backend, func(o *Options) { o.Progress = mode }))
			time.Sleep(2800 * time.Millisecond)
			check.Equal(env.T, "shown early", shownNow(env), nil)
			time.Sleep(200 * time.Millisecond)
			check.Equal(env.T, "shown with "+string(mode), shownNow(env), want)
			time.Sleep(8 * time.Second)
			check.Equal(env.T, "left", env.Texts(nostr.KindMessage), []string{"answer 1"})
			for _, shown := range everShown(env) {
				check.Equal(env.T, "p and trigger tags", slices.Concat(shown.Tags.Named("p"), shown.Tags.Named("trigger")), nil)
				check.Equal(env.T, "thread", shown.Thread().Root, e.ID)
			}
			request := backend.Runs()[0].Request
			check.Equal(env.T, "the model is told that it is not shown", strings.Contains(request.Instructions, "is not shown"), mode != status.Full)
			check.Equal(env.T, "plans are asked for", request.WantPlans != nil, mode == status.Full)
		})
	}
}

func TestStatusFollowsWithinTwoSecondsAndRestsWhenNothingChanges(t *testing.T) {
	for _, shared := range []bool{false, true} {
		buzztest.Run(t, func(env *buzztest.Env) {
			const pause, words = 500 * time.Millisecond, 150
			ask(env, showingAgent(env, talking(time.Hour, pause, countingWords(words)...), func(o *Options) { o.SharedQuota = shared }))
			time.Sleep(3 * time.Second)
			for i := 2; i < words; i++ {
				check.Contains(env.T, shownNow(env)[0], fmt.Sprint("word", i))
				time.Sleep(pause)
			}
			before := len(everShown(env))
			time.Sleep(time.Hour)
			edits := everShown(env, nostr.KindEdit)
			if idle := len(everShown(env)) - before; idle < 10 || idle > 20 {
				env.T.Errorf("%d edits in an hour in which nothing happened", idle)
			}
			for i := range edits[1:] {
				check.Equal(env.T, "dated after the last", edits[i+1].CreatedAt > edits[i].CreatedAt, true)
			}
		})
	}
}

func TestStatusShowsNothingForbiddenHoweverTheTextIsSplit(t *testing.T) {
	forbidden := []string{
		backendKey, "bzt_0123456789abcdef0123456789abcdef", "[SILENT]", "\n**NO_REPLY**\n", "【silent】", "\n［ＳＩＬＥＮＴ］\n", "\nNO REPLY\n", `\[Silent\]`,
		"\nMEDIA:/tmp/private.png\n", "\n**Media:** /tmp/private.png\n", "[[audio_as_voice]]", "<think>private</think>", "[THINK]private[/THINK]",
		`<arc402_delivery>{"files":[{"name":"private","content":"\"</arc402_delivery> private"}]}</arc402_delivery>`,
	}
	for _, middle := range forbidden {
		for _, deltaSize := range []int{1, 7} {
			buzztest.Run(t, func(env *buzztest.Env) {
				text := "Begun. " + middle + " Ended."
				events := []runtime.Event{runtime.Plan{{Content: text}}}
				for delta := range slices.Chunk([]rune(text), deltaSize) {
					events = append(events, runtime.Text(delta))
				}
				length := time.Duration(len(events)+2) * 2 * time.Second
				ask(env, showingAgent(env, talking(length, 2*time.Second, events...)))
				time.Sleep(length - time.Second)
				check.Matches(env.T, shownNow(env)[0], `(?s)⬜ Begun.*Ended.*> Begun.*Ended`)
				for _, e := range everShown(env) {
					shown := strings.ReplaceAll(e.Content, "\u2060", "")
					check.Lacks(env.T, shown, backendKey[:4], "bzt_", "private", "SI", "Si", "【", "［", "NO", "MEDIA", "[[", "arc402", "think")
				}
			})
		}
	}
}

func TestPreview(t *testing.T) {
	for text, want := range map[string]string{
		"S": "", "[": "", "No rep": "", "`NO_": "", "silent.": "", "```\n[SILENT]\n```": "", "```text\nSIL": "", "NO\nREPLY": "", "Done. [sil": "Done.",
		"Done.\nno r": "Done.", "Done. NO_REPLY": "Done.", "Saved. MEDI": "Saved.", "- MEDIA:/a.png\nSee it.": "See it.",
		"No errors": "No errors", "The silent test got no reply from it": "The silent test got no reply from it",
		"Social media: none": "Social media: none", "```go\nf()\n```": "```go\nf()\n```", "½ of it": "½ of it",
	} {
		check.Equal(t, text, preview(text), want)
	}
}

func TestStatusIsRemovedInEveryOutcome(t *testing.T) {
	for name, end := range map[string]func(*buzztest.Env, *Agent, *talkingBackend, nostr.Event){
		"stopped": func(env *buzztest.Env, a *Agent, _ *talkingBackend, e nostr.Event) {
			submit(env, a, env.Ask(env.Owner, e.ID, "/stop"))
		},
		"deleted": func(env *buzztest.Env, a *Agent, _ *talkingBackend, e nostr.Event) {
			submit(env, a, env.Post(env.Owner, message.Deletion(&e)))
		},
		"the backend is away": func(env *buzztest.Env, _ *Agent, b *talkingBackend, _ nostr.Event) {
			b.Down.Store(true)
			time.Sleep(time.Minute)
			check.Equal(env.T, "messages while it waits", len(env.Posted(nostr.KindMessage)), 1)
		},
		"the state is replaced": func(env *buzztest.Env, _ *Agent, _ *talkingBackend, _ nostr.Event) {
			synctest.Wait()
			check.NoError(env.T, os.RemoveAll(env.Store.Dir()))
			check.NoError(env.T, env.OtherProcess().CheckWritable())
		},
		"the relay is away": func(env *buzztest.Env, _ *Agent, _ *talkingBackend, _ nostr.Event) {
			env.Relay.SetFault(relaytest.OnPath("/events", relaytest.Fault{Drop: true}))
			time.Sleep(time.Hour)
			env.Relay.SetFault(nil)
		},
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			backend := talking(10*time.Second, time.Second, countingWords(9)...)
			a := showingAgent(env, backend)
			e := ask(env, a)
			time.Sleep(5 * time.Second)
			end(env, a, backend, e)
			time.Sleep(2 * time.Minute)
			check.Equal(env.T, name+": posted and left", []int{len(everShown(env, nostr.KindMessage)), len(shownNow(env))}, []int{1, 0})
		})
	}
}

func TestOneStatusGoesOnAfterATakeoverAndInTheRequestsNextTurn(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := talking(20*time.Second, time.Second, runtime.Plan{{Content: "Deploy"}})
		first, ann := showingAgent(env, backend), env.AddPerson("Ann")
		e := submit(env, first, env.Ask(env.Owner, "", "?"))
		anns := submit(env, first, env.Ask(ann, e.ID, "and mine"))
		kill := start(env, first)
		time.Sleep(5 * time.Second)
		kill()
		backend.events = []runtime.Event{runtime.Text("Going on.")}
		second := showingAgent(env, backend, func(o *Options) { o.Store = env.OtherProcess() })
		start(env, second)
		time.Sleep(2 * time.Second)
		check.Equal(env.T, "after the takeover", shownNow(env), []string{"⏳ Working for 6s\n\n- ⬜ Deploy\n\n> Going on."})

		backend.events = []runtime.Event{runtime.Text("Starting again.")}
		submit(env, second, env.Post(ann, message.Deletion(&anns))) // this stops the run, and the other request gets a new one
		time.Sleep(3 * time.Second)
		check.Matches(env.T, strings.Join(shownNow(env), "|"), `^⏳ Working for \ds\n\n- ⬜ Deploy\n\n> Starting again.$`)
		time.Sleep(time.Minute)
		check.Equal(env.T, "left", env.Texts(nostr.KindMessage), []string{"answer 2"})
		check.Equal(env.T, "ever posted", len(everShown(env, nostr.KindMessage)), 1)
	})
}

func TestTheNextTurnsStatusWaitsUntilTheLastOneIsGone(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
			return relaytest.Fault{Drop: c.Event != nil && message.IsDeletion(c.Event)}
		})
		a := showingAgent(env, talking(time.Minute, 0))
		e := ask(env, a)
		time.Sleep(61 * time.Second)
		submit(env, a, env.Ask(env.Owner, e.ID, "more"))
		time.Sleep(10 * time.Second)
		check.Equal(env.T, "posted while the first cannot be deleted", len(everShown(env, nostr.KindMessage)), 1)
		env.Relay.SetFault(nil)
		time.Sleep(30 * time.Second)
		check.Equal(env.T, "posted and shown", []int{len(everShown(env, nostr.KindMessage)), len(shownNow(env))}, []int{2, 1})
	})
}

func TestAnAnswerNeitherWaitsForItsStatusNorLeavesItBehind(t *testing.T) {
	for _, fault := range []relaytest.Fault{{}, {Delay: time.Second}, {Delay: 14 * time.Second}, {DropAck: true}, {Drop: true}} {
		for _, length := range []time.Duration{3100 * time.Millisecond, 100 * time.Second} {
			buzztest.Run(t, func(env *buzztest.Env) {
				env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
					if c.Event == nil || !message.IsProgress(*c.Event) {
						return relaytest.Fault{}
					}
					time.Sleep(fault.Delay) // it lands although its sender has given up
					return relaytest.Fault{Drop: fault.Drop, DropAck: fault.DropAck}
				})
				e := ask(env, showingAgent(env, talking(length, time.Second, countingWords(100)...)))
				time.Sleep(length + time.Millisecond)
				check.Equal(env.T, "answers", env.Answers(e), []string{"answer 1"})
				time.Sleep(2 * time.Minute)
				check.Equal(env.T, fmt.Sprintf("left after %+v", fault), shownNow(env), nil)
				check.Equal(env.T, "posted once", len(everShown(env, nostr.KindMessage)) == 1, !fault.Drop)
			})
		}
	}
}

// answerTimes runs long, talkative turns at once on a relay with its quotas, in one paced process or in
// several that are not paced. It returns when each answer came, and how many turns had a status message.
func answerTimes(t *testing.T, mode status.Mode, turns, processes int) (times []time.Duration, shown int) {
	buzztest.RunOn(t, relaytest.Options{RateLimits: true, August: true}, func(env *buzztest.Env) {
		backend, began := talking(140*time.Second, 4*time.Second, countingWords(35)...), time.Now()
		var agents []*Agent
		for range processes {
			connect := env.Relay.Client
			if processes == 1 {
				connect = env.Relay.PacedClient
			}
			client := connect(env.Signer.Key)
			defer client.Close()
			a := showingAgent(env, backend, func(o *Options) {
				o.Store, o.Relay, o.Progress, o.SharedQuota, o.HearsDeletions = env.OtherProcess(), client, mode, processes > 1, processes == 1
			})
			defer env.Go(func(ctx context.Context) { a.Run(ctx, turns/processes) })()
			agents = append(agents, a)
		}
		for i := range turns {
			e := env.Owner.Sign(message.Place{Channel: env.Channel}.Event(fmt.Sprint("?", i), nostr.Tag{"p", string(env.Self())}))
			env.Relay.Seed(e)
			synctest.Wait() // so that no process takes the request of another
			submit(env, agents[i%processes], e)
		}
		for len(times) < turns && time.Since(began) < 5*time.Minute {
			time.Sleep(time.Second)
			for range len(slices.DeleteFunc(env.Posted(nostr.KindMessage), message.IsProgress)) - len(times) {
				times = append(times, time.Since(began))
			}
		}
		time.Sleep(time.Minute)
		check.Equal(env.T, "refused, answered and left", []int{env.Relay.RateLimited(), len(times), len(shownNow(env))}, []int{0, turns, 0})
		shown = len(everShown(env, nostr.KindMessage))
	})
	return times, shown
}

func TestStatusYieldsToAnswers(t *testing.T) {
	for processes, turns := range map[int]int{1: 60, 10: 10} {
		without, _ := answerTimes(t, status.Off, turns, processes)
		with, shown := answerTimes(t, status.Full, turns, processes)
		for i := range with {
			if with[i] > without[i]+time.Second { // they are looked for once a second
				t.Errorf("answer %d came after %s, and without status messages after %s", i, with[i], without[i])
			}
		}
		check.Equal(t, "turns with a status message", shown, turns)
	}
}

func TestARateLimitQuietsTheStatusOfEveryProcess(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
			if c.Event != nil && message.IsProgress(*c.Event) {
				return relaytest.Fault{Status: 429, Refuse: "rate-limited: quota exceeded; retry in 40s"}
			}
			return relaytest.Fault{}
		})
		backend := talking(time.Hour, time.Second, countingWords(100)...)
		ask(env, showingAgent(env, backend))
		time.Sleep(4 * time.Second)
		env.Relay.SetFault(nil)
		client := env.Relay.Client(env.Signer.Key)
		defer client.Close()
		ask(env, showingAgent(env, backend, func(o *Options) { o.Store, o.Relay = env.OtherProcess(), client }))
		time.Sleep(38 * time.Second)
		check.Equal(env.T, "shown while the relay asks for quiet", len(shownNow(env)), 0)
		time.Sleep(10 * time.Second)
		check.Equal(env.T, "shown after that", len(shownNow(env)), 2)
		env.Write(func(tx *store.Tx) {
			check.Equal(env.T, "stored", store.StatusPostsIn(tx).CountProgressIn(env.Channel), 2)
		})
	})
}

func TestAModelThatOnlyClosesItsReasoningIsNotShownThinkingAgain(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		backend := talking(12*time.Second, 4*time.Second)
		a := showingAgent(env, backend)
		start(env, a)
		shownOf := func(events ...runtime.Event) (shown string) {
			backend.events = events
			before := len(everShown(env))
			submit(env, a, env.Ask(env.Owner, "", "?"))
			time.Sleep(time.Minute)
			for _, e := range everShown(env)[before:] {
				shown += e.Content
			}
			return shown
		}
		shownOf(runtime.Text("Let me think."), runtime.Text("</think>Hello."))
		shown := shownOf(runtime.Text("Something private."), runtime.Text("</think>Hello again."))
		check.Contains(env.T, shown, "Hello again.")
		check.Lacks(env.T, shown, "private")
		shownOf(runtime.Text("Another model."))
		check.Contains(env.T, shownOf(runtime.Text("It is shown.")), "It is shown.")
	})
}

package followup_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func build(seconds int) string {
	return fmt.Sprintf(`call terminal {"command":"sleep %d; make","background":true,"notify_on_complete":true}`, seconds)
}

// runningUntil is a table in which every process is Hermes's until a time, and its id is then somebody else's.
func runningUntil(end time.Time) followup.ProcessTable {
	return func(_ context.Context, pids []int) (seen []followup.Sighting, _ error) {
		for _, pid := range pids {
			seen = append(seen, followup.Sighting{PID: pid, Start: fmt.Sprint(time.Now().Before(end)), OfHermes: true})
		}
		return seen, nil
	}
}

func TestAProcessThatCanBeSeenCostsOneTurnAtItsEnd(t *testing.T) {
	everyGeneration(t, func(w *world) {
		w.setProcesses(runningUntil(time.Now().Add(600 * time.Second)))
		root := w.ask("", build(600))
		check.Contains(w.T, w.command(root.ID, "/jobs"), "sleep 600; make", "proc_")
		w.kill()
		w.start()
		check.Equal(w.T, "calls while it runs", w.callsDuring(597*time.Second), 0)
		time.Sleep(promptly)
		check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "the build is done"})
		w.wantIdle()
		check.Equal(w.T, "runs", len(w.hermes.Runs()), 2)
	})
}

func TestAProcessOutOfSightIsCheckedOnAtGrowingIntervals(t *testing.T) {
	for name, table := range map[string]followup.ProcessTable{
		"on another host": nil,
		"in a sandbox":    func(context.Context, []int) ([]followup.Sighting, error) { return nil, nil },
		"serve is down":   func(context.Context, []int) ([]followup.Sighting, error) { return nil, errors.New("refused") },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, hermestest.Classic, func(w *world) {
				w.setProcesses(table)
				root := w.ask("", build(300))
				time.Sleep(10 * time.Minute)
				check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "the build is done"})
				check.Equal(w.T, "runs", len(w.hermes.Runs()), 1+5)
				prompts := w.hermes.Prompts()
				check.Contains(w.T, prompts[len(prompts)-1].History[1].Content, "proc_")
				w.wantIdle()
			})
		})
	}
}

func TestAnAnswerThatLookedAtNothingDoesNotEndTheWait(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		root := w.ask("", strings.Replace(build(100), "make", "guess", 1))
		time.Sleep(5 * time.Minute)
		check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "it should be running", "the build is done"})
		w.wantIdle()
	})
}

func TestAProcessIsFollowedUnderTheNewestNameForNotice(t *testing.T) {
	run(t, hermestest.Durable, func(w *world) {
		root := w.ask("", strings.Replace(build(1), "notify_on_complete", "notify", 1))
		time.Sleep(time.Minute)
		check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "the build is done"})
	})
}

func TestAProcessOutlivesACorrectionOfItsTurn(t *testing.T) {
	everyGeneration(t, func(w *world) {
		root := w.ask("", build(10)+" and hold")
		w.ask(root.ID, "no wait, be brief")
		close(w.release)
		time.Sleep(time.Minute)
		check.Equal(w.T, "outcomes", strings.Count(strings.Join(w.thread(root), "|"), "the build is done"), 1)
	})
}

func TestMoreDelegationsThanOneCheckReadsEachGetOneTurn(t *testing.T) {
	run(t, hermestest.Durable, func(w *world) {
		const tasks = 110
		for range tasks {
			w.ask("", `call delegate_task {"goal":"sleep 300"}`)
		}
		time.Sleep(time.Minute)
		w.kill()
		time.Sleep(time.Hour)
		w.start()
		time.Sleep(time.Hour) // the relay's quota paces the turns
		check.Equal(w.T, "runs", len(w.hermes.Runs()), 2*tasks)
		w.wantIdle()
	})
}

func TestAChainOfFollowUpsEnds(t *testing.T) {
	run(t, hermestest.Modern, func(w *world) {
		root := w.ask("", `call delegate_task {"goal":"sleep 1; again"}`)
		time.Sleep(10 * time.Minute)
		posts := w.thread(root)
		check.Contains(w.T, posts[len(posts)-1], "I stop here")
		check.Equal(w.T, "runs", len(w.hermes.Runs()), 1+10)
		w.wantIdle()
	})
}

func TestCheckInsAreCapped(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		root := w.ask("", build(1e6))
		time.Sleep(12 * time.Hour)
		check.Matches(w.T, strings.Join(w.thread(root), "|"), `^ok\|⚠️ I have stopped checking on the background process[^|]*$`)
		check.Equal(w.T, "runs", len(w.hermes.Runs()), 1+12)
		w.wantIdle()
	})
}

func TestAProcessGetsNoTurnIfNobodyWaitsForIt(t *testing.T) {
	for name, messages := range map[string][]string{
		"no notice was asked for": {`call terminal {"command":"sleep 1","background":true}`},
		"an ordinary command":     {`call terminal {"command":"echo hi"}`},
		"the model saw its end":   {build(0), `call process {"action":"poll","session_id":"proc_000000000001"}`},
		"/stop":                   {build(5), "/stop"},
		"/stop during its turn":   {build(5) + " and hold", "/stop"},
		"/jobs cancel":            {build(5), "/jobs cancel"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, hermestest.Classic, func(w *world) {
				root := w.ask("", messages[0])
				for _, text := range messages[1:] {
					w.ask(root.ID, text)
				}
				runs := len(w.hermes.Runs())
				w.wantIdle()
				check.Equal(w.T, "runs", len(w.hermes.Runs()), runs)
			})
		})
	}
}

func TestStopSaysWhatItNoLongerWaitsFor(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		w.ask("", build(60))
		reply := w.command("", "/stop")
		check.Contains(w.T, reply, "Stopped.", "sleep 60; make", "does not end the work")
		check.Equal(w.T, "a second /stop", w.command("", "/stop"), "Nothing is running.")
	})
}

func TestADelegationThatOutlivesItsRunGetsOneTurn(t *testing.T) {
	run(t, hermestest.Durable, func(w *world) {
		root := w.ask("", `call delegate_task {"goal":"sleep 90; the answer is 42"}`)
		w.ask(root.ID, "meanwhile, hello")
		w.kill()
		w.start()
		time.Sleep(88*time.Second + promptly)
		check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "ok", "the task is done"})
		prompts := w.hermes.Prompts()
		check.Matches(w.T, prompts[len(prompts)-1].Input, `Request from us(.*\n)+> > sleep 90; the answer is 42`)
		w.wantIdle()
	})
}

func TestCommandThatHermesBlockedInABackgroundTaskIsTold(t *testing.T) {
	run(t, hermestest.Durable, func(w *world) {
		root := w.ask("", `call delegate_task {"goal":"sleep 30; rm -r build"}`)
		time.Sleep(30*time.Second + promptly)
		check.Contains(w.T, w.thread(root)[1], "the task is done", "Hermes blocked", "`sleep 30; rm -r build`")
	})
}

func TestADelegationWithinItsRunLeavesNothing(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		w.ask("", `call delegate_task {"goal":"sum"}`)
		w.wantIdle()
	})
}

func TestASessionShowsWhatWasReportedWhileItWasClosed(t *testing.T) {
	run(t, hermestest.Modern, func(w *world) {
		ctx, db := context.Background(), w.OtherProcess()
		w.kill() // no process watches a session's state
		var shown []runtime.Notice
		front := runtime.Front{Emit: func(e runtime.Event) {
			if notice, ok := e.(runtime.Notice); ok {
				shown = append(shown, notice)
			}
		}}
		prompt := func(text string) string {
			_, err := w.runtime(db).Sessions.New(runtime.SessionOptions{ID: "s"}).Prompt(ctx, runtime.Input{Text: text}, front)
			check.NoError(w.T, err)
			prompts := w.hermes.Prompts()
			return prompts[len(prompts)-1].Input
		}
		results := func(replay bool) string {
			return strings.Join(check.Must(check.Must(w.runtime(db).Sessions.Stored("s")).Results(ctx, replay)), "|")
		}
		prompt(schedule(daily, "disk 3 is full", ""))
		w.fire()
		check.Matches(w.T, results(false), "^The scheduled job `check` .* reports:\n\ndisk 3 is full$")
		check.Equal(w.T, "results at the next opening", results(false), "")
		check.Contains(w.T, results(true), "disk 3 is full")
		check.Contains(w.T, prompt("which disk?"), "> disk 3 is full")
		check.Equal(w.T, "the next input", prompt("thanks"), "thanks")

		prompt(`call delegate_task {"goal":"sleep 5; the answer is 42"}`)
		time.Sleep(time.Minute)
		check.Contains(w.T, prompt("and?"), "the answer is 42")
		check.Matches(w.T, fmt.Sprint(shown), `^\[The delegated task (.|\n)*the answer is 42\]$`)
	})
}

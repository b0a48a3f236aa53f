package followup_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

const daily = "0 9 * * *"

func inAMinute() string { return time.Now().Add(time.Minute).Format(time.RFC3339) }

// schedule is the message that makes the model create a job. More is further arguments, each after a comma.
func schedule(when, prompt, more string) string {
	return fmt.Sprintf(`call cronjob {"action":"create","name":"check","schedule":%q,"prompt":%q%s}`, when, prompt, more)
}

// fire runs the latest job, and leaves the time within which it is to be reported.
func (w *world) fire() {
	ids := w.hermes.Jobs.IDs()
	w.hermes.Jobs.Fire(ids[len(ids)-1])
	time.Sleep(promptly)
}

func TestAReminderArrivesOnceInTheThreadThatAsked(t *testing.T) {
	everyGeneration(t, func(w *world) {
		other := w.ask("", "hello")
		root := w.ask("", schedule(inAMinute(), "<think>hm</think>Call Dana, with "+ourSecret, ""))
		time.Sleep(time.Minute - time.Second + promptly)
		posts := w.Posted(nostr.KindMessage)
		check.Matches(w.T, posts[len(posts)-1].Content, `^Call Dana, with \S+$`)
		check.Lacks(w.T, posts[len(posts)-1].Content, ourSecret)
		check.Equal(w.T, "the asker is notified", posts[len(posts)-1].Tags.Has("p", string(w.Owner.Public())), true)
		w.wantIdle()
		check.Equal(w.T, "messages in each thread", []int{len(w.thread(root)), len(w.thread(other))}, []int{2, 1})
	})
}

func TestEachFiringArrivesOnceAcrossDowntimeAndProcesses(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		root := w.ask("", schedule(daily, "backups are fine", ""))
		w.fire()
		w.kill()
		const missed = 130 // more than one check reads, and than one short page lists
		for range missed {
			w.fire()
		}
		for range 3 {
			w.start()
		}
		time.Sleep(10 * time.Minute) // the relay's quota paces them
		w.fire()
		check.Equal(w.T, "results", strings.Count(strings.Join(w.thread(root), "\n"), "backups are fine"), 1+missed+1)
	})
}

func TestAnIdleProcessOfAPoolGoesOnWhenTheOneThatWatchesIsKilled(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		first, killFirst := w.agent, w.kill
		w.pooled = true
		w.start()
		w.agent = first
		root := w.ask("", schedule(daily, "hi", ""))
		killFirst()
		w.fire()
		check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "hi"})
	})
}

func TestWhatAFiringReports(t *testing.T) {
	for name, c := range map[string]struct{ prompt, more, want string }{
		"a failure":                 {"fail", "", "⚠️ The scheduled job `check` (`%s`) failed: `RuntimeError: HTTP 402: scripted provider failure 402`"},
		"silence":                   {"[SILENT]", "", ""},
		"silence in Markdown":       {"**NO_REPLY**", "", ""},
		"silence after a remark":    {"Nothing is new.\n[SILENT]", "", ""},
		"a marker in a sentence":    {"The [SILENT] flag is set.", "", "The [SILENT] flag is set."},
		"a job that posts":          {"post", "", ""},
		"a job that lists targets":  {"list targets", "", "list targets"},
		"a job for another place":   {"hi", `,"deliver":"telegram:123"`, ""},
		"a job for there and here":  {"hi", `,"deliver":"telegram:123, origin"`, "hi"},
		"a job for Buzz, in no way": {"hi", `,"deliver":"buzz"`, "hi"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, hermestest.Classic, func(w *world) {
				root := w.ask("", schedule(daily, c.prompt, c.more))
				w.fire()
				time.Sleep(time.Minute)
				check.Equal(w.T, "posted", strings.Join(w.thread(root)[1:], "|"), strings.ReplaceAll(c.want, "%s", w.hermes.Jobs.IDs()[0]))
			})
		})
	}
}

func TestAFailureIsReportedWhateverTraceItLeaves(t *testing.T) {
	everyGeneration(t, func(w *world) {
		once := w.ask("", schedule(inAMinute(), "fail", ""))
		time.Sleep(time.Minute + promptly)
		check.Matches(w.T, strings.Join(w.thread(once), "|"), `^ok\|⚠️ The scheduled job [^|]*(HTTP 402|ended without a result)[^|]*$`)

		blocked := w.ask("", schedule(daily, "hi", ""))
		ids := w.hermes.Jobs.IDs()
		w.hermes.Jobs.Record(ids[len(ids)-1], "error", "the prompt was blocked")
		time.Sleep(time.Minute)
		check.Matches(w.T, strings.Join(w.thread(blocked), "|"), "^ok\\|⚠️ [^|]*failed: `the prompt was blocked`$")
	})
}

func TestAFailureWithoutASessionIsReportedHoweverSoonAndUnderAnyStatus(t *testing.T) {
	for status, pause := range map[string]time.Duration{"error": 0, "blocked_config": time.Minute} {
		t.Run(status, func(t *testing.T) {
			run(t, hermestest.Modern, func(w *world) {
				root := w.ask("", schedule(daily, "hi", ""))
				w.fire()
				time.Sleep(pause)
				w.hermes.Jobs.Record(w.hermes.Jobs.IDs()[0], status, "no API key")
				time.Sleep(promptly)
				check.Matches(w.T, strings.Join(w.thread(root), "|"), "^ok\\|hi\\|⚠️ [^|]*failed: `no API key`$")
			})
		})
	}
}

func TestAFiringThatAnotherOvertakesIsNotTakenForDead(t *testing.T) {
	for _, order := range []string{"by hand first", "by hand second"} {
		t.Run(order, func(t *testing.T) {
			run(t, hermestest.Classic, func(w *world) {
				root := w.ask("", schedule(daily, "hold", ""))
				id, first, second := w.hermes.Jobs.IDs()[0], w.hermes.Jobs.Fire, w.hermes.Jobs.RunNow
				if order == "by hand first" {
					first, second = second, first
				}
				go first(id)
				time.Sleep(promptly)
				second(id)
				time.Sleep(time.Minute)
				close(w.release)
				time.Sleep(promptly)
				check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "held", "hold"})
			})
		})
	}
}

func TestAFiringThatNeverEndsIsReportedWithTheNext(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		root := w.ask("", schedule(daily, "hold", ""))
		go w.hermes.Jobs.Fire(w.hermes.Jobs.IDs()[0])
		time.Sleep(time.Minute)
		w.fire()
		check.Matches(w.T, strings.Join(w.thread(root), "|"), `^ok\|⚠️ [^|]*Hermes stopped while it ran[^|]*\|hold$`)
	})
}

func TestARestartDoesNotListEveryFiringSinceAQuietJobWasMade(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		root := w.ask("", schedule(daily, "hi", ""))
		monitor := w.hermes.Jobs.Add("every 1m", "[SILENT]")
		for range 250 {
			w.hermes.Jobs.Fire(monitor)
		}
		time.Sleep(31 * time.Minute)
		w.hermes.Jobs.Fire(monitor)
		time.Sleep(time.Minute)
		w.kill()
		w.hermes.Jobs.Fire(w.hermes.Jobs.IDs()[0])
		before := len(w.hermes.Requests())
		w.start()
		time.Sleep(time.Second)
		check.Equal(w.T, "calls: the jobs, one page of firings and a transcript", len(w.hermes.Requests())-before, 3)
		check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "hi"})
	})
}

func TestAJobThatReportsNowhereIsTakenByTheConversationThatAsksForItsResults(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		id := w.hermes.Jobs.Add(daily, "hi")
		w.fire()
		change := func(args string) nostr.Event {
			return w.ask("", fmt.Sprintf(`call cronjob {"job_id":%q,%s}`, id, args))
		}
		const here = `"action":"update","deliver":"local"`
		renamed, first, second := change(`"action":"update","name":"other"`), change(here), change(here)
		time.Sleep(promptly)
		w.fire()
		check.Equal(w.T, "the threads", [][]string{w.thread(renamed), w.thread(first), w.thread(second)}, [][]string{{"ok"}, {"ok", "hi"}, {"ok"}})
	})
}

func TestAJobThatALateSteerAsksForIsFollowed(t *testing.T) {
	run(t, hermestest.Durable, func(w *world) {
		root := w.ask("", "hold")
		w.ask(root.ID, schedule(inAMinute(), "Call Dana", ""))
		close(w.release)
		time.Sleep(time.Minute + promptly)
		check.Equal(w.T, "runs", len(w.hermes.Runs()), 1)
		check.Contains(w.T, strings.Join(w.thread(root), "|"), "Call Dana")
	})
}

func TestAJobWithNoModelIsSaidToShowNoOutput(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		root := w.ask("", schedule(daily, "", `,"no_agent":true`))
		for range 2 {
			w.hermes.Jobs.Record(w.hermes.Jobs.IDs()[0], "ok", "")
			time.Sleep(time.Minute)
		}
		check.Matches(w.T, strings.Join(w.thread(root), "|"), `^ok\|⚠️ [^|]*is a script with no model[^|]*$`)
	})
}

func TestAJobIsFollowedHoweverItsTurnEnds(t *testing.T) {
	for name, interrupt := range map[string]func(*world, nostr.Event){
		"it goes on":      func(*world, nostr.Event) {},
		"it is stopped":   func(w *world, root nostr.Event) { w.ask(root.ID, "/stop") },
		"we are killed":   func(w *world, _ nostr.Event) { w.kill(); w.start() },
		"Hermes restarts": func(w *world, _ nostr.Event) { w.hermes.Restart() },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, hermestest.Classic, func(w *world) {
				root := w.ask("", schedule(inAMinute(), "Call Dana", "")+" and hold")
				interrupt(w, root)
				time.Sleep(time.Minute + promptly)
				check.Contains(w.T, strings.Join(w.thread(root), "|"), "Call Dana")
				close(w.release)
				time.Sleep(time.Minute)
				w.wantIdle()
				check.Equal(w.T, "reminders", strings.Count(strings.Join(w.thread(root), "|"), "Dana"), 1)
			})
		})
	}
}

func TestAJobIsFollowedThoughItsRunHadNoID(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		w.hermes.SetFault(func(r *http.Request) hermestest.Fault { return hermestest.Fault{DropAfter: r.URL.Path == "/v1/runs"} })
		root := w.ask("", schedule(inAMinute(), "Call Dana", ""))
		time.Sleep(time.Minute + promptly)
		check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "Call Dana"})
	})
}

func TestTheNextTurnKnowsTheResultAndIsNotToldThatDeliveryIsImpossible(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		root := w.ask("", schedule(daily, "disk 3 is full", ""))
		w.fire()
		w.ask(root.ID, "which disk?")
		prompts := w.hermes.Prompts()
		p, id := prompts[len(prompts)-1], w.hermes.Jobs.IDs()[0]
		check.Matches(w.T, p.Input, `reporting on your job or task `+id+`.*\n> disk 3 is full`)
		check.Contains(w.T, p.System, "We deliver the results of your cron jobs")
		check.Contains(w.T, fmt.Sprint(p.History), id, "reports to this conversation")
		check.Lacks(w.T, fmt.Sprint(p.History), "NOT be delivered")
	})
}

func TestJobsListsAndCancels(t *testing.T) {
	run(t, hermestest.Modern, func(w *world) {
		root, other := w.ask("", schedule(daily, "one", "")), w.ask("", "hello")
		w.ask(root.ID, schedule("every 2h", "two", ""))
		ids := w.hermes.Jobs.IDs()
		check.Contains(w.T, w.command(root.ID, "/jobs"), ids[0], daily, ids[1], "every 2h", "next at")
		check.Contains(w.T, w.command(root.ID, "/status"), "waiting for 2 jobs")
		check.Contains(w.T, w.command(root.ID, "/stop"), "Scheduled jobs go on")
		check.Contains(w.T, w.command(other.ID, "/jobs cancel "+ids[0]), "not waiting")
		check.Contains(w.T, w.command(root.ID, "/jobs cancel check"), "Nothing was cancelled")
		status, err := w.agent.Status()
		check.NoError(w.T, err)
		check.Equal(w.T, "jobs here and on Hermes", []int{len(status.FollowUps), len(w.hermes.Jobs.IDs())}, []int{2, 2})

		check.Contains(w.T, w.command(root.ID, "/jobs cancel `"+ids[0]+"`"), "Cancelled")
		check.Equal(w.T, "jobs on Hermes", w.hermes.Jobs.IDs(), ids[1:])
		w.ask(root.ID, fmt.Sprintf(`call cronjob {"action":"remove","job_id":%q}`, ids[1]))
		w.wantIdle()
		check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "ok", "ok"})
	})
}

func TestAJobThatIsRedirectedIsLeftAloneUntilItComesBack(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		root := w.ask("", schedule(daily, "hi", ""))
		redirect := func(to string) {
			w.ask(root.ID, fmt.Sprintf(`call cronjob {"action":"update","job_id":%q,"deliver":%q}`, w.hermes.Jobs.IDs()[0], to))
		}
		redirect("slack:C1")
		w.wantIdle()
		w.fire()
		redirect("local")
		w.fire()
		check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "ok", "ok", "hi"})
	})
}

func TestManyFollowUpsInManyProcessesCostTheCallsOfOne(t *testing.T) {
	run(t, hermestest.Modern, func(w *world) {
		add := func() {
			w.ask("", schedule(daily, "hi", ""))
			w.ask("", `call delegate_task {"goal":"sleep 80000"}`)
		}
		add()
		time.Sleep(time.Minute)
		one := w.callsDuring(time.Minute)
		for range 25 {
			add()
		}
		w.start()
		time.Sleep(time.Minute)
		if many := w.callsDuring(time.Minute); one == 0 || many > one+one/10 {
			w.T.Errorf("one of each kind costs %d calls a minute, and 26 cost %d", one, many)
		}
	})
}

package followup_test

import (
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// afterATick is the time within which a job that Hermes leaves alone is run.
const afterATick = 70*time.Second + 2*promptly

func TestANamedProfilesReminderArrivesOnceOnEveryHermes(t *testing.T) {
	for _, gen := range []hermestest.Generation{hermestest.Classic, hermestest.Modern, hermestest.Durable} {
		t.Run(gen.String(), func(t *testing.T) {
			runOnProfile(t, gen, "scout", func(w *world) {
				root := w.ask("", schedule(inAMinute(), "Call Dana", ""))
				time.Sleep(time.Minute + afterATick)
				check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "Call Dana"})
				w.wantIdle()
				check.Equal(w.T, "messages in the end", len(w.thread(root)), 2)
			})
		})
	}
}

func TestANeglectedJobRunsAsOftenAsItSaysAcrossKills(t *testing.T) {
	runOnProfile(t, hermestest.Classic, "scout", func(w *world) {
		root := w.ask("", schedule(daily, "backups are fine", `,"repeat":3`))
		w.kill()
		for day := 1; day <= 4; day++ {
			time.Sleep(24 * time.Hour)
			for range 4 { // each process lives for one check
				w.start()
				time.Sleep(time.Second)
				w.kill()
				time.Sleep(afterATick)
			}
			check.Equal(w.T, "results", strings.Count(strings.Join(w.thread(root), "\n"), "backups are fine"), min(day, 3))
		}
		check.Equal(w.T, "jobs that are left", len(w.hermes.Jobs.IDs()), 0)
	})
}

func TestAJobThatHermesRunsAtItsNextTickIsLeftToIt(t *testing.T) {
	runOnProfile(t, hermestest.Classic, "scout", func(w *world) {
		root := w.ask("", schedule(inAMinute(), "Call Dana", ""))
		time.Sleep(2 * time.Minute)
		w.fire()
		w.wantIdle()
		check.Equal(w.T, "the thread", w.thread(root), []string{"ok", "Call Dana"})
		check.Equal(w.T, "turns", len(w.hermes.Runs()), 1)
	})
}

func TestTheThreadIsToldOfANeglectedScript(t *testing.T) {
	runOnProfile(t, hermestest.Classic, "scout", func(w *world) {
		root := w.ask("", schedule(inAMinute(), "sum up", `,"script":"disk.sh"`))
		time.Sleep(time.Minute + afterATick)
		check.Contains(w.T, strings.Join(w.thread(root), "\n"), "will not run", "without a script")
		w.wantIdle()
	})
}

func TestTheThreadIsToldOfAResultThatHermesStoredInAnotherProfile(t *testing.T) {
	runOnProfile(t, hermestest.Modern, "scout", func(w *world) {
		root := w.ask("", schedule(daily, "backups are fine", ""))
		time.Sleep(promptly)
		w.hermes.Jobs.Record(w.hermes.Jobs.IDs()[0], "ok", "")
		time.Sleep(time.Minute)
		check.Equal(w.T, "notices", strings.Count(strings.Join(w.thread(root), "\n"), "session_db_timeout_seconds"), 1)
	})
}

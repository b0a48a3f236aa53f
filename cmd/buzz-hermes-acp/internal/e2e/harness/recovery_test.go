package harness

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestOneMentionRunsOnceAcrossCopiesRestartsAndLostState(t *testing.T) {
	onEach(t, func(t *testing.T, env *testenv.Env, _ hermestest.Generation) {
		e, a, b := env.Channel.Ask("", "hold"), env.Spawn(), env.Spawn()
		first, second := a.Begin(e), b.Offer(e)
		env.Model.Release()
		env.WantStopReason(first, "end_turn")
		env.WantStopReason(second, "end_turn")
		a.Kill()
		b.Kill()
		env.Spawn().Handle(e)
		env.State.Lose()
		env.Spawn().Handle(e)
		env.Model.WantRuns(1)
		check.Equal(t, "said", env.Posts.Texts(), []string{"re: hold"})
	})
}

func TestTenCopiesOnAFreshStateRunAMentionOnce(t *testing.T) {
	env := newEnv(t, classic)
	e := env.Channel.Ask("", "hello")
	var copies []*testenv.HarnessProcess
	for range 10 {
		copies = append(copies, env.Spawn())
	}
	var offers []*acptest.Pending
	for _, c := range copies {
		offers = append(offers, c.Offer(e))
	}
	for _, p := range offers {
		env.WantStopReason(p, "end_turn")
	}
	env.Model.WantRuns(1)
	env.Posts.Answer(e)
}

func TestTheRelayIsAskedForAnEarlierAnswerBeforePostingIfItWasDownBeforeTheRun(t *testing.T) {
	env := newEnv(t, classic)
	e := env.Channel.Ask("", "say pong")
	env.Spawn().Handle(e)
	env.State.Lose()
	env.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{Drop: len(env.Hermes.Runs()) < 2} })
	c := env.Spawn()
	c.Handle(e)
	check.Equal(t, "said", env.Posts.Texts(), []string{"pong"})

	// An answer that also covers a new message must not be dropped.
	env.State.Lose()
	env.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{Drop: len(env.Hermes.Runs()) < 3} })
	next := env.Channel.Ask(e.ID, "say more")
	env.Spawn().Handle(e, next)
	check.Equal(t, "answer", env.Posts.Answer(next).Content, "more")
}

func TestNewProcessContinuesTheThreadsSession(t *testing.T) {
	onEach(t, func(t *testing.T, env *testenv.Env, _ hermestest.Generation) {
		c, root := env.Spawn(), env.Channel.Ask("", "the word is heron")
		c.Handle(root)
		c.Kill()
		env.Spawn().Exchange(root.ID, "which word?")
		runs := env.Model.WantRuns(2)
		check.Equal(t, "session", runs[1].Session, runs[0].Session)
		check.Contains(t, fmt.Sprint(env.Model.Prompts()[1].History), "the word is heron")
	}, classic, modern, hermestest.Durable)
}

// killPoint is a moment between two of a copy's writes. Its arm sets a fault that passes true to
// kill at that moment; kill reports whether it killed the copy.
type killPoint struct {
	name string
	arm  func(env *testenv.Env, kill func(now bool) bool)
}

func killPoints() []killPoint {
	onRelay := func(path string, fault relaytest.Fault) func(*testenv.Env, func(bool) bool) {
		return func(env *testenv.Env, kill func(bool) bool) {
			env.Relay.SetFault(func(c relaytest.Call) (f relaytest.Fault) {
				// The channel is looked up before its request is claimed.
				isLookUp := len(c.Filters) == 1
				if kill(c.Path == path && !isLookUp) {
					f = fault
				}
				return f
			})
		}
	}
	onHermes := func(suffix string, fault hermestest.Fault) func(*testenv.Env, func(bool) bool) {
		return func(env *testenv.Env, kill func(bool) bool) {
			env.Hermes.SetFault(func(r *http.Request) (f hermestest.Fault) {
				if kill(strings.HasSuffix(r.URL.Path, suffix)) {
					f = fault
				}
				return f
			})
		}
	}
	return []killPoint{
		{"claimed", onRelay("/query", relaytest.Fault{Drop: true})},
		{"about to submit", onHermes("/runs", hermestest.Fault{DropBefore: true})},
		{"submitted", onHermes("/runs", hermestest.Fault{DropAfter: true})},
		{"running", onHermes("/events", hermestest.Fault{DropBefore: true})},
		{"signed", onRelay("/events", relaytest.Fault{Drop: true})},
		{"sent", onRelay("/events", relaytest.Fault{DropAck: true})},
	}
}

func TestKilledCopyIsTakenOverAtEveryPoint(t *testing.T) {
	t.Parallel()
	for _, point := range killPoints() {
		for _, retry := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, retry %t", point.name, retry), func(t *testing.T) {
				onEach(t, func(t *testing.T, env *testenv.Env, _ hermestest.Generation) {
					c, e, first := env.Spawn(), env.Channel.Ask("", "say pong"), firstTime()
					point.arm(env, func(now bool) bool {
						now = first(now)
						if now {
							c.Kill()
						}
						return now
					})
					_, err := c.Offer(e).StopReason(env.Context())
					check.Equal(t, "error", err, acptest.ErrGone)
					if c := env.Spawn(); retry {
						c.Handle(e)
					}
					check.Equal(t, "answer", env.Posts.AwaitAnswer(e).Content, "pong")
					env.Model.WantRuns(1)
					env.State.AwaitUndelivered(0)
					check.Equal(t, "messages", len(env.Posts.Texts()), 1)
				})
			})
		}
	}
}

func TestNextMessageWaitsForTheRunThatADeadCopyLeft(t *testing.T) {
	env := newEnv(t, classic)
	c, e := env.Spawn(), env.Channel.Ask("", "hold")
	c.Begin(e)
	c.Kill()
	work := env.State.Status().Work[0]
	check.Equal(t, "status", []any{work.Text, work.Running, work.Run}, []any{"hold", true, env.Model.WantRuns(1)[0].ID})
	polls, p := env.Model.CountRequests(work.Run), env.Spawn().Offer(env.Channel.Ask(e.ID, "thanks"))
	check.Eventually(t, "the takeover", func() bool { return env.Model.CountRequests(work.Run) > polls })
	env.Model.WantRuns(1)
	env.Model.Release()
	env.WantStopReason(p, "end_turn")
	check.Equal(t, "said", env.Posts.Texts(), []string{"re: hold", "re: thanks"})
}

func TestRestartedHermesIsReportedAndTheWorkNotRepeated(t *testing.T) {
	onEach(t, func(t *testing.T, env *testenv.Env, _ hermestest.Generation) {
		c, e := env.Spawn(), env.Channel.Ask("", "hold")
		c.Begin(e)
		c.Kill()
		env.Hermes.Restart()
		c = env.Spawn()
		c.Handle(e)
		c.Handle(e)
		check.Contains(t, env.Posts.AwaitNotice("failure", 1).Content, "interrupted")
		env.Model.WantRuns(1)
		c.Exchange(e.ID, "next")
	}, classic, modern, hermestest.Durable)
}

func TestTerminationStopsTheRunAndTellsTheThread(t *testing.T) {
	env := newEnv(t, classic)
	c, e := env.Spawn(), env.Channel.Ask("", "hold")
	p := c.Begin(e)
	if err := c.Cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Skip(err)
	}
	env.WantStopReason(p, "cancelled")
	check.NoError(t, c.Close())
	env.Spawn().Handle(e)
	check.Contains(t, env.Posts.AwaitNotice("failure", 1).Content, "shut down")
	check.Equal(t, "stopped", env.Model.WantRuns(1)[0].Stopped, true)
}

func TestLostAcknowledgementGivesOneCopyOfTheAnswer(t *testing.T) {
	env := newEnv(t, classic)
	env.FailRelayOnce(relaytest.Fault{DropAck: true}, func(c relaytest.Call) bool { return c.Path == "/events" })
	env.Spawn().Exchange("", "hello")
	env.Model.WantRuns(1)
	check.Equal(t, "undelivered", len(env.State.Status().Undelivered), 0)
}

const window = 4 * time.Second

func awaitWindowEnd(env *testenv.Env, e nostr.Timestamp) {
	check.Eventually(env.T, "the relay's window to pass", func() bool { return time.Since(e.Time()) > window+time.Second })
}

func TestAnswerPastTheWindowIsLookedUpBeforeItIsSignedAnew(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]relaytest.Fault{"it landed": {DropAck: true}, "it did not": {Drop: true}} {
		t.Run(name, func(t *testing.T) {
			env := newEnvWith(t, testenv.Options{Relay: relaytest.Options{Window: window}})
			env.Relay.SetFault(relaytest.OnPath("/events", fault))
			c, e := env.Spawn(), env.Channel.Ask("", "say pong")
			c.Offer(e)
			env.State.AwaitUndelivered(1)
			c.Kill()
			awaitWindowEnd(env, nostr.Now())
			env.Relay.SetFault(nil)
			env.Spawn()
			env.Spawn()
			env.State.AwaitUndelivered(0)
			check.Equal(t, "said", env.Posts.Texts(), []string{"pong"})
			env.Model.WantRuns(1)
		})
	}
}

func TestAnswersWaitInTheOutboxAndKeepTheirOrderAndItsDates(t *testing.T) {
	env := newEnv(t, classic)
	env.Relay.SetFault(relaytest.OnPath("/events", relaytest.Fault{Status: http.StatusServiceUnavailable}))
	c, root := env.Spawn(), env.Channel.Ask("", "say one")
	c.Handle(root)
	c.Offer(env.Channel.Ask(root.ID, "say two"))
	env.State.AwaitUndelivered(2)
	c.Kill()
	check.Contains(t, env.Run("", "status").Stdout, "one", "two")
	env.Run("", "status", "--retry")

	// Only the older answer has left the relay's window.
	signed := nostr.Now()
	check.Eventually(t, "a later second", func() bool { return nostr.Now() > signed+1 })
	stale := relaytest.Fault{Refuse: "invalid: event timestamp too far from server time"}
	env.FailRelayOnce(stale, func(c relaytest.Call) bool { return c.Path == "/events" })
	env.Spawn()
	answers, err := env.Posts.AwaitMessages(env.Context(), 2)
	check.NoError(t, err)
	check.Equal(t, "said", env.Posts.Texts(), []string{"one", "two"})
	check.Equal(t, "shown in order", answers[0].CreatedAt <= answers[1].CreatedAt, true)
}

func TestRateLimitedAnswerGoesOutLater(t *testing.T) {
	env := newEnv(t, classic)
	limited := relaytest.Fault{Status: http.StatusTooManyRequests, Refuse: "rate-limited: quota exceeded; retry in 6s"}
	env.FailRelayOnce(limited, func(c relaytest.Call) bool { return c.Path == "/events" })
	e := env.Channel.Ask("", "hello")
	env.Spawn().Handle(e)
	env.Posts.AwaitAnswer(e)
}

func TestAnswerInADeletedThreadGoesToTheTopLevel(t *testing.T) {
	env := newEnv(t, classic)
	root := env.Channel.Say(env.Owner, "", "a thread")
	e := env.Channel.Ask(root.ID, "hold")
	p := env.Spawn().Begin(e)
	env.Relay.Delete(root.ID)
	env.Model.Release()
	env.WantStopReason(p, "end_turn")
	check.Equal(t, "tags", env.Posts.Answer(e).Tags.Named("e"), nostr.Tags(nil))
	env.State.Lose()
	env.Spawn().Handle(e)
	env.Model.WantRuns(1)
}

func TestRefusedAnswerIsKeptReportedAndBlocksNothing(t *testing.T) {
	env := newEnv(t, classic)
	env.Relay.SetFault(relaytest.OnPath("/events", relaytest.Fault{Status: http.StatusForbidden, Refuse: "restricted: not a channel member"}))
	c, e := env.Spawn(), env.Channel.Ask("", "say the kept answer")
	c.Handle(e)
	check.Contains(t, c.Thoughts(c.Session), "not a channel member")
	check.Equal(t, "message text, which a harness may post", c.Text(c.Session), "")
	env.Relay.SetFault(nil)
	c.Exchange(e.ID, "say the next")
	check.Contains(t, env.Run("", "status").Stdout, "refused", "restricted: not a channel member", "the kept answer")
	env.Run("", "status", "--retry")
	env.Spawn()
	env.Posts.AwaitAnswer(e)
	env.Model.WantRuns(2)
}

func TestUnusableStateIsAClearErrorAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	for problem, damage := range map[string]func([]byte){
		"newer":   func(file []byte) { file[63] = 99 }, // the header's user_version
		"damaged": func(file []byte) { copy(file[8192:], strings.Repeat("junk", 4096)) },
	} {
		t.Run(problem, func(t *testing.T) {
			env := newEnv(t, classic)
			c := env.Spawn()
			c.Exchange("", "hello")
			check.NoError(t, c.Close())
			file := []byte(env.ReadFile(env.State.File()))
			damage(file)
			check.NoError(t, os.WriteFile(env.State.File(), file, 0o600))
			c = env.Spawn()
			_, err := c.Offer(env.Channel.Ask("", "again")).StopReason(env.Context())
			check.Contains(t, fmt.Sprint(err), problem)
			check.NoError(t, c.Close())
			env.Model.WantRuns(1)
			check.Equal(t, "unchanged", env.ReadFile(env.State.File()) == string(file), true)
		})
	}
}

func TestFullDiskIsAClearErrorBeforeAnythingRuns(t *testing.T) {
	sh, err := exec.LookPath("sh")
	if err != nil {
		t.Skip("limiting the size of files needs a shell")
	}
	env := newEnv(t, classic)
	cmd := env.Command()
	cmd.Path, cmd.Args = sh, []string{"sh", "-c", `ulimit -f 8 && exec "$0"`, env.Bin}
	c := env.SpawnCommand(cmd)
	e := env.Channel.Ask("", "hello")
	_, err = c.Offer(e).StopReason(env.Context())
	check.Contains(t, fmt.Sprint(err), "disk", "full")
	env.Model.WantRuns(0)
	env.Spawn().Handle(e)
	env.Posts.Answer(e)
}

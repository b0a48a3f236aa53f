package teammate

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
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestOneMentionRunsOnceAcrossCopiesRestartsAndLostState(t *testing.T) {
	onEach(t, func(s *stage, _ hermestest.Generation) {
		e, a, b := s.Ask("", "hold"), s.Copy(), s.Copy()
		first, second := s.begin(a, e), b.Offer(e)
		s.release()
		s.ends(first, "end_turn")
		s.ends(second, "end_turn")
		a.Kill()
		b.Kill()
		s.offer(s.Copy(), e)
		s.loseState()
		s.offer(s.Copy(), e)
		s.wantRuns(1)
		s.equal("said", s.said(), []string{"re: hold"})
	})
}

func TestTenCopiesOnAFreshStateRunAMentionOnce(t *testing.T) {
	s := newStage(t, classic)
	e := s.Ask("", "hello")
	var copies []*rig.Copy
	for range 10 {
		copies = append(copies, s.Copy())
	}
	var offers []*acptest.Pending
	for _, c := range copies {
		offers = append(offers, c.Offer(e))
	}
	for _, p := range offers {
		s.ends(p, "end_turn")
	}
	s.wantRuns(1)
	s.answer(e)
}

func TestSecondWitnessIsAskedBeforePostingIfItCouldNotBeBeforeRunning(t *testing.T) {
	s := newStage(t, classic)
	e := s.Ask("", "say pong")
	s.offer(s.Copy(), e)
	s.loseState()
	s.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{Drop: len(s.Hermes.Runs()) < 2} })
	c := s.Copy()
	s.offer(c, e)
	s.equal("said", s.said(), []string{"pong"})

	// An answer that also covers a new message must not be dropped.
	s.loseState()
	s.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{Drop: len(s.Hermes.Runs()) < 3} })
	next := s.Ask(e.ID, "say more")
	s.offer(s.Copy(), e, next)
	s.equal("answer", s.answer(next).Content, "more")
}

func TestNewProcessContinuesTheThreadsSession(t *testing.T) {
	onEach(t, func(s *stage, _ hermestest.Generation) {
		c, root := s.Copy(), s.Ask("", "the word is heron")
		s.offer(c, root)
		c.Kill()
		s.exchange(s.Copy(), root.ID, "which word?")
		runs := s.wantRuns(2)
		s.equal("session", runs[1].Session, runs[0].Session)
		s.has(fmt.Sprint(s.prompts()[1].History), "the word is heron")
	}, classic, hermestest.ChatOnly, modern, hermestest.Durable)
}

// A killPoint arms a fault at which kill is called, between two of a copy's writes.
type killPoint struct {
	name string
	arm  func(s *stage, kill func(now bool) bool)
	// doubtful says that only an idempotency key can tell whether the run started.
	doubtful bool
}

func killPoints() []killPoint {
	onRelay := func(path string, fault relaytest.Fault) func(*stage, func(bool) bool) {
		return func(s *stage, kill func(bool) bool) {
			s.Relay.SetFault(func(c relaytest.Call) (f relaytest.Fault) {
				if kill(c.Path == path) {
					f = fault
				}
				return f
			})
		}
	}
	onHermes := func(suffix string, fault hermestest.Fault) func(*stage, func(bool) bool) {
		return func(s *stage, kill func(bool) bool) {
			s.Hermes.SetFault(func(r *http.Request) (f hermestest.Fault) {
				if kill(strings.HasSuffix(r.URL.Path, suffix)) {
					f = fault
				}
				return f
			})
		}
	}
	return []killPoint{
		{"claimed", onRelay("/query", relaytest.Fault{Drop: true}), false},
		{"about to submit", onHermes("/runs", hermestest.Fault{DropBefore: true}), true},
		{"submitted", onHermes("/runs", hermestest.Fault{DropAfter: true}), true},
		{"running", onHermes("/events", hermestest.Fault{DropBefore: true}), false},
		{"signed", onRelay("/events", relaytest.Fault{Drop: true}), false},
		{"sent", onRelay("/events", relaytest.Fault{DropAck: true}), false},
	}
}

func TestKilledCopyIsTakenOverAtEveryPoint(t *testing.T) {
	t.Parallel()
	for _, point := range killPoints() {
		for _, retry := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, retry %t", point.name, retry), func(t *testing.T) {
				onEach(t, func(s *stage, g hermestest.Generation) {
					c, e, first := s.Copy(), s.Ask("", "say pong"), once()
					point.arm(s, func(now bool) bool {
						if now = first(now); now {
							c.Kill()
						}
						return now
					})
					_, err := c.Offer(e).StopReason(s.ctx())
					s.equal("error", err, acptest.ErrGone)
					if c := s.Copy(); retry {
						s.offer(c, e)
					}
					if point.doubtful && g == classic {
						s.has(s.notice("failure", 1).Content, "interrupted", "not repeated")
						s.equal("submissions", s.requests("/runs"), 1)
					} else {
						s.equal("answer", s.AwaitAnswer(e.ID).Content, "pong")
						s.wantRuns(1)
					}
					s.Eventually("an empty outbox", func() bool { return len(s.status().Undelivered) == 0 })
					s.equal("messages", len(s.said()), 1)
				})
			})
		}
	}
}

func TestNextMessageWaitsForTheRunThatADeadCopyLeft(t *testing.T) {
	s := newStage(t, classic)
	c, e := s.Copy(), s.Ask("", "hold")
	s.begin(c, e)
	c.Kill()
	work := s.status().Work[0]
	s.equal("status", []any{work.Text, work.Running, string(work.Run)}, []any{"hold", true, s.wantRuns(1)[0].ID})
	polls, p := s.requests(string(work.Run)), s.Copy().Offer(s.Ask(e.ID, "next"))
	s.Eventually("the takeover", func() bool { return s.requests(string(work.Run)) > polls })
	s.wantRuns(1)
	s.release()
	s.ends(p, "end_turn")
	s.equal("said", s.said(), []string{"re: hold", "re: next"})
}

func TestRestartedHermesIsReportedAndTheWorkNotRepeated(t *testing.T) {
	onEach(t, func(s *stage, _ hermestest.Generation) {
		c, e := s.Copy(), s.Ask("", "hold")
		s.begin(c, e)
		c.Kill()
		s.Hermes.Restart()
		c = s.Copy()
		s.offer(c, e)
		s.offer(c, e)
		s.has(s.notice("failure", 1).Content, "interrupted")
		s.wantRuns(1)
		s.exchange(c, e.ID, "next")
	}, classic, modern, hermestest.Durable)
}

func TestTerminationStopsTheRunAndTellsTheThread(t *testing.T) {
	s := newStage(t, classic)
	c, e := s.Copy(), s.Ask("", "hold")
	p := s.begin(c, e)
	if err := c.Cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Skip(err)
	}
	s.ends(p, "cancelled")
	s.Must(c.Close())
	s.offer(s.Copy(), e)
	s.has(s.notice("failure", 1).Content, "shut down")
	s.equal("stopped", s.wantRuns(1)[0].Stopped, true)
}

func TestLostAcknowledgementGivesOneCopyOfTheAnswer(t *testing.T) {
	s, first := newStage(t, classic), once()
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault { return relaytest.Fault{DropAck: first(c.Path == "/events")} })
	s.exchange(s.Copy(), "", "hello")
	s.wantRuns(1)
	s.equal("undelivered", len(s.status().Undelivered), 0)
}

const window = 4 * time.Second

func (s *stage) outlive(e nostr.Timestamp) {
	s.Eventually("the relay's window to pass", func() bool { return time.Since(e.Time()) > window+time.Second })
}

func TestAnswerPastTheWindowIsLookedUpBeforeItIsSignedAnew(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]relaytest.Fault{"it landed": {DropAck: true}, "it did not": {Drop: true}} {
		t.Run(name, func(t *testing.T) {
			s := newStageWith(t, options{relay: relaytest.Options{Window: window}})
			s.spoil("/events", fault)
			c, e := s.Copy(), s.Ask("", "say pong")
			c.Offer(e)
			s.Eventually("the letter", func() bool { return len(s.status().Undelivered) == 1 })
			c.Kill()
			s.outlive(nostr.Now())
			s.Relay.SetFault(nil)
			s.Copy()
			s.Copy()
			s.Eventually("an empty outbox", func() bool { return len(s.status().Undelivered) == 0 })
			s.equal("said", s.said(), []string{"pong"})
			s.wantRuns(1)
		})
	}
}

func TestAnswersWaitInTheOutboxAndKeepTheirOrderAndItsDates(t *testing.T) {
	s := newStage(t, classic)
	s.spoil("/events", relaytest.Fault{Status: http.StatusServiceUnavailable})
	c, root := s.Copy(), s.Ask("", "say one")
	s.offer(c, root)
	c.Offer(s.Ask(root.ID, "say two"))
	s.Eventually("both letters", func() bool { return len(s.status().Undelivered) == 2 })
	c.Kill()
	s.has(s.Run("", "status").Stdout, "one", "two")
	s.Run("", "status", "--retry")

	// Only the older answer has left the relay's window.
	signed, first := nostr.Now(), once()
	s.Eventually("a later second", func() bool { return nostr.Now() > signed+1 })
	s.Relay.SetFault(func(c relaytest.Call) (f relaytest.Fault) {
		if first(c.Path == "/events") {
			f.Refuse = "invalid: event timestamp too far from server time"
		}
		return f
	})
	s.Copy()
	answers, err := s.Relay.Await(s.ctx(), s.Said(), 2)
	s.Must(err)
	s.equal("said", s.said(), []string{"one", "two"})
	s.equal("shown in order", answers[0].CreatedAt <= answers[1].CreatedAt, true)
}

func TestRateLimitedAnswerGoesOutLater(t *testing.T) {
	s, first := newStage(t, classic), once()
	s.Relay.SetFault(func(c relaytest.Call) (f relaytest.Fault) {
		if first(c.Path == "/events") {
			f = relaytest.Fault{Status: http.StatusTooManyRequests, Refuse: "rate-limited: quota exceeded; retry in 6s"}
		}
		return f
	})
	e := s.Ask("", "hello")
	s.offer(s.Copy(), e)
	s.AwaitAnswer(e.ID)
}

func TestAnswerToADeletedMessageGoesToTheTopLevel(t *testing.T) {
	s := newStage(t, classic)
	e := s.Ask("", "hold")
	p := s.begin(s.Copy(), e)
	s.Relay.Delete(e.ID)
	s.release()
	s.ends(p, "end_turn")
	s.equal("tags", s.answer(e).Tags.Named("e"), nostr.Tags(nil))
	s.loseState()
	s.offer(s.Copy(), e)
	s.wantRuns(1)
}

func TestRefusedAnswerIsKeptReportedAndBlocksNothing(t *testing.T) {
	s := newStage(t, classic)
	s.spoil("/events", relaytest.Fault{Status: http.StatusForbidden, Refuse: "restricted: not a channel member"})
	c, e := s.Copy(), s.Ask("", "say the kept answer")
	s.offer(c, e)
	s.has(c.Text(c.Session), "not a channel member")
	s.Relay.SetFault(nil)
	s.exchange(c, e.ID, "say the next")
	s.has(s.Run("", "status").Stdout, "refused", "restricted: not a channel member", "the kept answer")
	s.Run("", "status", "--retry")
	s.Copy()
	s.AwaitAnswer(e.ID)
	s.wantRuns(2)
}

func TestUnusableStateIsAClearErrorAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	for problem, spoil := range map[string]func([]byte){
		"newer":   func(file []byte) { file[63] = 99 }, // the header's user_version
		"damaged": func(file []byte) { copy(file[8192:], strings.Repeat("junk", 4096)) },
	} {
		t.Run(problem, func(t *testing.T) {
			s := newStage(t, classic)
			c := s.Copy()
			s.exchange(c, "", "hello")
			s.Must(c.Close())
			file := []byte(s.read(s.stateFile()))
			spoil(file)
			s.Must(os.WriteFile(s.stateFile(), file, 0o600))
			c = s.Copy()
			_, err := c.Offer(s.Ask("", "again")).StopReason(s.ctx())
			s.has(fmt.Sprint(err), problem)
			s.Must(c.Close())
			s.wantRuns(1)
			s.equal("unchanged", s.read(s.stateFile()) == string(file), true)
		})
	}
}

func TestFullDiskIsAClearErrorBeforeAnythingRuns(t *testing.T) {
	sh, err := exec.LookPath("sh")
	if err != nil {
		t.Skip("limiting the size of files needs a shell")
	}
	s := newStage(t, classic)
	cmd := s.Command()
	cmd.Path, cmd.Args = sh, []string{"sh", "-c", `ulimit -f 8 && exec "$0"`, s.Bin}
	c, err := rig.Harness(s.ctx(), cmd)
	s.Must(err)
	defer c.Kill()
	e := s.Ask("", "hello")
	_, err = c.Offer(e).StopReason(s.ctx())
	s.has(fmt.Sprint(err), "disk", "full")
	s.wantRuns(0)
	s.offer(s.Copy(), e)
	s.answer(e)
}

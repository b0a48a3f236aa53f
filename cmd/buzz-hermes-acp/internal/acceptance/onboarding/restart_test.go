package onboarding_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
)

const hour nostr.Timestamp = 3600

// ranUntil runs relay once, and dates its state back as if it had been stopped some time ago.
func (s stage) ranUntil(ago nostr.Timestamp) {
	s.T.Helper()
	p := s.connect()
	s.expect(s.Ask("", "before the downtime"), answered)
	s.stop(p)
	db := store.New(filepath.Join(s.Env["BUZZ_HERMES_STATE_DIR"], buzz.StateName(s.self, s.Relay.URL())))
	defer db.Close()
	s.Must(db.Write(func(tx *store.Tx) {
		for _, mark := range tx.Marks("listen/") {
			tx.SetMark(mark.Name, mark.Value-int64(ago))
		}
	}))
}

func TestAFirstStartAnswersNothingOld(t *testing.T) {
	s := plainStage(t)
	old := []nostr.Event{s.seed(nostr.Now()-hour, "an hour ago", s.self), s.Ask("", "just now")}
	for i := range 2 { // nor does the second, which looks further back than it has been running
		p := s.connect()
		s.expect(s.Ask("", fmt.Sprint("as soon as it is there ", i)), answered)
		s.unanswered(old...)
		s.stop(p)
	}
	s.wantRuns(2)
}

func TestMentionsDuringDowntimeAreAnsweredOnce(t *testing.T) {
	s := plainStage(t)
	s.ranUntil(0)
	now := nostr.Now()
	missed := []nostr.Event{s.seed(now, "one", s.self), s.seed(now, "two", s.self)}
	missed = append(missed, s.askIn(s.room("new", "stream", s.Owner), "in a new channel"), s.askIn(s.room("DM", "dm", s.Owner), "in a new DM"))
	for i := range 2 {
		p := s.connect()
		for _, e := range append(missed, s.Ask("", fmt.Sprint("live ", i))) {
			s.expect(e, answered)
		}
		s.stop(p)
	}
	s.wantRuns(1 + len(missed) + 2)
}

func TestAMissedFollowUpIsHeardAfterItsMentionOfTheSameSecond(t *testing.T) {
	s := plainStage(t)
	s.ranUntil(0)
	var replies []nostr.Event
	for i := range 8 { // the relay orders a second's events by id
		root := s.seed(nostr.Now(), fmt.Sprint("question ", i), s.self)
		reply := rig.Message(s.Channel, root.ID, "with a detail")
		reply.CreatedAt = root.CreatedAt
		replies = append(replies, s.Post(s.Owner, reply))
	}
	s.Env["BUZZ_HERMES_PACE"] = "false"
	s.connect()
	for _, e := range replies {
		s.expect(e, answered)
	}
}

func TestCatchUpPagesPastTheRelaysLimit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		plain          bool
		messages, size int
	}{"buzz": {false, 1150, 1}, "plain": {true, 650, 1}, "long messages": {false, 500, 60 << 10}} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, hermestest.Options{}, relaytest.Options{Plain: c.plain})
			delete(s.Env, "BUZZ_HERMES_DEBUG")
			s.ranUntil(2 * hour)
			buried := s.seed(nostr.Now()-hour, "buried", s.self)
			for i := range c.messages {
				s.seed(buried.CreatedAt+1+nostr.Timestamp(i/7), fmt.Sprint(i, strings.Repeat(".", c.size)))
			}
			s.connect()
			s.expect(buried, answered)
			lacks(t, s.Log.String(), "cannot hear")
		})
	}
}

func TestCatchUpStopsAt24HoursAndSaysSo(t *testing.T) {
	s := plainStage(t)
	s.ranUntil(48 * hour)
	tooOld, recent := s.seed(nostr.Now()-25*hour, "too old", s.self), s.seed(nostr.Now()-23*hour, "recent enough", s.self)
	s.connect()
	s.expect(recent, answered)
	s.unanswered(tooOld)
	s.awaitLog("WRN messages older than 24 hours are not answered.*" + string(s.Channel))
}

func TestAnEventFromTheFutureDoesNotMoveTheCursor(t *testing.T) {
	s := plainStage(t)
	p := s.connect()
	s.expect(s.Ask("", "listening?"), answered)
	s.expect(s.seed(nostr.Now()+12*hour, "from a fast clock", s.self), answered)
	s.stop(p)
	missed := []nostr.Event{s.Ask("", "during the downtime"), s.seed(nostr.Now()-600, "from a slow clock", s.self)}
	s.connect()
	for _, e := range missed {
		s.expect(e, answered)
	}
	s.wantRuns(4)
}

func TestWhatWasSaidWhileItWasNoMemberIsNotAnswered(t *testing.T) {
	s := plainStage(t)
	s.ranUntil(2 * hour)
	s.Relay.RemoveMember(s.Channel, s.self)
	absent := s.seed(nostr.Now()-hour, "while it was out", s.self)
	s.connect()
	s.Relay.AddBot(s.Channel, s.self)
	s.expect(s.Ask("", "welcome back"), answered)
	s.unanswered(absent)
}

func TestAnOldNoticeDoesNotBringItBackToAChannel(t *testing.T) {
	s := plainStage(t)
	open := s.Relay.AddChannel(relaytest.Channel{Name: "open", Open: true, Bots: []nostr.PubKey{s.self}})
	s.ranUntil(0)
	s.Relay.RemoveMember(open, s.self)
	gone := s.askIn(open, "are you gone?")
	s.connect()
	s.expect(s.askIn(s.room("DM", "dm", s.Owner), "after a newer notice"), answered)
	s.unanswered(gone)
}

func TestTerminationLeavesARunningTurnForTheNextStart(t *testing.T) {
	s, release := heldStage(t)
	p := s.connect()
	e := s.Ask("", "slow")
	s.Eventually("the run's id", func() bool { return strings.Contains(s.succeed("", "status", "--json").Stdout, `"run":`) })
	s.stop(p)
	if run, said := s.Hermes.Runs()[0], s.Relay.Events(s.Said()); run.Stopped || len(said) != 0 {
		t.Fatalf("stopped: %t; said: %v", run.Stopped, said)
	}
	s.connect()
	release()
	if answer := s.AwaitAnswer(e.ID); answer.Content != "pong" {
		t.Errorf("the answer is %q", answer.Content)
	}
	s.wantRuns(1)
	s.Eventually("👀 to go", func() bool { return len(s.Relay.Events(s.ours(nostr.KindReaction))) == 0 })
}

func TestAKillDoesNotSwallowTheQueue(t *testing.T) {
	permits := make(chan struct{}, 2)
	s := newStage(t, hermestest.Options{Script: holding(permits)}, relaytest.Options{})
	s.Env["BUZZ_HERMES_MAX_TURNS"] = "2"
	p := s.connect()
	var asked []nostr.Event
	for i := range 4 {
		asked = append(asked, s.Ask("", fmt.Sprint("slow ", i)))
	}
	s.awaitRuns(2)
	asked = append(asked, s.Ask(asked[0].ID, "slow again"))
	permits <- struct{}{}
	permits <- struct{}{}
	s.Eventually("two answers", func() bool { return len(s.Relay.Events(s.Said())) == 2 })
	p.Kill()
	close(permits)
	s.connect()
	for _, e := range asked {
		s.Eventually("an answer or a notice for "+e.Content, func() bool {
			return len(s.Answers(e.ID)) == 1 || slices.ContainsFunc(s.Relay.Events(s.Said()), func(said nostr.Event) bool {
				return said.Tags.Has("notice", "failure") && (said.Thread().Root == e.ID || said.Thread().Root == e.Thread().Root)
			})
		})
	}
	if runs := len(s.Hermes.Runs()); runs > len(asked) {
		t.Errorf("%d runs for %d mentions", runs, len(asked))
	}
}

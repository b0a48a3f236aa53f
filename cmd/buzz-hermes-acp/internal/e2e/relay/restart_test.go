package relay

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
)

const hour nostr.Timestamp = 3600

// stoppedAgo runs relay once, and dates its state back as if it had been stopped some time ago.
func stoppedAgo(env *testenv.Env, ago nostr.Timestamp) {
	env.T.Helper()
	p := env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.Ask("", "before the downtime"))
	p.Stop()
	db := store.New(filepath.Dir(env.State.File()))
	defer db.Close()
	check.NoError(env.T, db.Write(func(tx *store.Tx) {
		listener := store.CursorsIn(tx).Listener()
		store.CursorsIn(tx).PutListener(store.Listener{FirstStart: listener.FirstStart - ago, Listed: listener.Listed - ago})
		for _, cursor := range store.CursorsIn(tx).All() {
			store.CursorsIn(tx).Put(store.Cursor{Channel: cursor.Channel, Heard: cursor.Heard - ago, Floor: max(cursor.Floor-ago, 0)})
		}
	}))
}

func TestAFirstStartAnswersNothingOld(t *testing.T) {
	env := newEnv(t)
	old := []nostr.Event{env.Channel.Seed(nostr.Now()-hour, "", "an hour ago", env.Agent.Public()), env.Channel.Ask("", "just now")}
	for i := range 2 { // a second start catches up on the recent past, and must leave them out too
		p := env.StartRelayMode()
		env.Posts.AwaitAnswer(env.Channel.Ask("", fmt.Sprint("as soon as it is there ", i)))
		wantUnanswered(env, old...)
		p.Stop()
	}
	env.Model.WantRuns(2)
}

func TestMentionsDuringDowntimeAreAnsweredOnce(t *testing.T) {
	env := newEnv(t)
	stoppedAgo(env, 0)
	now := nostr.Now()
	missed := []nostr.Event{env.Channel.Seed(now, "", "one", env.Agent.Public()), env.Channel.Seed(now, "", "two", env.Agent.Public())}
	missed = append(missed, env.In(env.AddChannelWith("new", "stream", env.Owner)).Ask("", "in a new channel"), env.In(env.AddChannelWith("DM", "dm", env.Owner)).Ask("", "in a new DM"))
	for i := range 2 {
		p := env.StartRelayMode()
		for _, e := range append(missed, env.Channel.Ask("", fmt.Sprint("live ", i))) {
			env.Posts.AwaitAnswer(e)
		}
		p.Stop()
	}
	env.Model.WantRuns(1 + len(missed) + 2)
}

func TestAMissedFollowUpIsHeardAfterItsMentionOfTheSameSecond(t *testing.T) {
	env := newEnv(t)
	stoppedAgo(env, 0)
	var replies []nostr.Event
	for i := range 8 { // the relay orders a second's events by id
		root := env.Channel.Seed(nostr.Now(), "", fmt.Sprint("question ", i), env.Agent.Public())
		reply := testenv.Message(env.Channel.ID, root.ID, "with a detail")
		reply.CreatedAt = root.CreatedAt
		replies = append(replies, env.Post(env.Owner, reply))
	}
	env.Vars["BUZZ_HERMES_PACE"] = "false"
	env.StartRelayMode()
	for _, e := range replies {
		env.Posts.AwaitAnswer(e)
	}
}

func TestCatchUpPagesPastTheRelaysLimit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		plain          bool
		messages, size int
	}{"buzz": {false, 1150, 1}, "plain": {true, 650, 1}, "long messages": {false, 500, 60 << 10}} {
		t.Run(name, func(t *testing.T) {
			env := newEnvWith(t, testenv.Options{Relay: relaytest.Options{Plain: c.plain}})
			delete(env.Vars, "BUZZ_HERMES_DEBUG")
			stoppedAgo(env, 2*hour)
			buried := env.Channel.Seed(nostr.Now()-hour, "", "buried", env.Agent.Public())
			for i := range c.messages {
				env.Channel.Seed(buried.CreatedAt+1+nostr.Timestamp(i/7), "", fmt.Sprint(i, strings.Repeat(".", c.size)))
			}
			env.StartRelayMode()
			env.Posts.AwaitAnswer(buried)
			check.Lacks(t, env.Log.String(), "cannot hear")
		})
	}
}

func TestCatchUpStopsAt24HoursAndSaysSo(t *testing.T) {
	env := newEnv(t)
	stoppedAgo(env, 48*hour)
	tooOld, recent := env.Channel.Seed(nostr.Now()-25*hour, "", "too old", env.Agent.Public()), env.Channel.Seed(nostr.Now()-23*hour, "", "recent enough", env.Agent.Public())
	env.StartRelayMode()
	env.Posts.AwaitAnswer(recent)
	wantUnanswered(env, tooOld)
	notice := env.Posts.AwaitNotice("failure", 1)
	check.Contains(t, notice.Content, "more than 24 hours")
	check.Equal(t, "the notice's thread", notice.Thread().Root, tooOld.ID)
	env.Log.Await(t, "WRN messages older than 24 hours are not answered.*"+string(env.Channel.ID))
}

func TestAnEventFromTheFutureDoesNotMoveTheCursor(t *testing.T) {
	env := newEnv(t)
	p := env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.Ask("", "listening?"))
	env.Posts.AwaitAnswer(env.Channel.Seed(nostr.Now()+12*hour, "", "from a fast clock", env.Agent.Public()))
	p.Stop()
	missed := []nostr.Event{env.Channel.Ask("", "during the downtime"), env.Channel.Seed(nostr.Now()-600, "", "from a slow clock", env.Agent.Public())}
	env.StartRelayMode()
	for _, e := range missed {
		env.Posts.AwaitAnswer(e)
	}
	env.Model.WantRuns(4)
}

func TestWhatWasSaidWhileItWasNoMemberIsNotAnswered(t *testing.T) {
	env := newEnv(t)
	stoppedAgo(env, 2*hour)
	env.Relay.RemoveMember(env.Channel.ID, env.Agent.Public())
	absent := env.Channel.Seed(nostr.Now()-hour, "", "while it was out", env.Agent.Public())
	env.StartRelayMode()
	env.Relay.AddBot(env.Channel.ID, env.Agent.Public())
	env.Posts.AwaitAnswer(env.Channel.Ask("", "welcome back"))
	wantUnanswered(env, absent)
}

func TestAnOldNoticeDoesNotBringItBackToAChannel(t *testing.T) {
	env := newEnv(t)
	open := env.Relay.AddChannel(relaytest.Channel{Name: "open", Open: true, Bots: []nostr.PubKey{env.Agent.Public()}})
	stoppedAgo(env, 0)
	env.Relay.RemoveMember(open, env.Agent.Public())
	gone := env.In(open).Ask("", "are you gone?")
	env.StartRelayMode()
	env.Posts.AwaitAnswer(env.In(env.AddChannelWith("DM", "dm", env.Owner)).Ask("", "after a newer notice"))
	wantUnanswered(env, gone)
}

func TestTerminationLeavesARunningTurnForTheNextStart(t *testing.T) {
	env, release := newSlowEnv(t)
	p := env.StartRelayMode()
	e := env.Channel.Ask("", "slow")
	check.Eventually(t, "the run's id", func() bool { return strings.Contains(env.MustRun("", "status", "--json").Stdout, `"run":`) })
	p.Stop()
	if run, said := env.Hermes.Runs()[0], env.Posts.Messages(); run.Stopped || len(said) != 0 {
		t.Fatalf("stopped: %t; said: %v", run.Stopped, said)
	}
	env.StartRelayMode()
	release()
	if answer := env.Posts.AwaitAnswer(e); answer.Content != "pong" {
		t.Errorf("the answer is %q", answer.Content)
	}
	env.Model.WantRuns(1)
	check.Eventually(t, "👀 to go", func() bool { return len(env.Posts.OfKind(nostr.KindReaction)) == 0 })
}

func TestAKillDoesNotSwallowTheQueue(t *testing.T) {
	permits := make(chan struct{}, 2)
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Script: slowUntil(permits)}})
	env.Vars["BUZZ_HERMES_MAX_TURNS"] = "2"
	p := env.StartRelayMode()
	var asked []nostr.Event
	for i := range 4 {
		asked = append(asked, env.Channel.Ask("", fmt.Sprint("slow ", i)))
	}
	env.Model.AwaitRuns(2)
	asked = append(asked, env.Channel.Ask(asked[0].ID, "slow again"))
	permits <- struct{}{}
	permits <- struct{}{}
	// The first turn may be paused for the last message, and then has no answer of its own.
	check.Eventually(t, "an answer", func() bool { return len(env.Posts.Messages()) > 0 })
	env.Model.AwaitRuns(4)
	p.Kill()
	close(permits)
	env.StartRelayMode()
	for _, e := range asked {
		check.Eventually(t, "an answer or a notice for "+e.Content, func() bool {
			return len(env.Posts.Answers(e)) == 1 || slices.ContainsFunc(env.Posts.Messages(), func(said nostr.Event) bool {
				return said.Tags.Has("notice", "failure") && (said.Thread().Root == e.ID || said.Thread().Root == e.Thread().Root)
			})
		})
	}
	if runs := len(env.Hermes.Runs()); runs > len(asked) {
		t.Errorf("%d runs for %d mentions", runs, len(asked))
	}
}

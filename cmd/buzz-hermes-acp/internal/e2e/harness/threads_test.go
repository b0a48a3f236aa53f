package harness

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func postEdit(env *testenv.Env, key *nostr.SecretKey, text string, targets ...nostr.Event) nostr.Event {
	env.T.Helper()
	e := testenv.Message(targets[0].Channel(), "", text, env.Agent.Public())
	e.Kind = nostr.KindEdit
	for _, target := range targets {
		e.Tags = append(e.Tags, nostr.Tag{"e", string(target.ID)})
	}
	return env.Post(key, e)
}

func thread(root, parent nostr.Event) nostr.Thread {
	return nostr.Thread{Root: root.ID, Parent: parent.ID}
}

func TestEveryAnswerInAThreadRepliesToItsRoot(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, env *testenv.Env, layout bool) {
		c, root := env.Spawn(), env.Channel.Ask("", "first")
		for e, i := root, 0; i < 3; i++ {
			c.HandleBatch(harnesstest.Batch{Tagged: layout, Events: []nostr.Event{e}})
			answer := env.Posts.Answer(e)
			check.Equal(t, "tags", answer.Tags.Named("e"), nostr.Tags{{"e", string(root.ID), "", "reply"}})
			next := testenv.Message(env.Channel.ID, "", "and then?", env.Agent.Public())
			next.Tags = append(next.Tags, thread(root, answer).Tags()...)
			e = env.Post(env.Owner, next)
		}
	})
}

func TestDirectMessageIsOneConversationAnsweredInPlace(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, env *testenv.Env, layout bool) {
		third := env.Channel.AddPerson("Third")
		c, dm := env.Spawn(), env.AddChannelWith("dm", "dm", env.Owner, third)
		first := env.Post(env.Owner, testenv.Message(dm, "", "one", env.Agent.Public()))
		c.HandleBatch(harnesstest.Batch{Tagged: layout, DM: true, Events: []nostr.Event{first}})
		check.Equal(t, "tags", env.Posts.Answer(first).Tags.Named("e"), nostr.Tags(nil))
		check.Equal(t, "notified", taggedKeys(env.Posts.Answer(first)), []nostr.PubKey{env.Owner.Public(), third.Public()})

		// The harness could not look the channel up, so it does not say that this is a DM.
		second, c := env.Post(env.Owner, testenv.Message(dm, first.ID, "two", env.Agent.Public())), env.Spawn()
		env.WantStopReason(c.StartPrompt(c.Session, harnesstest.Batch{Tagged: layout, Events: []nostr.Event{second}}.Blocks()...), "end_turn")
		check.Equal(t, "tags", env.Posts.Answer(second).Tags.Named("e"), thread(first, second).Tags())
		runs := env.Model.WantRuns(2)
		check.Equal(t, "session", runs[1].Session, runs[0].Session)
	})
}

func TestForumMentionGetsAForumComment(t *testing.T) {
	env := newEnv(t, classic)
	c, forum := env.Spawn(), env.AddChannelWith("forum", "forum", env.Owner)
	var root nostr.Event
	for _, kind := range []nostr.Kind{nostr.KindForumPost, nostr.KindForumComment} {
		e := testenv.Message(forum, root.ID, "thoughts?", env.Agent.Public())
		e.Kind = kind
		e = env.Post(env.Owner, e)
		if root.ID == "" {
			root = e
		}
		c.Handle(e)
		check.Equal(t, "kind", env.Posts.Answer(e).Kind, nostr.KindForumComment)
		check.Equal(t, "tags", env.Posts.Answer(e).Tags.Named("e"), thread(root, root).Tags())
	}
}

func TestEditIsAnsweredWhereItsMessageIsAndOnlyOnce(t *testing.T) {
	env := newEnv(t, classic)
	c, root := env.Spawn(), env.Channel.Say(env.Owner, "", "release")
	message := env.Channel.Say(env.Owner, root.ID, "can someone chekc")
	c.Handle(postEdit(env, env.Owner, "can you chekc", message))
	check.Equal(t, "tags", env.Posts.Answer(message).Tags.Named("e"), thread(root, root).Tags())
	check.Lacks(t, env.Model.LastPrompt().Input, "someone")
	c.Handle(postEdit(env, env.Owner, "can you check", message))
	env.State.Lose()
	env.Spawn().Handle(postEdit(env, env.Owner, "can you check?", message))
	env.Model.WantRuns(1)
}

func TestEditAsksAgainOnlyIfNoWorkBegan(t *testing.T) {
	env := newEnv(t, classic)
	c, failed, refused := env.Spawn(), env.Channel.Ask("", "fail"), env.Channel.Ask("", "helo")
	c.Handle(failed)
	env.Hermes.SetFault(func(*http.Request) hermestest.Fault { return hermestest.Fault{Status: http.StatusUnauthorized} })
	c.Handle(refused)
	env.Hermes.SetFault(nil)
	c.Handle(postEdit(env, env.Owner, "say again", failed), postEdit(env, env.Owner, "say hello", refused))
	check.Equal(t, "answer", env.Posts.Answer(refused).Content, "hello")
	env.Model.WantRuns(2)
}

func TestEditCannotClaimAnotherPersonsMessage(t *testing.T) {
	env := newEnv(t, classic)
	c, mallory, e := env.Spawn(), env.Channel.AddPerson("Mallory"), env.Channel.Ask("", "say mine")
	c.Handle(postEdit(env, mallory, "say theirs", e, env.Channel.Say(mallory, "", "bait")))
	c.Handle(e)
	check.Equal(t, "said", env.Posts.Texts(), []string{"mine"})
}

func TestBatchGetsOneAnswerPerThreadFromItsOwnSession(t *testing.T) {
	inBothLayouts(t, func(t *testing.T, env *testenv.Env, layout bool) {
		one, two := env.Channel.Say(env.Owner, "", "thread one"), env.Channel.Say(env.Owner, "", "thread two")
		a, b, c := env.Channel.Ask(one.ID, "apples"), env.Channel.Ask(two.ID, "bananas"), env.Channel.Ask(one.ID, "cherries")
		env.Spawn().HandleBatch(harnesstest.Batch{Tagged: layout, Events: []nostr.Event{a, b, c}})
		check.Equal(t, "shared answer", env.Posts.Answer(a).ID, env.Posts.Answer(c).ID)
		check.Equal(t, "first place", env.Posts.Answer(a).Tags.Named("e"), thread(one, one).Tags())
		check.Equal(t, "second place", env.Posts.Answer(b).Tags.Named("e"), thread(two, two).Tags())
		runs := env.Model.WantRuns(2)
		check.Equal(t, "same session", runs[0].Session == runs[1].Session, false)
		check.Contains(t, runs[0].Input, "apples", "cherries")
		check.Lacks(t, runs[0].Input, "bananas", "thread two")
		check.Lacks(t, runs[1].Input, "apples", "cherries", "thread one")
	})
}

func TestThreadSoFarIsGivenOnceWithNames(t *testing.T) {
	onEach(t, func(t *testing.T, env *testenv.Env, _ hermestest.Generation) {
		ines := env.Channel.AddPerson("Ines Okafor")
		root := env.Channel.Say(ines, "", "deploy failed: error 42")
		env.Spawn().Exchange(root.ID, "why?")
		check.Matches(t, env.Model.LastPrompt().Input, `Earlier message from "Ines Okafor".*\n> deploy failed: error 42`)
		env.Channel.Say(ines, root.ID, "it also timed out")
		env.Spawn().Exchange(root.ID, "and now?")
		check.Contains(t, env.Model.LastPrompt().Input, "it also timed out")
		check.Lacks(t, env.Model.LastPrompt().Input, "error 42", "why?")
		env.State.Lose()
		env.Spawn().Exchange(root.ID, "sure?")
		check.Lacks(t, env.Model.LastPrompt().Input, "error 42", "why?", "timed out", "and now?")
	})
}

func TestNewConversationSeesRecentMessagesEvenAfterAHiccup(t *testing.T) {
	env := newEnv(t, classic)
	env.Channel.Say(env.Owner, env.Channel.Say(env.Owner, "", "the disk is full").ID, "in another thread")
	env.FailRelayOnce(relaytest.Fault{Drop: true}, func(c relaytest.Call) bool { return c.Path == "/query" })
	env.Spawn().Exchange("", "can you fix that?")
	check.Contains(t, env.Model.LastPrompt().Input, "the disk is full", "> in another thread")
}

func TestChannelScopeSharesMemoryAndStillAnswersEachThread(t *testing.T) {
	env := newEnv(t, classic)
	env.Vars["BUZZ_HERMES_SCOPE"] = "channel"
	old := func(root nostr.ID, text string) nostr.Event {
		return env.Channel.Seed(nostr.Now()-86400, root, text)
	}
	c, a, b := env.Spawn(), env.Channel.Ask("", "apples"), env.Channel.Ask("", "bananas")
	c.Handle(a, b)
	check.Equal(t, "first place", env.Posts.Answer(a).Tags.Named("e"), thread(a, a).Tags())
	check.Equal(t, "second place", env.Posts.Answer(b).Tags.Named("e"), thread(b, b).Tags())

	root := old("", "an old root")
	old(root.ID, "an old reply")
	c.Exchange(root.ID, "what was this?")
	check.Contains(t, env.Model.LastPrompt().Input, "an old root", "an old reply")
	c.Exchange(root.ID, "go on")
	check.Lacks(t, env.Model.LastPrompt().Input, "an old", "apples")
	for _, run := range env.Model.WantRuns(4) {
		check.Equal(t, "session", run.Session, env.Hermes.Runs()[0].Session)
	}
}

func TestFixturesAreAnsweredWhereTheyExpect(t *testing.T) {
	dir := os.Getenv("BUZZ_PROMPT_FIXTURES")
	if dir == "" {
		t.Skip("BUZZ_PROMPT_FIXTURES names no directory of recorded prompts")
	}
	t.Parallel()
	paths, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	if len(paths) == 0 {
		t.Fatalf("no fixtures in %s", dir)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { playFixture(newEnvSaying(t, "pong"), path) })
	}
}

func playFixture(env *testenv.Env, path string) {
	var f struct {
		Params struct{ Prompt []struct{ Text string } }
		Events []nostr.Event
		Expect *struct {
			Channel nostr.ChannelID
			Trigger nostr.ID
			ReplyTo nostr.ID `json:"reply_to"`
			Author  nostr.PubKey
		}
	}
	check.NoError(env.T, json.Unmarshal([]byte(env.ReadFile(path)), &f))
	secret := sha256.Sum256([]byte("buzz-fixture:agent"))
	agent, err := nostr.ParseSecretKey(hex.EncodeToString(secret[:]))
	check.NoError(env.T, err)
	env.UseAgent(agent)
	env.Vars["BUZZ_PRIVATE_KEY"] = agent.Hex()
	delete(env.Vars, "BUZZ_AUTH_TAG")
	var blocks []string
	for _, block := range f.Params.Prompt {
		blocks = append(blocks, block.Text)
	}
	channels := map[nostr.ChannelID]bool{}
	for _, e := range f.Events {
		if !channels[e.Channel()] {
			channels[e.Channel()] = true
			env.Relay.AddChannel(relaytest.Channel{ID: e.Channel(), Name: "fixture", Bots: []nostr.PubKey{env.Agent.Public()}})
		}
	}
	env.Relay.Seed(f.Events...)
	c, seeded := env.Spawn(), len(env.Posts.Texts())
	env.WantStopReason(c.StartPrompt(c.Session, blocks...), "end_turn")
	posted := env.Posts.Messages()[seeded:]
	if f.Expect == nil {
		check.Equal(env.T, "posted", len(posted), 0)
		return
	}
	trigger := f.Events[slices.IndexFunc(f.Events, func(e nostr.Event) bool { return e.ID == f.Expect.Trigger })]
	if trigger.Kind == nostr.KindEdit {
		trigger.ID = nostr.ID(trigger.Tags.Value("e"))
	}
	answer := env.Posts.Answer(trigger)
	check.Equal(env.T, "parent", answer.Thread().Parent, f.Expect.ReplyTo)
	check.Contains(env.T, fmt.Sprint(taggedKeys(answer)), string(f.Expect.Author))
	for _, e := range posted {
		check.Equal(env.T, "channel", e.Channel(), f.Expect.Channel)
	}
	check.Equal(env.T, "undelivered", strings.TrimSpace(env.Run("", "status").Stdout), "Nothing is running, waiting or undelivered.")
}

func TestBatchTooLargeForOneRequestIsAnsweredInSeveral(t *testing.T) {
	env := newEnvSaying(t, "read")
	root := env.Channel.Say(env.Owner, "", "dumps follow")
	var events []nostr.Event
	for i := range 41 {
		events = append(events, env.Channel.Ask(root.ID, fmt.Sprint(i, strings.Repeat("x", 250_000))))
	}
	env.Spawn().Handle(events...)
	// A prompt ends without an answer that takes more than a few seconds to deliver.
	for _, e := range events {
		env.Posts.AwaitAnswer(e)
	}
	check.Equal(t, "there were several runs", len(env.Hermes.Runs()) > 1, true)
}

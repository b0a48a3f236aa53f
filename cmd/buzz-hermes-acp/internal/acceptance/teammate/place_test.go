package teammate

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
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func (s *stage) channel(kind string, members ...nostr.PubKey) nostr.ChannelID {
	return s.Relay.AddChannel(relaytest.Channel{Name: kind, Type: kind, Members: append(members, s.Owner.Public(), s.Agent.Public())})
}

func (s *stage) edit(key *nostr.SecretKey, text string, targets ...nostr.Event) nostr.Event {
	s.T.Helper()
	e := rig.Message(targets[0].Channel(), "", text, s.Agent.Public())
	e.Kind = nostr.KindEdit
	for _, target := range targets {
		e.Tags = append(e.Tags, nostr.Tag{"e", string(target.ID)})
	}
	return s.Post(key, e)
}

func under(root, parent nostr.Event) nostr.Thread {
	return nostr.Thread{Root: root.ID, Parent: parent.ID}
}

func TestEveryAnswerInAThreadRepliesToItsRoot(t *testing.T) {
	inBothLayouts(t, func(s *stage, layout bool) {
		c, root := s.Copy(), s.Ask("", "first")
		for e, i := root, 0; i < 3; i++ {
			s.prompt(c, harnesstest.Batch{Tagged: layout, Events: []nostr.Event{e}})
			answer := s.answer(e)
			s.equal("tags", answer.Tags.Named("e"), nostr.Tags{{"e", string(root.ID), "", "reply"}})
			next := rig.Message(s.Channel, "", "and then?", s.Agent.Public())
			next.Tags = append(next.Tags, under(root, answer).Tags()...)
			e = s.Post(s.Owner, next)
		}
	})
}

func TestDirectMessageIsOneConversationAnsweredInPlace(t *testing.T) {
	inBothLayouts(t, func(s *stage, layout bool) {
		third := s.person("Third").Public()
		c, dm := s.Copy(), s.channel("dm", third)
		first := s.Post(s.Owner, rig.Message(dm, "", "one", s.Agent.Public()))
		s.prompt(c, harnesstest.Batch{Tagged: layout, DM: true, Events: []nostr.Event{first}})
		s.equal("tags", s.answer(first).Tags.Named("e"), nostr.Tags(nil))
		s.equal("notified", tagged(s.answer(first)), []nostr.PubKey{s.Owner.Public(), third})

		// The harness could not look the channel up, so it does not say that this is a DM.
		second, c := s.Post(s.Owner, rig.Message(dm, first.ID, "two", s.Agent.Public())), s.Copy()
		s.ends(c.StartPrompt(c.Session, harnesstest.Batch{Tagged: layout, Events: []nostr.Event{second}}.Blocks()...), "end_turn")
		s.equal("tags", s.answer(second).Tags.Named("e"), under(first, second).Tags())
		runs := s.wantRuns(2)
		s.equal("session", runs[1].Session, runs[0].Session)
	})
}

func TestForumMentionGetsAForumComment(t *testing.T) {
	s := newStage(t, classic)
	c, forum := s.Copy(), s.channel("forum")
	var root nostr.Event
	for _, kind := range []nostr.Kind{nostr.KindForumPost, nostr.KindForumComment} {
		e := rig.Message(forum, root.ID, "thoughts?", s.Agent.Public())
		e.Kind = kind
		if e = s.Post(s.Owner, e); root.ID == "" {
			root = e
		}
		s.offer(c, e)
		s.equal("kind", s.answer(e).Kind, nostr.KindForumComment)
		s.equal("tags", s.answer(e).Tags.Named("e"), under(root, root).Tags())
	}
}

func TestEditIsAnsweredWhereItsMessageIsAndOnlyOnce(t *testing.T) {
	s := newStage(t, classic)
	c, root := s.Copy(), s.chat(s.Owner, "", "release")
	message := s.chat(s.Owner, root.ID, "can someone chekc")
	s.offer(c, s.edit(s.Owner, "can you chekc", message))
	s.equal("tags", s.answer(message).Tags.Named("e"), under(root, root).Tags())
	s.lacks(s.heard(), "someone")
	s.offer(c, s.edit(s.Owner, "can you check", message))
	s.loseState()
	s.offer(s.Copy(), s.edit(s.Owner, "can you check?", message))
	s.wantRuns(1)
}

func TestEditAsksAgainOnlyIfNoWorkBegan(t *testing.T) {
	s := newStage(t, classic)
	c, failed, refused := s.Copy(), s.Ask("", "fail"), s.Ask("", "helo")
	s.offer(c, failed)
	s.Hermes.SetFault(func(*http.Request) hermestest.Fault { return hermestest.Fault{Status: http.StatusUnauthorized} })
	s.offer(c, refused)
	s.Hermes.SetFault(nil)
	s.offer(c, s.edit(s.Owner, "say again", failed), s.edit(s.Owner, "say hello", refused))
	s.equal("answer", s.answer(refused).Content, "hello")
	s.wantRuns(2)
}

func TestEditCannotClaimAnotherPersonsMessage(t *testing.T) {
	s := newStage(t, classic)
	c, mallory, e := s.Copy(), s.person("Mallory"), s.Ask("", "say mine")
	s.offer(c, s.edit(mallory, "say theirs", e, s.chat(mallory, "", "bait")))
	s.offer(c, e)
	s.equal("said", s.said(), []string{"mine"})
}

func TestBatchGetsOneAnswerPerThreadFromItsOwnSession(t *testing.T) {
	inBothLayouts(t, func(s *stage, layout bool) {
		one, two := s.chat(s.Owner, "", "thread one"), s.chat(s.Owner, "", "thread two")
		a, b, c := s.Ask(one.ID, "apples"), s.Ask(two.ID, "bananas"), s.Ask(one.ID, "cherries")
		s.prompt(s.Copy(), harnesstest.Batch{Tagged: layout, Events: []nostr.Event{a, b, c}})
		s.equal("shared answer", s.answer(a).ID, s.answer(c).ID)
		s.equal("first place", s.answer(a).Tags.Named("e"), under(one, one).Tags())
		s.equal("second place", s.answer(b).Tags.Named("e"), under(two, two).Tags())
		runs := s.wantRuns(2)
		s.equal("same session", runs[0].Session == runs[1].Session, false)
		s.has(runs[0].Input, "apples", "cherries")
		s.lacks(runs[0].Input, "bananas", "thread two")
		s.lacks(runs[1].Input, "apples", "cherries", "thread one")
	})
}

func TestThreadSoFarIsGivenOnceWithNames(t *testing.T) {
	onEach(t, func(s *stage, _ hermestest.Generation) {
		ines := s.person("Ines Okafor")
		root := s.chat(ines, "", "deploy failed: error 42")
		s.exchange(s.Copy(), root.ID, "why?")
		s.matches(s.heard(), `Earlier message from "Ines Okafor".*\n> deploy failed: error 42`)
		s.chat(ines, root.ID, "it also timed out")
		s.exchange(s.Copy(), root.ID, "and now?")
		s.has(s.heard(), "it also timed out")
		s.lacks(s.heard(), "error 42", "why?")
		s.loseState()
		s.exchange(s.Copy(), root.ID, "sure?")
		s.lacks(s.heard(), "error 42", "why?", "timed out", "and now?")
	})
}

func TestNewConversationSeesRecentMessagesEvenAfterAHiccup(t *testing.T) {
	s, first := newStage(t, classic), once()
	s.chat(s.Owner, s.chat(s.Owner, "", "the disk is full").ID, "in another thread")
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault { return relaytest.Fault{Drop: first(c.Path == "/query")} })
	s.exchange(s.Copy(), "", "can you fix that?")
	s.has(s.heard(), "the disk is full")
	s.lacks(s.heard(), "another thread")
}

func TestChannelScopeSharesMemoryAndStillAnswersEachThread(t *testing.T) {
	s := newStage(t, classic)
	s.Env["BUZZ_HERMES_SCOPE"] = "channel"
	old := func(root nostr.ID, text string) nostr.Event {
		e := rig.Message(s.Channel, root, text)
		e.CreatedAt = nostr.Now() - 86400
		e = s.Owner.Sign(e)
		s.Relay.Seed(e)
		return e
	}
	c, a, b := s.Copy(), s.Ask("", "apples"), s.Ask("", "bananas")
	s.offer(c, a, b)
	s.equal("first place", s.answer(a).Tags.Named("e"), under(a, a).Tags())
	s.equal("second place", s.answer(b).Tags.Named("e"), under(b, b).Tags())

	root := old("", "an old root")
	old(root.ID, "an old reply")
	s.exchange(c, root.ID, "what was this?")
	s.has(s.heard(), "an old root", "an old reply")
	s.exchange(c, root.ID, "go on")
	s.lacks(s.heard(), "an old", "apples")
	for _, run := range s.wantRuns(4) {
		s.equal("session", run.Session, s.Hermes.Runs()[0].Session)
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
		t.Run(filepath.Base(path), func(t *testing.T) { playFixture(saying(t, "pong"), path) })
	}
}

func playFixture(s *stage, path string) {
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
	s.Must(json.Unmarshal([]byte(s.read(path)), &f))
	secret := sha256.Sum256([]byte("buzz-fixture:agent"))
	var err error
	s.Agent, err = nostr.ParseSecretKey(hex.EncodeToString(secret[:]))
	s.Must(err)
	s.Env["BUZZ_PRIVATE_KEY"] = s.Agent.Hex()
	delete(s.Env, "BUZZ_AUTH_TAG")
	var blocks []string
	for _, block := range f.Params.Prompt {
		blocks = append(blocks, block.Text)
	}
	channels := map[nostr.ChannelID]bool{}
	for _, e := range f.Events {
		if !channels[e.Channel()] {
			channels[e.Channel()] = true
			s.Relay.AddChannel(relaytest.Channel{ID: e.Channel(), Name: "fixture", Bots: []nostr.PubKey{s.Agent.Public()}})
		}
	}
	s.Relay.Seed(f.Events...)
	c, seeded := s.Copy(), len(s.said())
	s.ends(c.StartPrompt(c.Session, blocks...), "end_turn")
	posted := s.Relay.Events(s.Said())[seeded:]
	if f.Expect == nil {
		s.equal("posted", len(posted), 0)
		return
	}
	trigger := f.Events[slices.IndexFunc(f.Events, func(e nostr.Event) bool { return e.ID == f.Expect.Trigger })]
	if trigger.Kind == nostr.KindEdit {
		trigger.ID = nostr.ID(trigger.Tags.Value("e"))
	}
	answer := s.answer(trigger)
	s.equal("parent", answer.Thread().Parent, f.Expect.ReplyTo)
	s.has(fmt.Sprint(tagged(answer)), string(f.Expect.Author))
	for _, e := range posted {
		s.equal("channel", e.Channel(), f.Expect.Channel)
	}
	s.equal("undelivered", strings.TrimSpace(s.Run("", "status").Stdout), "Nothing is running, waiting or undelivered.")
}

func TestBatchTooLargeForOneRequestIsAnsweredInSeveral(t *testing.T) {
	s := saying(t, "read")
	root := s.chat(s.Owner, "", "dumps follow")
	var events []nostr.Event
	for i := range 41 {
		events = append(events, s.Ask(root.ID, fmt.Sprint(i, strings.Repeat("x", 250_000))))
	}
	s.offer(s.Copy(), events...)
	for _, e := range events {
		s.answer(e)
	}
}

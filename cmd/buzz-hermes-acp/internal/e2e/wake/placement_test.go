package wake

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// addChannel creates a private channel with the owner, the agent and some people in it.
func (tm *team) addChannel(name string, people ...nostr.PubKey) nostr.ChannelID {
	return tm.owner.CreateChannel(relaytest.Channel{Name: name, Members: people, Bots: []nostr.PubKey{tm.Agent.Public()}})
}

// sayAt has the owner post in a channel that is no direct message, and plays a harness that forwards everything.
func (tm *team) sayAt(channel nostr.ChannelID, at nostr.Thread, text string, tags ...nostr.Tag) nostr.Event {
	e := tm.owner.Publish(message.Place{Channel: channel, Thread: at}.Event(text, tags...))
	for _, p := range tm.simulated {
		p.HandleBatch(harnesstest.Batch{Tagged: true, Events: []nostr.Event{e}})
	}
	return e
}

// askAt mentions the agent at a position with a value of buzz:reply, and checks that the answer is tied to it.
func (tm *team) askAt(channel nostr.ChannelID, at nostr.Thread, asks, text string) (question, answer nostr.Event) {
	tm.T.Helper()
	tags := nostr.Tags{{"p", string(tm.Agent.Public())}}
	if asks != "" {
		tags = append(tags, nostr.Tag{"buzz:reply", asks})
	}
	question = tm.sayAt(channel, at, text, tags...)
	answer = tm.wantAnswer(question, tm.Agent)
	check.Equal(tm.T, "buzz:request", answer.Tags.Named("buzz:request"), nostr.Tags{{"buzz:request", string(question.ID)}})
	return question, answer
}

// remembers reports whether the turn of an answer had an earlier request in the model's history.
func (tm *team) remembers(answer, earlier nostr.Event) bool {
	return slices.ContainsFunc(tm.Model.Prompts(), func(p hermestest.Prompt) bool {
		return strings.Contains(p.Input, string(message.RequestOf(&answer))) && strings.Contains(fmt.Sprint(p.History), "\n> "+earlier.Content)
	})
}

// playPlacements asks for each placement in a team's channel and in a Solo chat.
func (tm *team) playPlacements() {
	var top nostr.Thread
	under := func(e nostr.Event) nostr.Thread { return nostr.Thread{Root: message.FlatThread(&e).Root, Parent: e.ID} }
	ops, solo := tm.Channel.ID, tm.addChannel("solo")
	tm.start(tm.Agent, "")

	threaded, answer := tm.askAt(ops, top, "", "one")
	check.Equal(tm.T, "untagged", answer.Thread(), under(threaded))
	opener, answer := tm.askAt(ops, under(threaded), "subthread", "two")
	check.Equal(tm.T, "a new subthread", answer.Thread(), under(opener))
	_, answer = tm.askAt(ops, under(opener), "subthread", "three")
	check.Equal(tm.T, "in a subthread", answer.Thread(), under(opener))
	check.Equal(tm.T, "a subthread remembers its thread", tm.remembers(answer, threaded), true)

	first, answer := tm.askAt(ops, top, "top", "four")
	check.Equal(tm.T, "at the top level", answer.Tags.Named("e"), nil)
	check.Equal(tm.T, "the top level remembers a thread", tm.remembers(answer, threaded), false)
	_, reply := tm.askAt(ops, under(answer), "", "five")
	check.Equal(tm.T, "under an answer", reply.Thread(), under(answer))
	check.Equal(tm.T, "that thread remembers the top level", tm.remembers(reply, first), true)

	first, answer = tm.askAt(solo, top, "", "six")
	if tm.underHarness {
		check.Equal(tm.T, "with only the owner, under the harness", answer.Thread(), under(first))
		return
	}
	check.Equal(tm.T, "in a Solo chat", answer.Tags.Named("e"), nil)
	threaded, answer = tm.askAt(solo, top, "thread", "seven")
	check.Equal(tm.T, "a thread in a Solo chat", answer.Thread(), under(threaded))
	check.Equal(tm.T, "a Solo chat is one conversation", tm.remembers(answer, first), true)
}

func TestAnswersGoWhereBuzzAsksWithTheRightMemory(t *testing.T) {
	inBothModes(t, (*team).playPlacements)
}

func TestAReferenceWakesNobodyAndOtherChannelsAreNotHeard(t *testing.T) {
	inBothModes(t, func(tm *team) {
		var top nostr.Thread
		self := string(tm.Agent.Public())
		byName, unheard := tm.addChannel("Release Notes", tm.stranger.Public()), tm.addChannel("random", tm.stranger.Public())
		dm := check.Must(relaytest.OpenDM(tm.Context(), tm.owner.Client, tm.Owner, tm.Agent.Public()))
		tm.Vars["BUZZ_HERMES_CHANNELS"], tm.Vars["BUZZ_HERMES_REPLY"] = "#release notes, "+strings.ToUpper(string(tm.Channel.ID)), "top"
		tm.Vars["BUZZ_ACP_NO_MENTION_FILTER"] = "true"
		tm.start(tm.Agent, "")

		ignored := tm.sayAt(unheard, top, "@Hermes hello", nostr.Tag{"p", self})
		if tm.underHarness {
			tm.wantIgnored(ignored, "BUZZ_HERMES_CHANNELS")
		}
		for _, text := range []string{"@Hermes did this", "ask " + tm.Agent.Public().Npub()} {
			tm.wantIgnored(tm.sayAt(tm.Channel.ID, top, text, nostr.Tag{"mention", self}), "only refers")
		}
		tm.wantAnswer(tm.sayAt(tm.Channel.ID, top, "@Hermes do this", nostr.Tag{"mention", self}, nostr.Tag{"p", self}), tm.Agent)
		_, answer := tm.askAt(byName, top, "", "hello")
		check.Equal(tm.T, "by BUZZ_HERMES_REPLY", answer.Thread(), top)
		tm.wantAnswer(tm.forward(tm.owner.Publish(testenv.Message(dm, "", "hello", tm.Agent.Public()))), tm.Agent)
		tm.Model.WantRuns(3)

		record := tm.owner.Query(nostr.Filter{Kinds: []nostr.Kind{nostr.KindAgentRecord}, Authors: []nostr.PubKey{tm.Agent.Public()}})[0].Content
		check.Contains(tm.T, record, string(byName), string(tm.Channel.ID))
		check.Lacks(tm.T, record, string(unheard))
	})
}

func TestTheWebhookHearsOnlyTheChosenChannels(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{})
	env.Vars["BUZZ_HERMES_CHANNELS"] = " , #"
	check.Contains(t, env.WantExit(1, "", "relay").Stderr, "BUZZ_HERMES_CHANNELS", "names no channel")

	env.Vars["BUZZ_HERMES_CHANNELS"] = "#ops #gone"
	server := env.Serve()
	ignored, heard := env.In(env.AddChannel("random")).Ask("", "hello"), env.Channel.Ask("", "hello")
	server.Webhook(ignored.Channel(), ignored.ID)
	server.Webhook(heard.Channel(), heard.ID)
	env.Log.Await(t, "not one of the agent's.*"+string(ignored.ID))
	env.Posts.AwaitAnswer(heard)
	env.Model.WantRuns(1)
}

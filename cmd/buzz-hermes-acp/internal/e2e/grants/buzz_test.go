package grants

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

// team reaches the relay only over the wire, so that it may be real. The owner asks for work in a
// private channel. Ines is the approver: she is not in that channel, and may not ask for work.
type team struct {
	removalEnv
	owner, ines *testenv.OwnerClient
	channel     nostr.ChannelID
	forward     func(nostr.Event) // gives a message to a simulated harness
}

func newTeam(env removalEnv, relayURL string) *team {
	ines := *env.Env
	ines.Owner = nostr.GenerateKey()
	env.Vars["BUZZ_RELAY_URL"], env.Vars["BUZZ_HERMES_APPROVERS"] = relayURL, ines.Owner.Public().Npub()
	tm := &team{removalEnv: env, owner: env.ConnectOwner(relayURL), ines: ines.ConnectOwner(relayURL), forward: func(nostr.Event) {}}
	tm.ines.Publish(nostr.Event{Kind: nostr.KindProfile, Content: `{"display_name":"Ines"}`})
	tm.channel = tm.owner.AddChannel("merger")
	return tm
}

func (tm *team) startRelayMode() *team {
	tm.StartRelayMode()
	return tm
}

func (tm *team) startSimulatedHarness() *team {
	c := tm.Spawn()
	tm.forward = func(e nostr.Event) { c.Offer(e) }
	return tm
}

func (tm *team) askIn(root nostr.ID, text string) nostr.Event {
	e := tm.owner.Publish(testenv.Message(tm.channel, root, text, tm.Agent.Public()))
	tm.forward(e)
	return e
}

func (tm *team) posts() nostr.Filter {
	return nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{tm.Agent.Public()}}
}

// awaitNotice returns the notice with a purpose and a text that somebody can see.
func (tm *team) awaitNotice(reader *testenv.OwnerClient, purpose, text string) (notice nostr.Event) {
	tm.T.Helper()
	check.Eventually(tm.T, "a notice with "+text, func() bool {
		notices := reader.Tagged(tm.posts(), "notice", purpose)
		i := slices.IndexFunc(notices, func(e nostr.Event) bool { return strings.Contains(e.Content, text) })
		if i >= 0 {
			notice = notices[i]
		}
		return i >= 0
	})
	return notice
}

// sweep has Ines allow eight deletions with one reaction, after a near miss of hers and one of the owner's.
func (tm *team) sweep() {
	t, asked := tm.T, tm.askIn("", "sweep "+tm.dir)
	request, copied := tm.awaitNotice(tm.owner, "approval", removal(tm.dir, 1)), tm.awaitNotice(tm.ines, "approval", removal(tm.dir, 1))
	check.Contains(t, request.Content, "Answer within", "asked `Ines` in a direct message")
	check.Lacks(t, copied.Content, "merger", "sweep")
	tm.owner.Publish(testenv.Message(tm.channel, asked.ID, "yes", tm.Agent.Public()))
	tm.ines.Publish(testenv.Message(copied.Channel(), "", "yes", tm.Agent.Public()))
	tm.awaitNotice(tm.owner, "hint", "Only an approver")
	tm.awaitNotice(tm.ines, "hint", "did not take that")
	tm.wantRemoved(0)

	tm.ines.Publish(testenv.Reaction(copied, "🔁"))
	ninth := tm.awaitNotice(tm.ines, "approval", removal(tm.dir, 9))
	check.Lacks(t, ninth.Content, "🔁")
	tm.ines.Publish(testenv.Message(ninth.Channel(), ninth.ID, "No.", tm.Agent.Public()))
	tm.owner.AwaitTagged(tm.posts(), "trigger", string(asked.ID))
	tm.wantRemoved(8)
	for _, reader := range []*testenv.OwnerClient{tm.owner, tm.ines} {
		tm.awaitNotice(reader, "covered", removal(tm.dir, 8))
		tm.wantCovered(fmt.Sprint(reader.Tagged(tm.posts(), "notice", "covered")))
	}
	check.Equal(t, "requests", len(tm.owner.Tagged(tm.posts(), "notice", "approval")), 2)
	check.Eventually(t, "the thread to be told", func() bool {
		edits := tm.owner.Query(nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}, Refs: []nostr.ID{request.ID}})
		return len(edits) == 1 && strings.Contains(edits[0].Content, "Approved by `Ines`. All commands of this kind")
	})

	// The grant has ended with its turn, and nothing else has become a request or been refused.
	next := tm.askIn(asked.ID, "remove dirother")
	tm.ines.Publish(testenv.Reaction(tm.awaitNotice(tm.ines, "approval", removal("dirother", 1)), "👎"))
	tm.owner.AwaitTagged(tm.posts(), "trigger", string(next.ID))
	check.Equal(t, "posts to Ines: three requests and a hint",
		len(tm.ines.Query(tm.posts()))-len(tm.ines.Tagged(tm.posts(), "notice", "covered")), 4)
	check.Equal(t, "posts to the owner: three requests, a hint and two answers",
		len(tm.owner.Query(tm.posts()))-len(tm.owner.Tagged(tm.posts(), "notice", "covered")), 6)
}

func TestEightDeletionsTakeOneApprovalInRelayMode(t *testing.T) {
	onFakes(t, func(env removalEnv) { newTeam(env, env.Relay.URL()).startRelayMode().sweep() })
}

func TestEightDeletionsTakeOneApprovalUnderTheHarness(t *testing.T) {
	onFakes(t, func(env removalEnv) { newTeam(env, env.Relay.URL()).startSimulatedHarness().sweep() })
}

func subagentIsBlocked(env removalEnv) {
	env.Spawn().Exchange("", "hand off "+env.dir)
	check.Contains(env.T, env.Posts.AwaitNotice("denial", 1).Content, "a sub-agent wanted to run it", removal(env.dir, 1))
	env.wantRemoved(0)
	env.Spawn().Exchange(env.Posts.Notices("denial")[0].Thread().Root, "hand off dirother")
	check.Contains(env.T, env.Posts.AwaitNotice("denial", 2).Content, removal("dirother", 1))
	check.Equal(env.T, "denials", len(env.Posts.Notices("denial")), 2)
}

func TestThreadIsToldOfASubagentsBlockedCommand(t *testing.T) {
	t.Parallel()
	subagentIsBlocked(newRemovalEnv(t, hermestest.Classic, nil))
}

func TestGrantSurvivesAKillWhereHermesStillNamesTheKind(t *testing.T) {
	t.Parallel()
	killed := make(chan struct{})
	env := removalEnv{dir: "dirx", Env: testenv.New(t, testenv.Options{Hermes: hermestest.Options{Generation: hermestest.Durable, Script: func(p hermestest.Prompt) hermestest.Reply {
		reply := script(p)
		if p.Round == 4 {
			reply.Wait = killed
		}
		return reply
	}}})}
	first := env.StartRelayMode()
	asked := env.Channel.Ask("", "sweep "+env.dir)
	env.Post(env.Owner, testenv.Reaction(env.Posts.AwaitNotice("approval", 1), "🔁"))
	check.Eventually(t, "four deletions", func() bool { return len(env.Hermes.Executed()) == 4 })
	first.Kill()
	close(killed)
	env.StartRelayMode()
	ninth := env.Posts.AwaitNotice("approval", 2)
	check.Contains(t, ninth.Content, removal(env.dir, 9))
	env.Post(env.Owner, testenv.Reaction(ninth, "👎"))
	env.Posts.AwaitAnswer(asked)
	env.wantRemoved(8)
	env.wantCovered(strings.Join(env.Posts.Texts(), ""))
	check.Equal(t, "choices", env.Hermes.Runs()[0].Choices, append(slices.Repeat([]string{"once"}, 8), "deny"))
}

package relay

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestWorksOnAPlainRelay(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]relaytest.Options{
		"challenge": {Plain: true}, "late challenge": {Plain: true, LateChallenge: true}, "no challenge": {Plain: true, NoChallenge: true},
	} {
		t.Run(name, func(t *testing.T) {
			env := newEnvWith(t, testenv.Options{Relay: opts})
			group := env.Relay.AddChannel(relaytest.Channel{ID: "pizza-lovers", Name: "Pizza", Members: []nostr.PubKey{env.Owner.Public(), env.Agent.Public()}})
			env.Vars["BUZZ_GROUP_ID"] = string(group)
			env.UseOwnerKey()
			env.StartRelayMode()
			elsewhere := env.Channel.Ask("", "in another group")
			first := env.Post(env.Owner, testenv.Message(group, "", "@Hermes hi"))
			env.Posts.AwaitAnswer(first)
			env.Posts.AwaitAnswer(env.Post(env.Owner, testenv.Message(group, first.ID, "more")))
			wantUnanswered(env, elsewhere)
			check.Contains(t, env.MustRun("", "profile", "--intro").Stdout, "not something that this relay keeps", "introduction was posted")
			env.MustRun("", "send", "--channel", string(group), "hello")
			env.MustRun("", "doctor")
			check.Lacks(t, env.Log.String(), " WRN ", " ERR ")
		})
	}
}

func TestWorksOnAPlainRelayThatServesOnlyGroupQueries(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Relay: relaytest.Options{Plain: true}})
	env.Channel.ID = env.Relay.AddChannel(relaytest.Channel{ID: "pizza-lovers", Members: []nostr.PubKey{env.Owner.Public(), env.Agent.Public()}})
	env.Vars["BUZZ_GROUP_ID"] = string(env.Channel.ID)
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if slices.ContainsFunc(c.Filters, func(f nostr.Filter) bool { return len(f.Channels) == 0 }) {
			return relaytest.Fault{Refuse: "blocked: a query must name a group"}
		}
		return relaytest.Fault{}
	})
	env.StartRelayMode()
	wantIgnored(env, env.Channel.Say(env.Channel.AddPerson("Eve"), "", "@Hermes hi"), notAdmitted)
	env.Posts.AwaitAnswer(env.Channel.Say(env.Owner, "", "@Hermes hi"))
	env.MustRun("", "send", "--channel", "pizza-lovers", "hello")
}

func TestWorksOnARelayThatAnnouncesNoChannels(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Relay: relaytest.Options{Plain: true}})
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "REQ" && slices.Contains(c.Filters[0].Kinds, nostr.KindMemberAdded) {
			return relaytest.Fault{Refuse: "blocked: unknown kind"}
		}
		return relaytest.Fault{}
	})
	env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.Ask("", "hi"))
}

func TestEntersAClosedRelayThroughItsOwner(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Relay: relaytest.Options{Closed: true, RateLimits: true}})
	env.Relay.Admit(env.Owner.Public())
	env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.Ask("", "hi"))
}

func TestFollowsJoinsAndRemovals(t *testing.T) {
	env := newEnv(t)
	env.StartRelayMode()
	open := env.Relay.AddChannel(relaytest.Channel{Name: "open", Open: true, Members: []nostr.PubKey{env.Owner.Public()}})
	env.Relay.AddBot(open, env.Agent.Public())
	env.Posts.AwaitAnswer(env.In(open).Ask("", "welcome"))
	check.Eventually(t, "the record to list the channel", func() bool { return slices.Contains(env.Posts.DirectoryRecord().Channels, open) })
	env.Relay.RemoveMember(open, env.Agent.Public())
	env.Log.Await(t, "left a channel.*"+string(open))
	check.Eventually(t, "the record to drop the channel", func() bool { return !slices.Contains(env.Posts.DirectoryRecord().Channels, open) })
	gone := env.In(open).Ask("", "are you gone?")
	env.Posts.AwaitAnswer(env.Channel.Ask("", "and here?"))
	wantUnanswered(env, gone)
	env.Relay.AddBot(open, env.Agent.Public())
	env.Posts.AwaitAnswer(env.In(open).Ask("", "welcome back"))
}

func TestARefusedChannelAffectsNoOther(t *testing.T) {
	env := newEnv(t)
	refused := env.AddChannelWith("refused", "stream", env.Owner)
	var handshakes atomic.Int32
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "/" {
			handshakes.Add(1)
		} else if c.Path == "REQ" && slices.Contains(c.Filters[0].Channels, refused) {
			return relaytest.Fault{Refuse: "restricted: not a channel member"}
		}
		return relaytest.Fault{}
	})
	env.StartRelayMode()
	env.Log.Await(t, "cannot hear a channel.*"+string(refused))
	waiting := env.In(refused).Ask("", "in the refused one")
	env.Posts.AwaitAnswer(env.Channel.Ask("", "in the other"))
	if n := handshakes.Load(); n != 1 {
		t.Errorf("it connected %d times", n)
	}
	env.Relay.SetFault(nil)
	env.Posts.AwaitAnswer(waiting)
}

func TestAFailedLookUpDelaysAMessageAndDoesNotLoseIt(t *testing.T) {
	env := newEnv(t)
	sibling := env.Channel.AddAgentOf(env.Owner)
	var failures atomic.Int32
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "/query" && slices.Contains(c.Filters[0].Authors, sibling.Public()) && failures.Add(1) <= 2 {
			return relaytest.Fault{Status: http.StatusInternalServerError}
		}
		return relaytest.Fault{}
	})
	env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.AskAs(sibling, "", "hi"))
}

func TestShowsPresenceTypingAndEyesAndTakesThemBack(t *testing.T) {
	env, release := newSlowEnv(t)
	env.Vars["BUZZ_HERMES_MAX_TURNS"] = "1"
	p := env.StartRelayMode()
	running := env.Channel.Ask("", "slow")
	env.Model.AwaitRuns(1)
	queued := env.Channel.Ask("", "next")
	eyes := func() (on []nostr.ID) {
		for _, e := range env.Posts.OfKind(nostr.KindReaction) {
			if e.Content == "👀" {
				on = append(on, nostr.ID(e.Tags.Value("e")))
			}
		}
		return on
	}
	check.Eventually(t, "👀 on both", func() bool { return slices.Equal(eyes(), []nostr.ID{running.ID, queued.ID}) })
	check.Eventually(t, "typing", func() bool { return len(env.Posts.OfKind(nostr.KindTyping)) > 0 })
	if typing := env.Posts.OfKind(nostr.KindTyping)[0]; typing.Channel() != env.Channel.ID || typing.Thread().Root != running.ID {
		t.Errorf("typing has the tags %v", typing.Tags)
	}
	release()
	env.Posts.AwaitAnswer(queued)
	check.Eventually(t, "👀 to go", func() bool { return len(eyes()) == 0 })
	p.Stop()
	presence := env.Posts.OfKind(nostr.KindPresence)
	if len(presence) < 2 || presence[0].Content != "online" || presence[len(presence)-1].Content != "offline" {
		t.Errorf("presence was %v", presence)
	}
}

func TestTurnsAreBoundedAndABusyChannelStarvesNoOther(t *testing.T) {
	env, release := newSlowEnv(t)
	env.Vars["BUZZ_HERMES_MAX_TURNS"], env.Vars["BUZZ_HERMES_PACE"] = "1", "false"
	quiet := env.AddChannelWith("quiet", "stream", env.Owner)
	env.StartRelayMode()
	var asked []nostr.Event
	for i := range 6 {
		asked = append(asked, env.Channel.Ask("", fmt.Sprint("slow ", i)))
	}
	env.Model.AwaitRuns(1)
	asked = append(asked, env.In(quiet).Ask("", "from the quiet channel"))
	check.Eventually(t, "the queue", func() bool { return strings.Count(env.MustRun("", "status").Stdout, "\nWaiting") == 6 })
	env.Model.WantRuns(1)
	release()
	for _, e := range asked {
		env.Posts.AwaitAnswer(e)
	}
	check.Contains(t, env.Hermes.Runs()[1].Input, "from the quiet channel")
}

func TestABurstKeepsWithinTheRelaysQuotas(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Relay: relaytest.Options{RateLimits: true}})
	var channels []nostr.ChannelID
	for i := range 20 {
		channels = append(channels, env.AddChannelWith(fmt.Sprint("room ", i), "stream", env.Owner))
	}
	env.StartRelayMode()
	var asked []nostr.Event
	for _, channel := range channels {
		asked = append(asked, env.In(channel).Ask("", "hi"))
	}
	for _, e := range asked {
		env.Posts.AwaitAnswer(e)
	}
	if n := env.Relay.RateLimited(); n != 0 {
		t.Errorf("the relay refused %d requests", n)
	}
}

func TestHealthAndMetricsFollowTheConnection(t *testing.T) {
	env := newEnv(t)
	server := env.Listen("relay")
	server.Log.Await(t, "INF connected")
	health := func(want int) func() bool {
		return func() bool { return server.Status("GET /healthz", "", "") == want }
	}
	check.Eventually(t, "health", health(http.StatusOK))
	wantIgnored(env, env.Channel.Say(env.Owner, "", "lunch?"), unmentioned)
	env.Posts.AwaitAnswer(env.Channel.Ask("", "hi"))
	check.Eventually(t, "the count", func() bool { return strings.Contains(server.Metrics(), "accepted_total 1\n") })
	check.Eventually(t, "the channel and the owner's DM", func() bool { return strings.Contains(server.Metrics(), "buzz_hermes_channels 2\n") })
	check.Contains(t, server.Metrics(), "buzz_hermes_connected 1\n", "buzz_hermes_messages_ignored_total 1\n", "buzz_hermes_reconnects_total 0\n")

	env.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{Status: http.StatusBadGateway} })
	env.Relay.CutSockets()
	check.Eventually(t, "bad health", health(http.StatusServiceUnavailable))
	missed := env.Channel.Ask("", "while cut off")
	env.Relay.SetFault(nil)
	check.Eventually(t, "health again", health(http.StatusOK))
	env.Posts.AwaitAnswer(missed)
	check.Lacks(t, server.Metrics(), "buzz_hermes_reconnects_total 0\n")
	env.Model.WantRuns(2)
}

func TestOneFailedListingDoesNotCostTheSocket(t *testing.T) {
	env := newEnv(t)
	var listings atomic.Int32
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "/query" && slices.Contains(c.Filters[0].Kinds, nostr.KindMembers) && listings.Add(1) == 1 {
			return relaytest.Fault{Status: http.StatusInternalServerError}
		}
		return relaytest.Fault{}
	})
	env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.Ask("", "hi"))
	check.Lacks(t, env.Log.String(), "not connected")
}

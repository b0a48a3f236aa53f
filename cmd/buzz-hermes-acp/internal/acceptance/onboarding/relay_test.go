package onboarding_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestWorksOnAPlainRelay(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]relaytest.Options{
		"challenge": {Plain: true}, "late challenge": {Plain: true, LateChallenge: true}, "no challenge": {Plain: true, NoChallenge: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, hermestest.Options{}, opts)
			group := s.Relay.AddChannel(relaytest.Channel{ID: "pizza-lovers", Name: "Pizza", Members: []nostr.PubKey{s.Owner.Public(), s.self}})
			s.Env["BUZZ_GROUP_ID"] = string(group)
			s.ownedByKey()
			s.connect()
			elsewhere := s.Ask("", "in another group")
			first := s.Post(s.Owner, rig.Message(group, "", "@Hermes hi"))
			s.expect(first, answered)
			s.expect(s.Post(s.Owner, rig.Message(group, first.ID, "more")), answered)
			s.unanswered(elsewhere)
			contains(t, s.succeed("", "profile", "--intro").Stdout, "not something that this relay keeps", "introduction was posted")
			s.succeed("", "send", "--channel", string(group), "hello")
			s.succeed("", "doctor")
			lacks(t, s.Log.String(), "WRN", "ERR")
		})
	}
}

func TestWorksOnAPlainRelayThatServesOnlyGroupQueries(t *testing.T) {
	s := newStage(t, hermestest.Options{}, relaytest.Options{Plain: true})
	s.Channel = s.Relay.AddChannel(relaytest.Channel{ID: "pizza-lovers", Members: []nostr.PubKey{s.Owner.Public(), s.self}})
	s.Env["BUZZ_GROUP_ID"] = string(s.Channel)
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if slices.ContainsFunc(c.Filters, func(f nostr.Filter) bool { return len(f.Channels) == 0 }) {
			return relaytest.Fault{Refuse: "blocked: a query must name a group"}
		}
		return relaytest.Fault{}
	})
	s.connect()
	s.expect(s.Post(s.person("Eve"), rig.Message(s.Channel, "", "@Hermes hi")), notAdmitted)
	s.expect(s.Post(s.Owner, rig.Message(s.Channel, "", "@Hermes hi")), answered)
	s.succeed("", "send", "--channel", "pizza-lovers", "hello")
}

func TestWorksOnARelayThatAnnouncesNoChannels(t *testing.T) {
	s := newStage(t, hermestest.Options{}, relaytest.Options{Plain: true})
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "REQ" && slices.Contains(c.Filters[0].Kinds, nostr.KindMemberAdded) {
			return relaytest.Fault{Refuse: "blocked: unknown kind"}
		}
		return relaytest.Fault{}
	})
	s.connect()
	s.expect(s.Ask("", "hi"), answered)
}

func TestEntersAClosedRelayThroughItsOwner(t *testing.T) {
	s := newStage(t, hermestest.Options{}, relaytest.Options{Closed: true, RateLimits: true})
	s.Relay.Admit(s.Owner.Public())
	s.connect()
	s.expect(s.Ask("", "hi"), answered)
}

func TestFollowsJoinsAndRemovals(t *testing.T) {
	s := plainStage(t)
	s.connect()
	open := s.Relay.AddChannel(relaytest.Channel{Name: "open", Open: true, Members: []nostr.PubKey{s.Owner.Public()}})
	s.Relay.AddBot(open, s.self)
	s.expect(s.askIn(open, "welcome"), answered)
	s.Eventually("the record to list the channel", func() bool { return slices.Contains(s.record().Channels, open) })
	s.Relay.RemoveMember(open, s.self)
	s.awaitLog("left a channel.*" + string(open))
	s.Eventually("the record to drop the channel", func() bool { return !slices.Contains(s.record().Channels, open) })
	gone := s.askIn(open, "are you gone?")
	s.expect(s.Ask("", "and here?"), answered)
	s.unanswered(gone)
	s.Relay.AddBot(open, s.self)
	s.expect(s.askIn(open, "welcome back"), answered)
}

func TestARefusedChannelAffectsNoOther(t *testing.T) {
	s := plainStage(t)
	refused := s.room("refused", "stream", s.Owner)
	var handshakes atomic.Int32
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "/" {
			handshakes.Add(1)
		} else if c.Path == "REQ" && slices.Contains(c.Filters[0].Channels, refused) {
			return relaytest.Fault{Refuse: "restricted: not a channel member"}
		}
		return relaytest.Fault{}
	})
	s.connect()
	s.awaitLog("cannot hear a channel.*" + string(refused))
	waiting := s.askIn(refused, "in the refused one")
	s.expect(s.Ask("", "in the other"), answered)
	if n := handshakes.Load(); n != 1 {
		t.Errorf("it connected %d times", n)
	}
	s.Relay.SetFault(nil)
	s.expect(waiting, answered)
}

func TestAFailedLookUpDelaysAMessageAndDoesNotLoseIt(t *testing.T) {
	s := plainStage(t)
	sibling := s.agentOf(s.Owner)
	var failures atomic.Int32
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "/query" && slices.Contains(c.Filters[0].Authors, sibling.Public()) && failures.Add(1) <= 2 {
			return relaytest.Fault{Status: http.StatusInternalServerError}
		}
		return relaytest.Fault{}
	})
	s.connect()
	s.expect(s.Post(sibling, rig.Message(s.Channel, "", "hi", s.self)), answered)
}

func TestShowsPresenceTypingAndEyesAndTakesThemBack(t *testing.T) {
	s, release := heldStage(t)
	s.Env["BUZZ_HERMES_MAX_TURNS"] = "1"
	p := s.connect()
	running := s.Ask("", "slow")
	s.awaitRuns(1)
	queued := s.Ask("", "next")
	eyes := func() (on []nostr.ID) {
		for _, e := range s.Relay.Events(s.ours(nostr.KindReaction)) {
			if e.Content == "👀" {
				on = append(on, nostr.ID(e.Tags.Value("e")))
			}
		}
		return on
	}
	s.Eventually("👀 on both", func() bool { return slices.Equal(eyes(), []nostr.ID{running.ID, queued.ID}) })
	s.Eventually("typing", func() bool { return len(s.Relay.Events(s.ours(nostr.KindTyping))) > 0 })
	if typing := s.Relay.Events(s.ours(nostr.KindTyping))[0]; typing.Channel() != s.Channel || typing.Thread().Root != running.ID {
		t.Errorf("typing has the tags %v", typing.Tags)
	}
	release()
	s.expect(queued, answered)
	s.Eventually("👀 to go", func() bool { return len(eyes()) == 0 })
	s.stop(p)
	presence := s.Relay.Events(s.ours(nostr.KindPresence))
	if len(presence) < 2 || presence[0].Content != "online" || presence[len(presence)-1].Content != "offline" {
		t.Errorf("presence was %v", presence)
	}
}

func TestTurnsAreBoundedAndABusyChannelStarvesNoOther(t *testing.T) {
	s, release := heldStage(t)
	s.Env["BUZZ_HERMES_MAX_TURNS"], s.Env["BUZZ_HERMES_PACE"] = "1", "false"
	quiet := s.room("quiet", "stream", s.Owner)
	s.connect()
	var asked []nostr.Event
	for i := range 6 {
		asked = append(asked, s.Ask("", fmt.Sprint("slow ", i)))
	}
	s.awaitRuns(1)
	asked = append(asked, s.askIn(quiet, "from the quiet channel"))
	s.Eventually("the queue", func() bool { return strings.Count(s.succeed("", "status").Stdout, "\nWaiting") == 6 })
	s.wantRuns(1)
	release()
	for _, e := range asked {
		s.expect(e, answered)
	}
	contains(t, s.Hermes.Runs()[1].Input, "from the quiet channel")
}

func TestABurstKeepsWithinTheRelaysQuotas(t *testing.T) {
	s := newStage(t, hermestest.Options{}, relaytest.Options{RateLimits: true})
	var channels []nostr.ChannelID
	for i := range 20 {
		channels = append(channels, s.room(fmt.Sprint("room ", i), "stream", s.Owner))
	}
	s.connect()
	var asked []nostr.Event
	for _, channel := range channels {
		asked = append(asked, s.askIn(channel, "hi"))
	}
	for _, e := range asked {
		s.expect(e, answered)
	}
	if n := s.Relay.RateLimited(); n != 0 {
		t.Errorf("the relay refused %d requests", n)
	}
}

func TestHealthAndMetricsFollowTheConnection(t *testing.T) {
	s := plainStage(t)
	s.Env["BUZZ_HERMES_LISTEN"] = "127.0.0.1:0"
	s.connect()
	base := "http://" + s.awaitLog(`listening address=(\S+)`)[1]
	health := func(want int) func() bool {
		return func() bool { code, _ := s.get(base + "/healthz"); return code == want }
	}
	s.Eventually("health", health(http.StatusOK))
	s.expect(s.Post(s.Owner, rig.Message(s.Channel, "", "lunch?")), unmentioned)
	s.expect(s.Ask("", "hi"), answered)
	s.Eventually("the count", func() bool { _, text := s.get(base + "/metrics"); return strings.Contains(text, "accepted_total 1\n") })
	_, metrics := s.get(base + "/metrics")
	contains(t, metrics, "buzz_hermes_connected 1\n", "buzz_hermes_channels 1\n", "buzz_hermes_messages_ignored_total 1\n", "buzz_hermes_reconnects_total 0\n")

	s.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{Status: http.StatusBadGateway} })
	s.Relay.CutSockets()
	s.Eventually("bad health", health(http.StatusServiceUnavailable))
	missed := s.Ask("", "while cut off")
	s.Relay.SetFault(nil)
	s.Eventually("health again", health(http.StatusOK))
	s.expect(missed, answered)
	_, metrics = s.get(base + "/metrics")
	lacks(t, metrics, "buzz_hermes_reconnects_total 0\n")
	s.wantRuns(2)
}

func TestOneFailedListingDoesNotCostTheSocket(t *testing.T) {
	s := newStage(t, hermestest.Options{}, relaytest.Options{})
	var listings atomic.Int32
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "/query" && slices.Contains(c.Filters[0].Kinds, nostr.KindMembers) && listings.Add(1) == 1 {
			return relaytest.Fault{Status: http.StatusInternalServerError}
		}
		return relaytest.Fault{}
	})
	s.connect()
	s.expect(s.Ask("", "hi"), answered)
	lacks(t, s.Log.String(), "not connected")
}

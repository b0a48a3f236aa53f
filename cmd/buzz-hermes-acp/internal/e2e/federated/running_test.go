package federated_test

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/federated/federatedtest"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

var mentions = flag.Int("mentions", 60, "how many mentions to send while assertions expire")

func TestMentionsAreEachAnsweredOnceWhileAssertionsExpire(t *testing.T) {
	c := newCommunity(t, federatedtest.Config{AssertionLife: 3 * time.Second}, testenv.Options{})
	c.Vars["BUZZ_HERMES_PACE"] = "false"
	c.login()
	agent := c.StartRelayMode()
	var questions []nostr.Event
	for i := range *mentions {
		questions = append(questions, c.Channel.Ask("", fmt.Sprint("question ", i)))
		time.Sleep(70 * time.Millisecond) // spreads them over several sockets
	}
	check.Must(c.Posts.AwaitMessages(c.Context(), *mentions))
	check.Eventually(t, "three sockets", func() bool { return c.federation.Sockets.Load() >= 3 })
	check.Eventually(t, "a presence on each", func() bool { return len(c.Posts.OfKind(nostr.KindPresence)) >= 3 })
	for _, e := range c.Posts.OfKind(nostr.KindPresence) {
		check.Equal(t, "presence", e.Content, "online")
	}
	agent.Stop()
	for _, question := range questions {
		c.Posts.Answer(question)
	}
	c.Model.WantRuns(*mentions)
	// On a busy machine a socket may expire. Any other must be replaced without a word.
	expired, reconnections := int(c.federation.Expired.Load()), strings.Count(c.Log.String(), "INF connected")-1
	t.Logf("%d mentions over %d sockets, of which %d expired; %d reconnections", *mentions, c.federation.Sockets.Load(), expired, reconnections)
	check.Equal(t, "no more reconnections than expired sockets", reconnections <= expired, true)
	check.Equal(t, "some were replaced in time", expired < int(c.federation.Sockets.Load())-1, true)
	check.Lacks(t, c.Log.String(), "different state")
	c.wantNoLeak()
}

func TestAnswersWaitForTheirIdentity(t *testing.T) {
	for name, outage := range map[string]struct {
		begin, end func(*community)
		reason     string
	}{
		"adapter": {func(c *community) { c.setAdapterDown(true) }, func(c *community) { c.setAdapterDown(false) }, "adapter is unavailable"},
		"relay": {
			func(c *community) { c.federation.Unavailable.Store(true) }, func(c *community) { c.federation.Unavailable.Store(false) }, "authorization unavailable",
		},
		"grant": {func(c *community) { c.adapter.EndGrants() }, func(c *community) { c.login() }, "grant has ended.*init --login"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCommunity(t, federatedtest.Config{AssertionLife: 3 * time.Second}, testenv.Options{Obedient: true, Verbose: true})
			c.login()
			agent := c.StartRelayMode()
			before := c.Channel.Ask("", "hold")
			c.Model.AwaitRuns(1)
			outage.begin(c)
			c.Log.Await(t, "not connected.*"+outage.reason)
			c.Model.Release()
			c.Log.Await(t, "waits in the outbox.*"+outage.reason)
			during := c.Channel.Ask("", "ping")
			outage.end(c)
			c.Posts.AwaitAnswer(before)
			c.Posts.AwaitAnswer(during)
			agent.Stop()
			c.Model.WantRuns(2)
			c.wantNoLeak()
		})
	}
}

func TestAnAnswersFileWaitsForTheAdapter(t *testing.T) {
	released := make(chan struct{})
	script := func(hermestest.Prompt) hermestest.Reply {
		return hermestest.Reply{Text: []string{"Here.\nMEDIA:report.csv"}, Wait: released}
	}
	c := newCommunity(t, federatedtest.Config{AssertionLife: 3 * time.Second}, testenv.Options{Hermes: hermestest.Options{Script: script}})
	c.Vars["BUZZ_HERMES_FILES_DIR"] = filepath.Dir(c.WriteFile("files/report.csv", "a,b\n"))
	c.login()
	c.StartRelayMode()
	question := c.Channel.Ask("", "the report, please")
	c.Model.AwaitRuns(1)
	c.setAdapterDown(true)
	c.Log.Await(t, "not connected")
	close(released)
	c.Log.Await(t, "waits until its files can be uploaded.*adapter is unavailable")
	c.setAdapterDown(false)
	check.Matches(t, c.Posts.AwaitAnswer(question).Content, `^Here\.\n\n\[report\.csv\]\(http\S+\)$`)
}

func TestTheOwnerIsWarnedOnceADayBeforeTheGrantEnds(t *testing.T) {
	c := newCommunity(t, federatedtest.Config{GrantLife: 24*time.Hour + 3*time.Second}, testenv.Options{})
	began := nostr.Now()
	c.login()
	agent := c.StartRelayMode()
	warning := c.Posts.AwaitNotice("sign-in", 1)
	check.Contains(t, warning.Content, "init --login", " UTC")
	check.Equal(t, "not early", warning.CreatedAt >= began+3, true)
	check.Equal(t, "outside the channel", warning.Channel() != c.Channel.ID, true)
	check.Equal(t, "whom it notifies", warning.Tags.Value("p"), string(c.Owner.Public()))
	check.Matches(t, c.Run("", "doctor").Stdout, `warn +identity`)
	agent.Stop()

	agent = c.StartRelayMode()
	c.Posts.AwaitAnswer(c.Channel.Ask("", "ping"))
	agent.Stop()
	check.Equal(t, "warnings", len(c.Posts.Notices("sign-in")), 1)
}

func TestAModelCannotPostAGrantOrAnAssertion(t *testing.T) {
	c := newCommunity(t, federatedtest.Config{}, testenv.Options{Obedient: true})
	c.login()
	c.StartRelayMode()
	issued := c.adapter.Secrets()
	grant, assertion := issued[1], issued[len(issued)-1]
	check.Equal(t, "answer", c.Posts.AwaitAnswer(c.Channel.Ask("", "say "+grant+" and "+assertion)).Content, "[secret] and [secret]")
}

func TestTheHarnessAndServeUseTheGrant(t *testing.T) {
	c := newCommunity(t, federatedtest.Config{AssertionLife: 3 * time.Second}, testenv.Options{})
	key := c.Vars["BUZZ_PRIVATE_KEY"]
	delete(c.Vars, "BUZZ_PRIVATE_KEY")
	c.Vars["BUZZ_PRIVATE_KEY_FILE"] = c.WriteFile("keys/agent", key)
	c.login()
	check.Equal(t, "files beside the key", len(c.ListDir("keys")), 2)
	delete(c.Vars, "BUZZ_PRIVATE_KEY_FILE")
	delete(c.Vars, adapterVariable)
	c.Vars["BUZZ_PRIVATE_KEY"] = key
	check.Equal(t, "answer", c.Spawn().Exchange("", "ping").Content, "pong")

	question := c.Channel.Ask("", "ping again")
	c.Serve().Webhook(c.Channel.ID, question.ID)
	c.Posts.AwaitAnswer(question)
}

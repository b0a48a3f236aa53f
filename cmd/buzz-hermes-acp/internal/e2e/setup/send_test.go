package setup

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// sent runs send and returns the message whose id it printed.
func sent(env *testenv.Env, stdin string, args ...string) nostr.Event {
	env.T.Helper()
	id := nostr.ID(strings.TrimSpace(env.MustRun(stdin, append([]string{"send"}, args...)...).Stdout))
	events := env.Relay.Events(nostr.Filter{IDs: []nostr.ID{id}})
	if len(events) != 1 {
		env.T.Fatalf("send printed %q, which the relay does not have", id)
	}
	return events[0]
}

func TestSendPostsByNameOrID(t *testing.T) {
	env := newEnv(t)
	for _, channel := range []string{"ops", "#OPS", string(env.Channel.ID), strings.ToUpper(string(env.Channel.ID))} {
		if e := sent(env, "", "--channel", channel, "backup", "done"); e.Channel() != env.Channel.ID || e.Content != "backup done" {
			t.Errorf("%s gives %+v", channel, e)
		}
	}
	root := sent(env, "\uFEFFline one\r\nline two\r\n", "--channel", "ops")
	if root.Content != "line one\nline two" {
		t.Errorf("stdin gives %q", root.Content)
	}
	if e := sent(env, "", "--channel", "ops", "--reply-to", string(root.ID), "--", "- item"); e.Thread().Root != root.ID || e.Content != "- item" {
		t.Errorf("the reply is %+v", e)
	}
	if n := len(env.Posts.Messages()); n != 6 {
		t.Errorf("%d messages, want 6", n)
	}
	env.Model.WantRuns(0)
}

func TestSendAttachesFiles(t *testing.T) {
	env := newEnv(t)
	env.WriteFile("report.csv", "a,b\n1,2\n")
	e := sent(env, "", "--channel", "ops", "--file", "report.csv", "--file", env.WriteFile("my charts/chart.png", testenv.PNGWithMetadata()))
	client := env.Relay.Client(env.Owner)
	defer client.Close()
	files := client.Media.Attachments(&e)
	if len(files) != 2 || files[0].Name != "report.csv" || files[1].MIME != "image/png" {
		t.Fatalf("attached: %+v", files)
	}
	if data, err := client.Media.Download(t.Context(), files[0], 1<<20); err != nil || string(data) != "a,b\n1,2\n" {
		t.Errorf("downloaded %q, %v", data, err)
	}
}

func TestSendPostsOnceWhenTheAcknowledgementIsLost(t *testing.T) {
	env := newEnv(t)
	var posts atomic.Int32
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		return relaytest.Fault{DropAck: c.Path == "/events" && posts.Add(1) == 1}
	})
	sent(env, "", "--channel", "ops", "once")
	if said := env.Posts.Messages(); len(said) != 1 || posts.Load() < 2 {
		t.Errorf("%d posts left %v", posts.Load(), said)
	}
}

func TestSendExitsNonZeroWhenNothingIsPosted(t *testing.T) {
	env := newEnv(t)
	private := env.Relay.AddChannel(relaytest.Channel{Name: "private", Members: []nostr.PubKey{env.Owner.Public()}})
	for _, c := range []struct {
		code int
		says string
		args []string
	}{
		{2, "--channel", []string{"hi"}},
		{2, "nothing to send", []string{"--channel", "ops"}},
		{2, `only in ["ops"]`, []string{"--channel", "opps", "hi"}},
		{2, "no such message", []string{"--channel", "ops", "--reply-to", strings.Repeat("a", 64), "hi"}},
		{2, "missing.txt", []string{"--channel", "ops", "--file", "missing.txt"}},
		{2, "is empty", []string{"--channel", "ops", "--file", env.WriteFile("empty.txt", "")}},
		{2, "put -- before", []string{"--channel", "ops", "- item"}},
		{3, "not a channel member", []string{"--channel", string(private), "hi"}},
	} {
		check.Contains(t, env.WantExit(c.code, "", append([]string{"send"}, c.args...)...).Stderr, c.says)
	}
	if said := env.Posts.Messages(); len(said) != 0 {
		t.Errorf("it said %v", said)
	}
	env.Vars["BUZZ_RELAY_URL"] = "ws://" + testenv.DeadAddress(t)
	env.WantExit(1, "", "send", "--channel", "ops", "hi")
}

func TestAQueuedMessageGoesOutWithTheNext(t *testing.T) {
	env := newEnv(t)
	env.Relay.SetFault(relaytest.OnPath("/events", relaytest.Fault{Status: http.StatusBadGateway}))
	check.Contains(t, env.WantExit(4, "", "send", "--channel", "ops", "first").Stderr, "do not send it again")
	check.Contains(t, env.MustRun("", "status").Stdout, "Undelivered", "first")
	env.Relay.SetFault(nil)
	sent(env, "", "--channel", "ops", "second")
	if said := env.Posts.Messages(); len(said) != 2 || said[0].Content != "first" {
		t.Errorf("it said %v", said)
	}
	check.Contains(t, env.MustRun("", "status").Stdout, "Nothing is")
}

func TestStatusRetriesOrDiscardsARefusedMessage(t *testing.T) {
	env := newEnv(t)
	env.Relay.SetFault(relaytest.OnPath("/events", relaytest.Fault{Refuse: "restricted: not today"}))
	for _, text := range []string{"discard me", "retry me"} {
		env.WantExit(3, "", "send", "--channel", "ops", text)
	}
	env.Relay.SetFault(nil)
	refused := env.State.Status().Undelivered
	env.WantExit(2, "", "status", "--discard", "999")
	env.MustRun("", "status", "--discard", fmt.Sprint(refused[0].Number), "--retry")
	env.StartRelayMode()
	check.Eventually(t, "the retry", func() bool { return len(env.Posts.Messages()) > 0 })
	if said := env.Posts.Messages(); said[0].Content != "retry me" {
		t.Errorf("it said %v", said)
	}
}

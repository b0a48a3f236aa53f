package onboarding_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// sent runs send and returns the message whose id it printed.
func (s stage) sent(stdin string, args ...string) nostr.Event {
	s.T.Helper()
	id := nostr.ID(strings.TrimSpace(s.succeed(stdin, append([]string{"send"}, args...)...).Stdout))
	events := s.Relay.Events(nostr.Filter{IDs: []nostr.ID{id}})
	if len(events) != 1 {
		s.T.Fatalf("send printed %q, which the relay does not have", id)
	}
	return events[0]
}

func (s stage) spoilPosts(fault relaytest.Fault) {
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "/events" {
			return fault
		}
		return relaytest.Fault{}
	})
}

func TestSendPostsByNameOrID(t *testing.T) {
	s := plainStage(t)
	for _, channel := range []string{"ops", "#OPS", string(s.Channel), strings.ToUpper(string(s.Channel))} {
		if e := s.sent("", "--channel", channel, "backup", "done"); e.Channel() != s.Channel || e.Content != "backup done" {
			t.Errorf("%s gives %+v", channel, e)
		}
	}
	root := s.sent("\uFEFFline one\r\nline two\r\n", "--channel", "ops")
	if root.Content != "line one\nline two" {
		t.Errorf("stdin gives %q", root.Content)
	}
	if e := s.sent("", "--channel", "ops", "--reply-to", string(root.ID), "--", "- item"); e.Thread().Root != root.ID || e.Content != "- item" {
		t.Errorf("the reply is %+v", e)
	}
	if n := len(s.Relay.Events(s.Said())); n != 6 {
		t.Errorf("%d messages, want 6", n)
	}
	s.wantRuns(0)
}

func TestSendAttachesFiles(t *testing.T) {
	s := plainStage(t)
	s.write("report.csv", "a,b\n1,2\n")
	e := s.sent("", "--channel", "ops", "--file", "report.csv", "--file", s.write("my charts/chart.png", pngWithMetadata(t)))
	client := s.Relay.Client(s.Owner)
	defer client.Close()
	files := client.Attachments(&e)
	if len(files) != 2 || files[0].Name != "report.csv" || files[1].MIME != "image/png" {
		t.Fatalf("attached: %+v", files)
	}
	if data, err := client.Download(t.Context(), files[0], 1<<20); err != nil || string(data) != "a,b\n1,2\n" {
		t.Errorf("downloaded %q, %v", data, err)
	}
}

func TestSendPostsOnceWhenTheAcknowledgementIsLost(t *testing.T) {
	s := plainStage(t)
	var posts atomic.Int32
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		return relaytest.Fault{DropAck: c.Path == "/events" && posts.Add(1) == 1}
	})
	s.sent("", "--channel", "ops", "once")
	if said := s.Relay.Events(s.Said()); len(said) != 1 || posts.Load() < 2 {
		t.Errorf("%d posts left %v", posts.Load(), said)
	}
}

func TestSendExitsNonZeroWhenNothingIsPosted(t *testing.T) {
	s := plainStage(t)
	private := s.Relay.AddChannel(relaytest.Channel{Name: "private", Members: []nostr.PubKey{s.Owner.Public()}})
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
		{2, "is empty", []string{"--channel", "ops", "--file", s.write("empty.txt", "")}},
		{2, "put -- before", []string{"--channel", "ops", "- item"}},
		{3, "not a channel member", []string{"--channel", string(private), "hi"}},
	} {
		contains(t, s.exits(c.code, "", append([]string{"send"}, c.args...)...).Stderr, c.says)
	}
	if said := s.Relay.Events(s.Said()); len(said) != 0 {
		t.Errorf("it said %v", said)
	}
	s.Env["BUZZ_RELAY_URL"] = "ws://" + s.deadAddress()
	s.exits(1, "", "send", "--channel", "ops", "hi")
}

func TestAQueuedMessageGoesOutWithTheNext(t *testing.T) {
	s := plainStage(t)
	s.spoilPosts(relaytest.Fault{Status: http.StatusBadGateway})
	contains(t, s.exits(4, "", "send", "--channel", "ops", "first").Stderr, "do not send it again")
	contains(t, s.succeed("", "status").Stdout, "Undelivered", "first")
	s.Relay.SetFault(nil)
	s.sent("", "--channel", "ops", "second")
	if said := s.Relay.Events(s.Said()); len(said) != 2 || said[0].Content != "first" {
		t.Errorf("it said %v", said)
	}
	contains(t, s.succeed("", "status").Stdout, "Nothing is")
}

func TestStatusRetriesOrDiscardsARefusedMessage(t *testing.T) {
	s := plainStage(t)
	s.spoilPosts(relaytest.Fault{Refuse: "restricted: not today"})
	for _, text := range []string{"discard me", "retry me"} {
		s.exits(3, "", "send", "--channel", "ops", text)
	}
	s.Relay.SetFault(nil)
	refused := decode[[]buzz.Status](t, s.succeed("", "status", "--json").Stdout)[0].Undelivered
	s.exits(2, "", "status", "--discard", "999")
	s.succeed("", "status", "--discard", fmt.Sprint(refused[0].Number), "--retry")
	s.connect()
	s.Eventually("the retry", func() bool { return len(s.Relay.Events(s.Said())) > 0 })
	if said := s.Relay.Events(s.Said()); said[0].Content != "retry me" {
		t.Errorf("it said %v", said)
	}
}

package relaytest_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// What the relay does on the wire is tested in package relay. These tests are about its controls.

func start(t *testing.T) *relaytest.Relay {
	r := relaytest.Start(relaytest.Options{})
	t.Cleanup(r.Close)
	return r
}

func contents(events []nostr.Event) (texts []string) {
	for _, e := range events {
		texts = append(texts, e.Content)
	}
	return texts
}

func TestEventsAreListedAsTheyArrived(t *testing.T) {
	r, key := start(t), nostr.GenerateKey()
	channel := r.AddChannel(relaytest.Channel{Members: []nostr.PubKey{key.Public()}})
	post := func(kind nostr.Kind, age nostr.Timestamp, content string) nostr.ID {
		e, err := r.Post(key, nostr.Event{Kind: kind, CreatedAt: nostr.Now() - age, Content: content, Tags: nostr.Tags{{"h", string(channel)}}})
		if err != nil {
			t.Error(err)
		}
		return e.ID
	}
	post(nostr.KindMessage, 0, "first")
	r.Delete(post(nostr.KindMessage, 0, "deleted"))
	post(nostr.KindTyping, 0, "typing")
	go post(nostr.KindMessage, 60, "backdated")

	ours := nostr.Filter{Authors: []nostr.PubKey{key.Public()}}
	events, err := r.Await(t.Context(), ours, 2)
	check.NoError(t, err)
	check.Equal(t, "events", contents(events), []string{"first", "backdated"})
	check.Equal(t, "history", contents(r.History(ours)), []string{"first", "deleted", "backdated"})
	check.Equal(t, "ephemeral events", contents(r.Events(nostr.Filter{Kinds: []nostr.Kind{nostr.KindTyping}})), []string{"typing"})

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if events, err := r.Await(ended, ours, 3); err == nil || len(events) != 2 {
		t.Errorf("got %d events and %v", len(events), err)
	}
}

func TestMembershipDecidesWhoMayPost(t *testing.T) {
	r, key := start(t), nostr.GenerateKey()
	channel := r.AddChannel(relaytest.Channel{})
	want := func(member bool, notice nostr.Kind, notices int) {
		t.Helper()
		_, err := r.Post(key, nostr.Event{Kind: nostr.KindMessage, Tags: nostr.Tags{{"h", string(channel)}}})
		about := func(kind nostr.Kind) int {
			return len(r.Events(nostr.Filter{Kinds: []nostr.Kind{kind}, Authors: []nostr.PubKey{r.Key().Public()}, Mentions: []nostr.PubKey{key.Public()}}))
		}
		if (err == nil) != member || (about(nostr.KindMembers) == 1) != member || about(notice) != notices {
			t.Errorf("member %t: post gave %v, with %d lists and %d notices", member, err, about(nostr.KindMembers), about(notice))
		}
	}
	want(false, nostr.KindMemberAdded, 0)
	r.AddMember(channel, key.Public())
	want(true, nostr.KindMemberAdded, 1)
	r.RemoveMember(channel, key.Public())
	want(false, nostr.KindMemberRemoved, 1)
}

func TestUploadsAndCallsCanBeInspected(t *testing.T) {
	r := start(t)
	client := r.Client(nostr.GenerateKey())
	defer client.Close()
	blob, err := client.Media.Upload(t.Context(), "notes.txt", []byte("notes"))
	if err != nil || string(r.Blob(blob.SHA256)) != "notes" || r.Calls() != 0 {
		t.Errorf("stored %q in %d bridge calls: %v", r.Blob(blob.SHA256), r.Calls(), err)
	}
	if _, err := client.Query(t.Context(), nostr.Filter{Kinds: nostr.MessageKinds()}); err != nil || r.Calls() != 1 {
		t.Errorf("%d bridge calls: %v", r.Calls(), err)
	}
}

func TestAProxysPageIsHTMLAndNothingIsStored(t *testing.T) {
	r, key := start(t), nostr.GenerateKey()
	r.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{ProxyStatus: http.StatusForbidden} })
	res, err := http.Get("http" + strings.TrimPrefix(r.URL(), "ws"))
	check.NoError(t, err)
	defer res.Body.Close()
	check.Equal(t, "status and type", res.Status+", "+res.Header.Get("Content-Type"), "403 Forbidden, text/html")

	client := r.Client(key)
	defer client.Close()
	err = client.Publish(t.Context(), key.Sign(nostr.Event{Kind: nostr.KindProfile, Content: "{}"}))
	check.Contains(t, fmt.Sprint(err), "403")
	check.Equal(t, "stored events", len(r.History(nostr.Filter{})), 0)
}

func TestAMalformedRequestGetsOnlyANotice(t *testing.T) {
	r := relaytest.Start(relaytest.Options{NoChallenge: true})
	defer r.Close()
	socket, _, err := websocket.Dial(t.Context(), r.URL(), nil) //nolint:bodyclose // Dial closes it
	check.NoError(t, err)
	defer socket.CloseNow() //nolint:errcheck // the test is over
	for id, filters := range map[string]int{"": 1, strings.Repeat("x", 257): 1, "many": 11} {
		request := fmt.Appendf(nil, `["REQ",%q%s]`, id, strings.Repeat(`,{"kinds":[0]}`, filters))
		check.NoError(t, socket.Write(t.Context(), websocket.MessageText, request))
		_, frame, err := socket.Read(t.Context())
		check.NoError(t, err)
		check.Contains(t, string(frame), `["NOTICE","invalid message: REQ`)
	}
}

func TestARequestCanBeIgnoredOrLeftWithoutItsEOSE(t *testing.T) {
	r := relaytest.Start(relaytest.Options{NoChallenge: true})
	defer r.Close()
	r.Seed(nostr.GenerateKey().Sign(nostr.Event{Kind: nostr.KindProfile, Content: "{}"}))
	r.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path != "REQ" {
			return relaytest.Fault{}
		}
		return relaytest.Fault{Ignore: c.Filters[0].Limit == 1, NoEOSE: c.Filters[0].Limit == 2}
	})
	socket, _, err := websocket.Dial(t.Context(), r.URL(), nil) //nolint:bodyclose // Dial closes it
	check.NoError(t, err)
	defer socket.CloseNow() //nolint:errcheck // the test is over
	for i, id := range []string{"ignored", "endless", "ordinary"} {
		request := fmt.Appendf(nil, `["REQ",%q,{"kinds":[0],"limit":%d}]`, id, i+1)
		check.NoError(t, socket.Write(t.Context(), websocket.MessageText, request))
	}
	for _, want := range []string{`["EVENT","endless"`, `["EVENT","ordinary"`, `["EOSE","ordinary"`} {
		_, frame, err := socket.Read(t.Context())
		check.NoError(t, err)
		check.Contains(t, string(frame), want)
	}
}

package relaytest_test

import (
	"context"
	"slices"
	"testing"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// What the relay does on the wire is tested in package relay. These tests are about its controls.

func start(t *testing.T) *relaytest.Relay {
	r := relaytest.Start(relaytest.Options{})
	t.Cleanup(r.Close)
	return r
}

func expect(t *testing.T, events []nostr.Event, want ...string) {
	t.Helper()
	var got []string
	for _, e := range events {
		got = append(got, e.Content)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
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
	if expect(t, events, "first", "backdated"); err != nil {
		t.Error(err)
	}
	expect(t, r.History(ours), "first", "deleted", "backdated")
	expect(t, r.Events(nostr.Filter{Kinds: []nostr.Kind{nostr.KindTyping}}), "typing")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if events, err := r.Await(ended, ours, 3); err == nil || len(events) != 2 {
		t.Errorf("got %d events and %v", len(events), err)
	}
}

func TestMembershipDecidesWhoMayPost(t *testing.T) {
	r, key := start(t), nostr.GenerateKey()
	channel := r.AddChannel(relaytest.Channel{})
	check := func(member bool, notice nostr.Kind, notices int) {
		t.Helper()
		_, err := r.Post(key, nostr.Event{Kind: nostr.KindMessage, Tags: nostr.Tags{{"h", string(channel)}}})
		about := func(kind nostr.Kind) int {
			return len(r.Events(nostr.Filter{Kinds: []nostr.Kind{kind}, Authors: []nostr.PubKey{r.Key().Public()}, Mentions: []nostr.PubKey{key.Public()}}))
		}
		if (err == nil) != member || (about(nostr.KindMembers) == 1) != member || about(notice) != notices {
			t.Errorf("member %t: post gave %v, with %d lists and %d notices", member, err, about(nostr.KindMembers), about(notice))
		}
	}
	check(false, nostr.KindMemberAdded, 0)
	r.AddMember(channel, key.Public())
	check(true, nostr.KindMemberAdded, 1)
	r.RemoveMember(channel, key.Public())
	check(false, nostr.KindMemberRemoved, 1)
}

func TestUploadsAndCallsCanBeInspected(t *testing.T) {
	r := start(t)
	client := r.Client(nostr.GenerateKey())
	defer client.Close()
	blob, err := client.Upload(t.Context(), "notes.txt", []byte("notes"))
	if err != nil || string(r.Blob(blob.SHA256)) != "notes" || r.Calls() != 0 {
		t.Errorf("stored %q in %d bridge calls: %v", r.Blob(blob.SHA256), r.Calls(), err)
	}
	if _, err := client.Query(t.Context(), nostr.Filter{Kinds: nostr.MessageKinds()}); err != nil || r.Calls() != 1 {
		t.Errorf("%d bridge calls: %v", r.Calls(), err)
	}
}

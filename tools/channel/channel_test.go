package channel

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/provider"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/skills"
	"buzz-hermes-acp/tools"
)

// scene is an agent and a person who share the channels work and home.
type scene struct {
	*testing.T
	relay      *relaytest.Relay
	mate       *buzz.Teammate
	person     *nostr.SecretKey
	work, home nostr.ChannelID
}

func newScene(t *testing.T, script hermestest.Script) *scene {
	t.Parallel()
	s := &scene{T: t, relay: relaytest.Start(relaytest.Options{}), person: nostr.GenerateKey()}
	agent, model, db, log := nostr.GenerateKey(), hermestest.StartModel(script), store.New(t.TempDir()), slog.New(slog.DiscardHandler)
	client := s.relay.Client(agent)
	t.Cleanup(func() { client.Close(); s.relay.Close(); model.Close(); db.Close() })
	add := func(name string) nostr.ChannelID {
		return s.relay.AddChannel(relaytest.Channel{Name: name, Members: []nostr.PubKey{s.person.Public()}, Bots: []nostr.PubKey{agent.Public()}})
	}
	s.work, s.home = add("work"), add("home")
	backend := provider.New(provider.Options{Config: provider.Config{BaseURL: model.URL(), Model: hermestest.DefaultModel}, Store: db})
	s.mate = buzz.New(buzz.Options{
		Runtime: runtime.New(runtime.Options{Backend: backend, Store: db, Skills: skills.Open(""), Keepalive: time.Minute, Log: log}),
		Key:     agent, Relay: client, MaxHops: 8, ToolTokens: true, Log: log,
		Tools: func(desk *buzz.Desk) runtime.Toolbox {
			return func(context.Context) (offered []runtime.Tool, _ error) {
				for _, tool := range Bound(desk) {
					offered = append(offered, tool)
				}
				return offered, nil
			}
		},
	})
	return s
}

func (s *scene) say(channel nostr.ChannelID, text string, at nostr.Timestamp, tags ...nostr.Tag) nostr.Event {
	s.Helper()
	e, err := s.relay.Post(s.person, nostr.Event{Kind: nostr.KindMessage, Content: text, CreatedAt: at, Tags: append(nostr.Tags{{"h", string(channel)}}, tags...)})
	if err != nil {
		s.Fatal(err)
	}
	return e
}

func (s *scene) ask(text string) {
	s.Helper()
	e := s.say(s.work, text, nostr.Now(), nostr.Tag{"p", string(s.mate.Self())})
	if _, err := s.mate.Handle(s.Context(), buzz.Batch{Events: []nostr.Event{e}}, func(runtime.Event) {}); err != nil {
		s.Fatal(err)
	}
}

func (s *scene) bound() []*tools.Tool {
	s.Helper()
	desk, err := s.mate.Desk(s.Context(), "work", true)
	if err != nil {
		s.Fatal(err)
	}
	return Bound(desk)
}

func (s *scene) posted(channel nostr.ChannelID, kind nostr.Kind) (texts []string) {
	for _, e := range s.relay.Events(nostr.Filter{Authors: []nostr.PubKey{s.mate.Self()}, Kinds: []nostr.Kind{kind}, Channels: []nostr.ChannelID{channel}}) {
		texts = append(texts, e.Content)
	}
	return texts
}

type args map[string]any

func named(offered []*tools.Tool, name string) *tools.Tool {
	return offered[slices.IndexFunc(offered, func(t *tools.Tool) bool { return t.Name() == name })]
}

func (s *scene) try(offered []*tools.Tool, name string, a args) (string, error) {
	raw, _ := json.Marshal(a)
	return named(offered, name).Call(s.Context(), raw)
}

func (s *scene) call(offered []*tools.Tool, name string, a args) gjson.Result {
	s.Helper()
	result, err := s.try(offered, name, a)
	if err != nil || gjson.Get(result, "status").Str != "ok" {
		s.Errorf("%s %v: %s, %v", name, a, result, err)
	}
	return gjson.Parse(result)
}

func (s *scene) refused(offered []*tools.Tool, name string, a args, why string) {
	s.Helper()
	if result, err := s.try(offered, name, a); err == nil || !strings.Contains(err.Error(), why) {
		s.Errorf("%s %v: %s, %v; want a refusal with %q", name, a, result, err, why)
	}
}

func (s *scene) expect(got any, want string) {
	s.Helper()
	if text := fmt.Sprint(got); text != want {
		s.Errorf("got %s, want %s", text, want)
	}
}

func TestEachToolDoesItsJob(t *testing.T) {
	s := newScene(t, nil)
	b, root := s.bound(), s.say(s.work, "about tea", nostr.Now()-10)
	mine := s.call(b, "post_message", args{"text": "tpyo", "reply_to": root.ID}).Get("id").Str
	s.call(b, "edit_message", args{"message_id": mine, "text": "typo"})
	s.expect(s.call(b, "read_thread", args{"message_id": mine}).Get("messages.#.text"), `["about tea","typo"]`)
	s.expect(s.call(b, "search_channel", args{"query": "tea"}).Get("messages.#.text"), `["about tea"]`)
	s.expect(s.call(b, "search_channel", args{"query": "coffee"}).Get("messages"), `[]`)
	s.call(b, "delete_message", args{"message_id": mine})
	s.expect(s.call(b, "read_channel", nil).Get("messages.#.text"), `["about tea"]`)

	s.call(b, "react", args{"message_id": root.ID, "emoji": "👍"})
	s.expect(s.posted(s.work, nostr.KindReaction), "[👍]")
	s.call(b, "post_diff", args{"diff": "-a\n+b", "repo": "https://git.example/r", "commit": "abcdef0"})
	s.expect(s.posted(s.work, nostr.KindDiff), "[-a\n+b]")
	for _, text := range []string{"one", "two"} {
		s.call(b, "write_canvas", args{"text": text})
		s.expect(s.call(b, "read_canvas", nil).Get("text"), text)
	}
	s.expect(s.call(b, "list_members", nil).Get("[total,members.#(agent==true).key]"), `[2,"`+string(s.mate.Self())+`"]`)
}

func TestBadCallsChangeNothing(t *testing.T) {
	s := newScene(t, nil)
	b, theirs, elsewhere := s.bound(), s.say(s.work, "theirs", nostr.Now()), s.say(s.home, "elsewhere", nostr.Now())
	s.refused(b, "read_thread", args{"message_id": elsewhere.ID}, "no such message")
	s.refused(b, "post_message", args{"text": "x", "reply_to": elsewhere.ID}, "no such message")
	s.refused(b, "post_message", args{"text": "x", "channel": "home"}, `no argument "channel"`)
	s.refused(b, "post_message", args{"text": " "}, "empty")
	s.refused(b, "post_message", args{"text": "x", "reply_to": 1}, `"reply_to" must be of type string`)
	s.refused(b, "edit_message", args{"message_id": theirs.ID, "text": "x"}, "that you wrote")
	s.refused(b, "edit_message", args{"message_id": theirs.ID, "text": ""}, "empty")
	s.refused(b, "delete_message", args{"message_id": theirs.ID}, "that you wrote")
	s.refused(b, "react", args{"message_id": theirs.ID, "emoji": ""}, "empty")
	s.refused(b, "post_diff", args{"diff": "+a", "repo": "here", "commit": "abcdef0"}, "repo")
	s.refused(b, "write_canvas", nil, `"text" is missing`)
	s.refused(b, "search_channel", args{"query": " "}, "empty")
	s.refused(b, "read_channel", args{"cursor": "yesterday"}, "next_cursor")
	s.expect(s.relay.Events(nostr.Filter{Authors: []nostr.PubKey{s.mate.Self()}}), "[]")
}

func TestPagesLoseAndRepeatNothingWithinASecond(t *testing.T) {
	s := newScene(t, nil)
	b, start := s.bound(), nostr.Now()-60
	root := s.say(s.work, "root", start)
	want := []string{string(root.ID)}
	for i := range 23 {
		text := fmt.Sprint(i, strings.Repeat("x", i%2*maxPageText/2))
		want = append(want, string(s.say(s.work, text, start+nostr.Timestamp(i/9), nostr.Tag{"e", string(root.ID), "", "reply"}).ID))
	}
	slices.Sort(want)
	for name, a := range map[string]args{"read_channel": {"limit": 4}, "read_thread": {"limit": 2, "message_id": root.ID}} {
		var got []string
		for a["cursor"] != "" && len(got) <= len(want) {
			result := s.call(b, name, a)
			for _, id := range result.Get("messages.#.id").Array() {
				got = append(got, id.Str)
			}
			if a["cursor"] = result.Get("next_cursor").Str; len(result.Raw) > maxPageText+2000 {
				t.Errorf("%s gave a page of %d bytes", name, len(result.Raw))
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s gave %d messages of %d, %d of them distinct", name, len(got), len(want), len(slices.Compact(got)))
		}
	}
}

func TestMembersComeInPages(t *testing.T) {
	s := newScene(t, nil)
	for i := range membersPerPage {
		s.relay.AddMember(s.work, nostr.PubKey(fmt.Sprintf("%064x", i+1)))
	}
	const shape = "[total,members.#,next_offset]"
	s.expect(s.call(s.bound(), "list_members", nil).Get(shape), "[202,200,200]")
	s.expect(s.call(s.bound(), "list_members", args{"offset": 200}).Get(shape), "[202,2]")
}

func TestAQueuedPostIsASuccess(t *testing.T) {
	s := newScene(t, nil)
	b := s.bound()
	s.relay.SetFault(func(c relaytest.Call) (f relaytest.Fault) {
		if c.Event != nil {
			f.Status = http.StatusServiceUnavailable
		}
		return f
	})
	result := s.call(b, "post_message", args{"text": "later"})
	if !result.Get("queued").Bool() || !strings.Contains(result.Get("note").Str, "do not send it again") {
		t.Errorf("got %s", result)
	}
}

func TestAProvidersModelReadsItsOwnThread(t *testing.T) {
	s := newScene(t, func(p hermestest.Prompt) hermestest.Reply {
		if p.Round == 0 {
			return hermestest.Reply{Calls: []hermestest.Call{{Name: "read_thread"}}}
		}
		return hermestest.Say("I read ", gjson.Get(p.ToolResults[0], "messages.#.text").Raw)
	})
	s.say(s.work, "another thread", nostr.Now()-5)
	s.ask("what is here?")
	s.expect(s.posted(s.work, nostr.KindMessage), `[I read ["what is here?"]]`)
}

func TestATokenOpensOneChannelWhileItsTurnRuns(t *testing.T) {
	var s *scene
	tokens := make(chan string, 1)
	s = newScene(t, func(p hermestest.Prompt) hermestest.Reply {
		offered, token := ByToken(s.mate, "home"), regexp.MustCompile(`bzt_\w+`).FindString(p.System+p.Input)
		s.expect(s.call(offered, "read_thread", args{"token": token}).Get("messages.#.text"), `["hello"]`)
		s.call(offered, "post_message", args{"token": token, "text": "aside"})
		s.refused(offered, "post_message", args{"token": token + "0", "text": "x"}, "token is not")
		tokens <- token
		return hermestest.Say("done")
	})
	s.ask("hello")
	s.refused(ByToken(s.mate, "home"), "post_message", args{"token": <-tokens, "text": "x"}, "token is not")
	s.expect(s.posted(s.work, nostr.KindMessage), "[aside done]")
	s.expect(s.posted(s.home, nostr.KindMessage), "[]")
}

func TestWithoutATokenOnlyTheHomeChannelTakesAPost(t *testing.T) {
	s := newScene(t, nil)
	offered, there := ByToken(s.mate, "home"), s.say(s.home, "there", nostr.Now())
	for _, tool := range offered {
		required := gjson.GetBytes(tool.Schema(), `required.#(=="token")`).Exists()
		if required == (tool.Name() == postTool) || !gjson.GetBytes(tool.Schema(), "properties.token").Exists() {
			t.Errorf("%s: %s", tool.Name(), tool.Schema())
		} else if required {
			s.refused(offered, tool.Name(), nil, `"token" is missing`)
		}
	}
	s.refused(offered, postTool, args{"text": "x", "reply_to": there.ID}, "top level")
	s.refused(offered, postTool, args{"text": "x", "token": 7}, `"token" must be of type string`)
	s.refused(ByToken(s.mate, ""), postTool, args{"text": "x"}, `"token" is missing`)
	s.call(offered, postTool, args{"text": "report"})
	s.expect(s.posted(s.home, nostr.KindMessage), "[report]")
}

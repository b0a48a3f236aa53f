package channeltools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/provider"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/skills"
	"buzz-hermes-acp/tools"
)

// toolEnv is an agent and a person who share the channels work and home.
type toolEnv struct {
	*testing.T
	relay      *relaytest.Relay
	agent      *buzz.Agent
	person     *nostr.SecretKey
	work, home nostr.ChannelID
}

func newToolEnv(t *testing.T, script hermestest.Script) *toolEnv {
	t.Parallel()
	env := &toolEnv{T: t, relay: relaytest.Start(relaytest.OfChosenGeneration(relaytest.Options{})), person: nostr.GenerateKey()}
	key, model, db, log := nostr.GenerateKey(), hermestest.StartModel(script), store.New(t.TempDir()), slog.New(slog.DiscardHandler)
	client := env.relay.Client(key)
	t.Cleanup(func() { client.Close(); env.relay.Close(); model.Close(); db.Close() })
	add := func(name string) nostr.ChannelID {
		return env.relay.AddChannel(relaytest.Channel{Name: name, Members: []nostr.PubKey{env.person.Public()}, Bots: []nostr.PubKey{key.Public()}})
	}
	env.work, env.home = add("work"), add("home")
	backend := provider.New(provider.Options{Config: provider.Config{BaseURL: model.URL(), Model: hermestest.DefaultModel}, Store: db})
	env.agent = buzz.New(buzz.Options{
		Runtime: runtime.New(runtime.Options{Backend: backend, Store: db, Skills: skills.Open(""), Keepalive: time.Minute, Log: log}),
		Store:   db, Key: key, Relay: client, MaxHops: 8, ToolTokens: true, Log: log,
		Tools: func(client *channel.Client) runtime.Toolbox {
			return func(context.Context) (offered []runtime.Tool, _ error) {
				for _, tool := range Bound(client) {
					offered = append(offered, tool)
				}
				return offered, nil
			}
		},
	})
	var running sync.WaitGroup
	running.Go(func() { env.agent.Run(t.Context(), 0) })
	t.Cleanup(running.Wait)
	return env
}

func (env *toolEnv) say(channel nostr.ChannelID, text string, at nostr.Timestamp, tags ...nostr.Tag) nostr.Event {
	env.Helper()
	e, err := env.relay.Post(env.person, nostr.Event{Kind: nostr.KindMessage, Content: text, CreatedAt: at, Tags: append(nostr.Tags{{"h", string(channel)}}, tags...)})
	check.NoError(env, err)
	return e
}

func (env *toolEnv) ask(text string) {
	env.Helper()
	e := env.say(env.work, text, nostr.Now(), nostr.Tag{"p", string(env.agent.Self())})
	if _, err := env.agent.Handle(env.Context(), buzz.Batch{Events: []nostr.Event{e}}, func(runtime.Event) {}); err != nil {
		env.Fatal(err)
	}
}

func (env *toolEnv) bound() []*tools.Tool {
	env.Helper()
	client, err := env.agent.Channels.OpenForModel(env.Context(), "work")
	check.NoError(env, err)
	return Bound(client)
}

func (env *toolEnv) posted(channel nostr.ChannelID, kind nostr.Kind) (texts []string) {
	for _, e := range env.relay.Events(nostr.Filter{Authors: []nostr.PubKey{env.agent.Self()}, Kinds: []nostr.Kind{kind}, Channels: []nostr.ChannelID{channel}}) {
		texts = append(texts, e.Content)
	}
	return texts
}

type args map[string]any

func named(offered []*tools.Tool, name string) *tools.Tool {
	return offered[slices.IndexFunc(offered, func(t *tools.Tool) bool { return t.Name() == name })]
}

func (env *toolEnv) try(offered []*tools.Tool, name string, a args) (string, error) {
	raw, _ := json.Marshal(a)
	return named(offered, name).Call(env.Context(), raw)
}

func (env *toolEnv) call(offered []*tools.Tool, name string, a args) gjson.Result {
	env.Helper()
	result, err := env.try(offered, name, a)
	if err != nil || gjson.Get(result, "status").Str != "ok" {
		env.Errorf("%s %v: %s, %v", name, a, result, err)
	}
	return gjson.Parse(result)
}

func (env *toolEnv) refused(offered []*tools.Tool, name string, a args, why string) {
	env.Helper()
	if result, err := env.try(offered, name, a); err == nil || !strings.Contains(err.Error(), why) {
		env.Errorf("%s %v: %s, %v; want a refusal with %q", name, a, result, err, why)
	}
}

func TestEachToolDoesItsJob(t *testing.T) {
	env := newToolEnv(t, nil)
	b, root := env.bound(), env.say(env.work, "about tea", nostr.Now()-10)
	mine := env.call(b, "post_message", args{"text": "tpyo", "reply_to": root.ID}).Get("id").Str
	env.call(b, "edit_message", args{"message_id": mine, "text": "typo"})
	check.Equal(t, "result", fmt.Sprint(env.call(b, "read_thread", args{"message_id": mine}).Get("messages.#.text")), `["about tea","typo"]`)
	check.Equal(t, "result", fmt.Sprint(env.call(b, "search_channel", args{"query": "tea"}).Get("messages.#.text")), `["about tea"]`)
	check.Equal(t, "result", fmt.Sprint(env.call(b, "search_channel", args{"query": "coffee"}).Get("messages")), `[]`)
	env.call(b, "delete_message", args{"message_id": mine})
	check.Equal(t, "result", fmt.Sprint(env.call(b, "read_channel", nil).Get("messages.#.text")), `["about tea"]`)

	env.call(b, "react", args{"message_id": root.ID, "emoji": "👍"})
	check.Equal(t, "result", fmt.Sprint(env.posted(env.work, nostr.KindReaction)), "[👍]")
	env.call(b, "post_diff", args{"diff": "-a\n+b", "repo": "https://git.example/r", "commit": "abcdef0"})
	check.Equal(t, "result", fmt.Sprint(env.posted(env.work, nostr.KindDiff)), "[-a\n+b]")
	for _, text := range []string{"one", "two"} {
		env.call(b, "write_canvas", args{"text": text})
		check.Equal(t, "result", fmt.Sprint(env.call(b, "read_canvas", nil).Get("text")), text)
	}
	check.Equal(t, "result", fmt.Sprint(env.call(b, "list_members", nil).Get("[total,members.#(agent==true).key]")), `[2,"`+string(env.agent.Self())+`"]`)
}

func TestBadCallsChangeNothing(t *testing.T) {
	env := newToolEnv(t, nil)
	b, theirs, elsewhere := env.bound(), env.say(env.work, "theirs", nostr.Now()), env.say(env.home, "elsewhere", nostr.Now())
	env.refused(b, "read_thread", args{"message_id": elsewhere.ID}, "no such message")
	env.refused(b, "post_message", args{"text": "x", "reply_to": elsewhere.ID}, "no such message")
	env.refused(b, "post_message", args{"text": "x", "channel": "home"}, `no argument "channel"`)
	env.refused(b, "post_message", args{"text": " "}, "empty")
	env.refused(b, "post_message", args{"text": "x", "reply_to": 1}, `"reply_to" must be of type string`)
	env.refused(b, "edit_message", args{"message_id": theirs.ID, "text": "x"}, "that you wrote")
	env.refused(b, "edit_message", args{"message_id": theirs.ID, "text": ""}, "empty")
	env.refused(b, "delete_message", args{"message_id": theirs.ID}, "that you wrote")
	env.refused(b, "react", args{"message_id": theirs.ID, "emoji": ""}, "empty")
	env.refused(b, "post_diff", args{"diff": "+a", "repo": "here", "commit": "abcdef0"}, "repo")
	env.refused(b, "write_canvas", nil, `"text" is missing`)
	env.refused(b, "search_channel", args{"query": " "}, "empty")
	env.refused(b, "read_channel", args{"cursor": "yesterday"}, "next_cursor")
	check.Equal(t, "result", fmt.Sprint(env.relay.Events(nostr.Filter{Authors: []nostr.PubKey{env.agent.Self()}})), "[]")
}

func TestPagesLoseAndRepeatNothingWithinASecond(t *testing.T) {
	env := newToolEnv(t, nil)
	b, start := env.bound(), nostr.Now()-60
	root := env.say(env.work, "root", start)
	want := []string{string(root.ID)}
	for i := range 23 {
		text := fmt.Sprint(i, strings.Repeat("x", i%2*maxPageText/2))
		want = append(want, string(env.say(env.work, text, start+nostr.Timestamp(i/9), nostr.Tag{"e", string(root.ID), "", "reply"}).ID))
	}
	slices.Sort(want)
	for name, a := range map[string]args{"read_channel": {"limit": 4}, "read_thread": {"limit": 2, "message_id": root.ID}} {
		var got []string
		for a["cursor"] != "" && len(got) <= len(want) {
			result := env.call(b, name, a)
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
	env := newToolEnv(t, nil)
	for i := range membersPerPage {
		env.relay.AddMember(env.work, nostr.PubKey(fmt.Sprintf("%064x", i+1)))
	}
	const shape = "[total,members.#,next_offset]"
	check.Equal(t, "result", fmt.Sprint(env.call(env.bound(), "list_members", nil).Get(shape)), "[202,200,200]")
	check.Equal(t, "result", fmt.Sprint(env.call(env.bound(), "list_members", args{"offset": 200}).Get(shape)), "[202,2]")
}

func TestAQueuedPostIsASuccess(t *testing.T) {
	env := newToolEnv(t, nil)
	b := env.bound()
	env.relay.SetFault(func(c relaytest.Call) (f relaytest.Fault) {
		if c.Event != nil {
			f.Status = http.StatusServiceUnavailable
		}
		return f
	})
	result := env.call(b, "post_message", args{"text": "later"})
	if !result.Get("queued").Bool() || !strings.Contains(result.Get("note").Str, "do not send it again") {
		t.Errorf("got %s", result)
	}
}

func TestAProvidersModelReadsItsOwnThread(t *testing.T) {
	env := newToolEnv(t, func(p hermestest.Prompt) hermestest.Reply {
		if p.Round == 0 {
			return hermestest.Reply{Calls: []hermestest.Call{{Name: "read_thread"}}}
		}
		return hermestest.Say("I read ", gjson.Get(p.ToolResults[0], "messages.#.text").Raw)
	})
	env.say(env.work, "another thread", nostr.Now()-5)
	env.ask("what is here?")
	check.Equal(t, "result", fmt.Sprint(env.posted(env.work, nostr.KindMessage)), `[I read ["what is here?"]]`)
}

// jobsReport is a [JobCheck] for which only the text "report" is a job's.
func jobsReport(_ context.Context, _, text string) error {
	if text != "report" {
		return errors.New("not a job")
	}
	return nil
}

func TestATokenOpensOneChannelWhileItsTurnRuns(t *testing.T) {
	var env *toolEnv
	tokens := make(chan string, 1)
	env = newToolEnv(t, func(p hermestest.Prompt) hermestest.Reply {
		offered, token := ByToken(env.agent.Channels, "home", jobsReport), regexp.MustCompile(`bzt_\w+`).FindString(p.System+p.Input)
		check.Equal(t, "result", fmt.Sprint(env.call(offered, "read_thread", args{"token": token}).Get("messages.#.text")), `["hello"]`)
		env.call(offered, "post_message", args{"token": token, "text": "aside"})
		env.refused(offered, "post_message", args{"token": token + "0", "text": "x"}, "token is not")
		tokens <- token
		return hermestest.Say("done")
	})
	env.ask("hello")
	env.refused(ByToken(env.agent.Channels, "home", jobsReport), "post_message", args{"token": <-tokens, "text": "x"}, "token is not")
	check.Equal(t, "result", fmt.Sprint(env.posted(env.work, nostr.KindMessage)), "[aside done]")
	check.Equal(t, "result", fmt.Sprint(env.posted(env.home, nostr.KindMessage)), "[]")
}

func TestWithoutATokenOnlyTheHomeChannelTakesAPost(t *testing.T) {
	env := newToolEnv(t, nil)
	offered, there := ByToken(env.agent.Channels, "home", jobsReport), env.say(env.home, "there", nostr.Now())
	for _, tool := range offered {
		required := gjson.GetBytes(tool.Schema(), `required.#(=="token")`).Exists()
		if required == (tool.Name() == postTool) || !gjson.GetBytes(tool.Schema(), "properties.token").Exists() {
			t.Errorf("%s: %s", tool.Name(), tool.Schema())
		} else if required {
			env.refused(offered, tool.Name(), nil, `"token" is missing`)
		}
	}
	env.refused(offered, postTool, args{"text": "x", "reply_to": there.ID}, "top level")
	env.refused(offered, postTool, args{"text": "x", "token": 7}, `"token" must be of type string`)
	env.refused(ByToken(env.agent.Channels, "", jobsReport), postTool, args{"text": "x"}, `"token" is missing`)
	env.refused(offered, postTool, args{"text": "x"}, "not a job")
	env.call(offered, postTool, args{"text": "report"})
	check.Equal(t, "result", fmt.Sprint(env.posted(env.home, nostr.KindMessage)), "[report]")
}

func TestAnEditedMessageKeepsItsFiles(t *testing.T) {
	env := newToolEnv(t, nil)
	file, place := env.relay.PutBlob([]byte("figures")), message.Place{Channel: env.work}
	mine := env.agent.Channels.Signer.Sign(place.Event("tpyo", file.Tag()))
	env.relay.Seed(mine)
	for _, text := range []string{"typo", "no typo"} {
		env.call(env.bound(), "edit_message", args{"message_id": mine.ID, "text": text})
	}
	reader := env.relay.Client(env.person)
	defer reader.Close()
	edits := env.relay.Events(nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}})
	data, err := reader.Media.Download(env.Context(), reader.Media.Attachments(&edits[1])[0], 100)
	check.NoError(t, err)
	check.Equal(t, "the file", string(data), "figures")
}

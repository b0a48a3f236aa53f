package setup

import (
	"bytes"
	"image/png"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// journeyScript acts on the last order in its input, since earlier ones may be quoted before it.
func journeyScript(p hermestest.Prompt) hermestest.Reply {
	switch order := p.Input[max(0, strings.LastIndex(p.Input, "order:")):]; {
	case strings.HasPrefix(order, "order:clean") && p.Round == 0:
		return hermestest.Shell("rm -rf ./scratch && echo removed-it")
	case strings.HasPrefix(order, "order:clean"):
		return hermestest.Say(strings.Join(p.ToolResults, " "))
	case strings.HasPrefix(order, "order:look") && len(p.Images) == 1:
		return hermestest.Say("I see one image")
	case strings.HasPrefix(order, "order:files"):
		return hermestest.Say("Here:\nMEDIA:report.csv\nMEDIA:chart.png")
	case strings.HasPrefix(order, "order:recall") && slices.ContainsFunc(p.History, func(m hermestest.Message) bool { return m.Content == "pong" }):
		return hermestest.Say("I said pong")
	}
	return hermestest.Say("pong")
}

func TestJourneyOnTheFakeRelay(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Script: journeyScript}, Relay: relaytest.Options{RateLimits: true}})
	journey(t, env, env.Relay.URL())
}

func TestJourneyOnARealRelay(t *testing.T) {
	if os.Getenv(relaytest.RealURLVariable) == "" {
		t.Skip(relaytest.RealURLVariable + " is not set")
	}
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Script: journeyScript}})
	journey(t, env, os.Getenv(relaytest.RealURLVariable))
}

// awaitReply returns the agent's one message in e's channel that has a tag.
func awaitReply(env *testenv.Env, owner *testenv.OwnerClient, e nostr.Event, tag, value string) nostr.Event {
	env.T.Helper()
	posts := env.Posts.Filter()
	posts.Channels = []nostr.ChannelID{e.Channel()}
	found := owner.AwaitTagged(posts, tag, value)
	if len(found) > 1 {
		env.T.Errorf("%d replies to %s", len(found), e.Content)
	}
	return found[0]
}

func wantAnswer(env *testenv.Env, owner *testenv.OwnerClient, e nostr.Event, says string) nostr.Event {
	env.T.Helper()
	answer := awaitReply(env, owner, e, "trigger", string(e.ID))
	check.Contains(env.T, answer.Content, says)
	return answer
}

func wantFiles(env *testenv.Env, owner *testenv.OwnerClient, e nostr.Event) {
	env.T.Helper()
	files := owner.Client.Media.Attachments(&e)
	if len(files) != 2 {
		env.T.Fatalf("attached: %+v to %q", files, e.Content)
	}
	report, err := owner.Client.Media.Download(env.T.Context(), files[0], 1<<20)
	check.NoError(env.T, err)
	check.Contains(env.T, files[0].Name+" "+string(report), "report.csv a,b\n")
	chart, err := owner.Client.Media.Download(env.T.Context(), files[1], 1<<20)
	check.NoError(env.T, err)
	_, err = png.Decode(bytes.NewReader(chart))
	check.NoError(env.T, err)
	check.Lacks(env.T, string(chart), testenv.PNGMetadata)
}

// journey does what a new user does, starting from an empty home directory. It reaches the relay only over the wire.
func journey(t *testing.T, env *testenv.Env, relayURL string) {
	owner := env.ConnectOwner(relayURL)
	create := func(name, kind string) nostr.ChannelID {
		id, err := relaytest.CreateChannel(t.Context(), owner.Client, env.Owner, relaytest.Channel{Name: name, Type: kind})
		check.NoError(t, err)
		return id
	}
	add := func(id nostr.ChannelID) {
		check.NoError(t, relaytest.AddToChannel(t.Context(), owner.Client, env.Owner, id, env.Posts.Author, "bot"))
	}
	general, forum := create("general", "stream"), create("ideas", "forum")
	address, err := url.Parse(env.Vars["BUZZ_HERMES_URL"])
	check.NoError(t, err)
	env.WriteFile(".hermes/.env", "API_SERVER_PORT="+address.Port()+"\nAPI_SERVER_KEY="+env.Vars["BUZZ_HERMES_API_KEY"]+"\n")
	env.WriteFile(".hermes/config.yaml", "approvals: {mode: manual}\n")
	report, chart := env.WriteFile("files/report.csv", "a,b\n"), env.WriteFile("files/chart.png", testenv.PNGWithMetadata())
	env.ClearSettings()
	env.Vars["BUZZ_HERMES_FILES_DIR"] = filepath.Dir(report)

	initAndAdd(env, func(agent nostr.PubKey) { env.Posts.Author = agent; add(general) }, "init", "--relay", relayURL, "--owner", env.Owner.Public().Npub())
	env.ClearSettings()
	check.Contains(t, env.MustRun("", "doctor").Stdout, "list of agents has its channels")
	p := env.StartRelayMode()

	first := owner.Publish(testenv.Message(general, "", "@Hermes ping", env.Posts.Author))
	wantAnswer(env, owner, first, "pong")
	wantAnswer(env, owner, owner.Publish(testenv.Message(general, first.ID, "order:recall")), "I said pong")

	dm, err := relaytest.OpenDM(t.Context(), owner.Client, env.Owner, env.Posts.Author)
	check.NoError(t, err)
	wantAnswer(env, owner, owner.Publish(testenv.Message(dm, "", "hello")), "pong")

	add(forum)
	if answer := wantAnswer(env, owner, owner.Publish(testenv.ForumPost(forum, "how do we deploy?")), "pong"); answer.Kind != nostr.KindForumComment {
		t.Errorf("a forum post got kind %d", answer.Kind)
	}

	risky := owner.Publish(testenv.Message(general, "", "order:clean", env.Posts.Author))
	request := awaitReply(env, owner, risky, "notice", "approval")
	owner.Publish(testenv.Reaction(request, "✅"))
	wantAnswer(env, owner, risky, "removed-it")

	blob, err := owner.Client.Media.Upload(t.Context(), "screen.png", testenv.PNG(32))
	check.NoError(t, err)
	picture := testenv.Message(general, "", "order:look", env.Posts.Author)
	picture.Tags = append(picture.Tags, blob.Tag())
	wantAnswer(env, owner, owner.Publish(picture), "I see one image")

	wantFiles(env, owner, wantAnswer(env, owner, owner.Publish(testenv.Message(general, "", "order:files", env.Posts.Author)), "Here:"))
	sent := env.MustRun("", "send", "--channel", "general", "--file", report, "--file", chart, "nightly").Stdout
	wantFiles(env, owner, owner.Query(nostr.Filter{IDs: []nostr.ID{nostr.ID(strings.TrimSpace(sent))}})[0])

	p.Stop()
	missed := owner.Publish(testenv.Message(general, first.ID, "order:recall again", env.Posts.Author))
	env.StartRelayMode()
	wantAnswer(env, owner, missed, "I said pong")
	wantAnswer(env, owner, first, "pong")
	eyes := env.Posts.Filter(nostr.KindReaction)
	eyes.Channels = []nostr.ChannelID{general}
	check.Eventually(t, "👀 to go", func() bool { return len(owner.Query(eyes)) == 0 })
	check.Lacks(t, env.Log.String(), " WRN ", " ERR ")
}

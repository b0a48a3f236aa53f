package onboarding_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/png"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const metadata = "Author\x00Somebody Private"

func cleanPNG(t *testing.T) []byte {
	var data bytes.Buffer
	if err := png.Encode(&data, image.NewGray(image.Rect(0, 0, 32, 32))); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

// pngWithMetadata has a text chunk after its header, which the relay refuses.
func pngWithMetadata(t *testing.T) string {
	const headerEnd = 33
	body := []byte("tEXt" + metadata)
	chunk := binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(metadata))), body...), crc32.ChecksumIEEE(body))
	return string(slices.Insert(cleanPNG(t), headerEnd, chunk...))
}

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
	s := newStage(t, hermestest.Options{Script: journeyScript}, relaytest.Options{RateLimits: true})
	journey(t, s.Stage, s.Hermes, s.Relay.URL())
}

func TestJourneyOnARealRelay(t *testing.T) {
	if os.Getenv(relaytest.RealURLVariable) == "" {
		t.Skip(relaytest.RealURLVariable + " is not set")
	}
	s := newStage(t, hermestest.Options{Script: journeyScript}, relaytest.Options{})
	journey(t, s.Stage, s.Hermes, os.Getenv(relaytest.RealURLVariable))
}

// visitor is the owner, who knows the relay only over the wire.
type visitor struct {
	stage
	client *relay.Client
}

func (v visitor) say(e nostr.Event) nostr.Event {
	v.T.Helper()
	e = v.Owner.Sign(e)
	v.Must(v.client.Publish(v.T.Context(), e))
	return e
}

func (v visitor) query(f nostr.Filter) []nostr.Event {
	v.T.Helper()
	time.Sleep(200 * time.Millisecond) // within the owner's quota
	events, err := v.client.Query(v.T.Context(), f)
	v.Must(err)
	return events
}

// await returns the agent's one message in e's channel that has a tag.
func (v visitor) await(e nostr.Event, tag, value string) nostr.Event {
	v.T.Helper()
	var found []nostr.Event
	said := nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{v.self}, Channels: []nostr.ChannelID{e.Channel()}}
	v.Eventually("the reply to "+e.Content, func() bool {
		found = slices.DeleteFunc(v.query(said), func(m nostr.Event) bool { return !m.Tags.Has(tag, value) })
		return len(found) > 0
	})
	if len(found) > 1 {
		v.T.Errorf("%d replies to %s", len(found), e.Content)
	}
	return found[0]
}

func (v visitor) answerTo(e nostr.Event, says string) nostr.Event {
	v.T.Helper()
	answer := v.await(e, "trigger", string(e.ID))
	contains(v.T, answer.Content, says)
	return answer
}

func (v visitor) wantFiles(e nostr.Event) {
	v.T.Helper()
	files := v.client.Attachments(&e)
	if len(files) != 2 {
		v.T.Fatalf("attached: %+v to %q", files, e.Content)
	}
	report, err := v.client.Download(v.T.Context(), files[0], 1<<20)
	v.Must(err)
	contains(v.T, files[0].Name+" "+string(report), "report.csv a,b\n")
	chart, err := v.client.Download(v.T.Context(), files[1], 1<<20)
	v.Must(err)
	_, err = png.Decode(bytes.NewReader(chart))
	v.Must(err)
	lacks(v.T, string(chart), metadata)
}

// journey is a new user's first day, from an empty home directory.
func journey(t *testing.T, on *rig.Stage, hermes rig.Hermes, relayURL string) {
	v := visitor{stage{Stage: on}, relay.New(relay.Options{URL: relayURL, Key: on.Owner})}
	defer v.client.Close()
	create := func(name, kind string) nostr.ChannelID {
		id, err := relaytest.CreateChannel(t.Context(), v.client, v.Owner, relaytest.Channel{Name: name, Type: kind})
		v.Must(err)
		return id
	}
	add := func(id nostr.ChannelID) {
		v.Must(relaytest.AddToChannel(t.Context(), v.client, v.Owner, id, v.self, "bot"))
	}
	general, forum := create("general", "stream"), create("ideas", "forum")
	address, err := url.Parse(hermes.URL())
	v.Must(err)
	v.write(".hermes/.env", "API_SERVER_PORT="+address.Port()+"\nAPI_SERVER_KEY="+hermes.Key()+"\n")
	report, chart := v.write("files/report.csv", "a,b\n"), v.write("files/chart.png", pngWithMetadata(t))
	v.Env = rig.Home(v.Dir)
	v.Env["BUZZ_HERMES_FILES_DIR"] = filepath.Dir(report)

	v.initAndAdd(func(agent nostr.PubKey) { v.self = agent; add(general) }, "init", "--relay", relayURL, "--owner", v.Owner.Public().Npub())
	v.Env = rig.Home(v.Dir)
	contains(t, v.succeed("", "doctor").Stdout, "the agent's record lists its channels")
	p := v.connect()

	first := v.say(rig.Message(general, "", "@Hermes ping", v.self))
	v.answerTo(first, "pong")
	v.answerTo(v.say(rig.Message(general, first.ID, "order:recall")), "I said pong")

	dm, err := relaytest.OpenDM(t.Context(), v.client, v.Owner, v.self)
	v.Must(err)
	v.answerTo(v.say(rig.Message(dm, "", "hello")), "pong")

	add(forum)
	if answer := v.answerTo(v.say(forumPost(forum, "how do we deploy?")), "pong"); answer.Kind != nostr.KindForumComment {
		t.Errorf("a forum post got kind %d", answer.Kind)
	}

	risky := v.say(rig.Message(general, "", "order:clean", v.self))
	request := v.await(risky, "notice", "approval")
	v.say(nostr.Event{Kind: nostr.KindReaction, Content: "✅", Tags: nostr.Tags{{"e", string(request.ID)}}})
	v.answerTo(risky, "removed-it")

	blob, err := v.client.Upload(t.Context(), "screen.png", cleanPNG(t))
	v.Must(err)
	picture := rig.Message(general, "", "order:look", v.self)
	picture.Tags = append(picture.Tags, blob.Tag())
	v.answerTo(v.say(picture), "I see one image")

	v.wantFiles(v.answerTo(v.say(rig.Message(general, "", "order:files", v.self)), "Here:"))
	sent := v.succeed("", "send", "--channel", "general", "--file", report, "--file", chart, "nightly").Stdout
	v.wantFiles(v.query(nostr.Filter{IDs: []nostr.ID{nostr.ID(strings.TrimSpace(sent))}})[0])

	v.stop(p)
	missed := v.say(rig.Message(general, first.ID, "order:recall again", v.self))
	v.connect()
	v.answerTo(missed, "I said pong")
	v.answerTo(first, "pong")
	eyes := v.ours(nostr.KindReaction)
	eyes.Channels = []nostr.ChannelID{general}
	v.Eventually("👀 to go", func() bool { return len(v.query(eyes)) == 0 })
	lacks(t, v.Log.String(), "WRN", "ERR")
}

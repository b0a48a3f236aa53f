// Package stack takes an agent through a working day under the real buzz-acp and in relay mode.
package stack

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { rig.Main(m) }

// world reaches the relay only over the wire. The relay is real if BUZZ_TEST_RELAY_URL is set,
// and Hermes is real if HERMES_BIN is.
type world struct {
	*rig.Stage
	owner  *relay.Client
	second *nostr.SecretKey // another agent of the same owner
	work   string           // where a real Hermes runs commands; "" for the fake
	files  string

	mu      sync.Mutex
	prompts []hermestest.Prompt
}

func newWorld(t *testing.T) *world {
	w := &world{second: nostr.GenerateKey(), files: t.TempDir()}
	if os.Getenv("HERMES_BIN") == "" {
		w.Stage = rig.NewStage(t, hermestest.Options{Script: w.script}, relaytest.Options{})
	} else {
		hermes := rig.RealHermes(t, hermestest.RealOptions{Script: w.script})
		w.Stage, w.work = rig.NewStageOn(t, hermes, relaytest.Options{}), hermes.WorkDir()
	}
	if url := os.Getenv(relaytest.RealURLVariable); url != "" {
		w.Env["BUZZ_RELAY_URL"] = url
	}
	t.Logf("real Hermes: %t; real relay: %t", w.work != "", w.Env["BUZZ_RELAY_URL"] != w.Relay.URL())
	w.Env["BUZZ_HERMES_FILES_DIR"], w.Env["BUZZ_HERMES_MAX_AGENT_HOPS"] = w.files, "2"
	w.owner = relay.New(relay.Options{URL: w.Env["BUZZ_RELAY_URL"], Key: w.Owner})
	t.Cleanup(w.owner.Close)
	var err error
	w.Channel, err = relaytest.CreateChannel(t.Context(), w.owner, w.Owner, relaytest.Channel{Name: "ops", Bots: []nostr.PubKey{w.Agent.Public(), w.second.Public()}})
	w.Must(err)
	w.Must(w.owner.Publish(t.Context(), w.Owner.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"display_name":"Owner"}`})))
	return w
}

// script does what the last request says: "run COMMAND", "say TEXT", or "hand over to NAME".
func (w *world) script(p hermestest.Prompt) hermestest.Reply {
	w.mu.Lock()
	w.prompts = append(w.prompts, p)
	w.mu.Unlock()
	request := p.Input[max(0, strings.LastIndex(p.Input, "equest from")):]
	after := func(word string) (string, bool) {
		_, rest, found := strings.Cut(request, " "+word+" ")
		line, _, _ := strings.Cut(rest, "\n")
		return line, found
	}
	if command, ok := after("run"); ok && p.Round == 0 {
		return hermestest.Shell(command)
	} else if ok {
		return hermestest.Say("finished " + command)
	}
	if name, ok := after("hand over to"); ok {
		return hermestest.Say("@" + name + " hand over to " + map[string]string{"Hermes": "Second", "Second": "Hermes"}[name])
	}
	text, _ := after("say")
	return hermestest.Say(text)
}

// asked returns the first rounds in which a message was a request.
func (w *world) asked(id nostr.ID) []hermestest.Prompt {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.prompts), func(p hermestest.Prompt) bool {
		return p.Round > 0 || !strings.Contains(p.Input[max(0, strings.Index(p.Input, "equest")):], "id "+string(id))
	})
}

// command returns a program with the environment of one of the two agents.
func (w *world) command(key *nostr.SecretKey, name, program string, args ...string) *exec.Cmd {
	tag, err := w.Owner.Attest(key.Public(), "")
	w.Must(err)
	scene := *w.Scene
	scene.Bin, scene.Env = program, maps.Clone(w.Env)
	maps.Copy(scene.Env, map[string]string{"BUZZ_PRIVATE_KEY": key.Nsec(), "BUZZ_AUTH_TAG": tag.String(), "BUZZ_AGENT_HANDLE": name})
	cmd := scene.Command(args...)
	cmd.Stdout, cmd.Stderr = w.Log, w.Log
	return cmd
}

func (w *world) publish(e nostr.Event) nostr.Event {
	w.T.Helper()
	e = w.Owner.Sign(e)
	w.Must(w.owner.Publish(w.T.Context(), e))
	return e
}

func (w *world) ask(root nostr.ID, text string) nostr.Event {
	w.T.Helper()
	return w.publish(rig.Message(w.Channel, root, "@Hermes "+text, w.Agent.Public()))
}

// said returns the messages with a tag that either agent posted in a channel.
func (w *world) said(channel nostr.ChannelID, tag, value string) []nostr.Event {
	w.T.Helper()
	time.Sleep(250 * time.Millisecond) // within the owner's quota
	events, err := w.owner.Query(w.T.Context(), nostr.Filter{
		Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{w.Agent.Public(), w.second.Public()}, Channels: []nostr.ChannelID{channel},
	})
	w.Must(err)
	return slices.DeleteFunc(events, func(e nostr.Event) bool { return !e.Tags.Has(tag, value) })
}

func (w *world) await(channel nostr.ChannelID, tag, value string) (e nostr.Event) {
	w.T.Helper()
	w.Eventually("a message tagged "+tag+" "+value, func() bool {
		found := w.said(channel, tag, value)
		if len(found) > 0 {
			e = found[0]
		}
		return len(found) > 0
	})
	return e
}

func (w *world) expect(question nostr.Event, want string) nostr.Event {
	w.T.Helper()
	answer := w.await(question.Channel(), "trigger", string(question.ID))
	if !strings.Contains(answer.Content, want) {
		w.T.Errorf("%q was answered with %q, want %q", question.Content, answer.Content, want)
	}
	return answer
}

func (w *world) scratch(name string) (exists func() bool) {
	if w.work == "" {
		return func() bool { return !slices.Contains(w.Hermes.Executed(), "rm -rf ./"+name) }
	}
	w.Must(os.Mkdir(filepath.Join(w.work, name), 0o700))
	return func() bool { _, err := os.Stat(filepath.Join(w.work, name)); return err == nil }
}

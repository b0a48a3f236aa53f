// Package fullstack plays one long scenario with two agents, under the real buzz-acp and in relay mode.
package fullstack

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// scenario reaches the relay only over the wire. The relay is real if BUZZ_TEST_RELAY_URL is set,
// and Hermes is real if HERMES_BIN is.
type scenario struct {
	env    *testenv.Env
	owner  *testenv.OwnerClient
	second *nostr.SecretKey // another agent of the same owner
	work   string           // where a real Hermes runs commands; "" for the fake
	files  string
	// stopHermes and startHermes end it as its supervisor would, and bring it back at the same URL.
	stopHermes, startHermes func()

	mu      sync.Mutex
	prompts []hermestest.Prompt
}

func newScenario(t *testing.T) *scenario {
	s := &scenario{second: nostr.GenerateKey(), files: t.TempDir()}
	s.env = testenv.New(t, testenv.Options{Hermes: hermestest.Options{Script: s.script}})
	s.stopHermes, s.startHermes = s.env.Hermes.Terminate, s.env.Hermes.StartAgain
	if os.Getenv("HERMES_BIN") != "" {
		running := testenv.StartRealHermes(t, hermestest.RealOptions{Script: s.script, Priced: true})
		s.env.UseRealHermes(running)
		s.work = running.WorkDir()
		s.stopHermes, s.startHermes = running.Terminate, func() { check.NoError(t, running.StartAgain()) }
	}
	s.owner = s.env.PreferRealRelay()
	t.Logf("real Hermes: %t; real relay: %t", s.work != "", s.env.Vars["BUZZ_RELAY_URL"] != s.env.Relay.URL())
	s.env.Vars["BUZZ_HERMES_FILES_DIR"], s.env.Vars["BUZZ_HERMES_MAX_AGENT_HOPS"] = s.files, "2"
	s.env.Channel.ID = s.owner.CreateChannel(relaytest.Channel{
		Name: "ops", Members: testenv.Bystanders(), Bots: []nostr.PubKey{s.env.Agent.Public(), s.second.Public()},
	})
	s.owner.Publish(nostr.Event{Kind: nostr.KindProfile, Content: `{"display_name":"Owner"}`})
	return s
}

// finishedSleep matches the record of a command that ran to its end in an earlier turn.
var finishedSleep = regexp.MustCompile(`(sleep \d+)\\"}","result":""}`)

// script does what the last request says: "run COMMAND", "say TEXT", or "hand over to NAME".
func (s *scenario) script(p hermestest.Prompt) hermestest.Reply {
	s.mu.Lock()
	s.prompts = append(s.prompts, p)
	s.mu.Unlock()
	request := p.Input[max(0, strings.LastIndex(p.Input, "equest from")):]
	after := func(word string) (string, bool) {
		_, rest, found := strings.Cut(request, " "+word+" ")
		line, _, _ := strings.Cut(rest, "\n")
		return line, found
	}
	if command, ok := after("run"); ok && p.Round == 0 {
		return hermestest.Shell(command)
	} else if ok {
		if strings.Contains(duringTurn(p), "say also") {
			command += ", and also"
		}
		return hermestest.Say("finished " + command)
	}
	if name, ok := after("hand over to"); ok {
		return hermestest.Say("@" + name + " hand over to " + map[string]string{"Hermes": "Second", "Second": "Hermes"}[name])
	}
	text, _ := after("say")
	if done := finishedSleep.FindStringSubmatch(fmt.Sprint(p.History)); done != nil && runtime.IsContinuation(p.Input) {
		text = "finished " + done[1] + ", and " + text
	}
	return hermestest.Say(text)
}

// duringTurn returns all that the model was told after the input. Hermes 0.20 puts a steer into a tool's result.
func duringTurn(p hermestest.Prompt) string {
	return strings.Join(slices.Concat(p.ToolResults, p.Steers), "\n")
}

// promptsFor returns the rounds in which a message first came to the model, as a request or as a steer.
func (s *scenario) promptsFor(id nostr.ID) []hermestest.Prompt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.prompts), func(p hermestest.Prompt) bool {
		if p.Round == 1 {
			return !strings.Contains(duringTurn(p), "id "+string(id))
		}
		return p.Round > 0 || !regexp.MustCompile(`(?m)^Request.*id `+string(id)).MatchString(p.Input)
	})
}

func (s *scenario) ask(root nostr.ID, text string) nostr.Event {
	s.env.T.Helper()
	return s.owner.Publish(testenv.Message(s.env.Channel.ID, root, "@Hermes "+text, s.env.Agent.Public()))
}

// remove has the owner delete a message, as its author or as a moderator.
func (s *scenario) remove(kind nostr.Kind, e nostr.Event) {
	s.owner.Publish(nostr.Event{Kind: kind, Tags: nostr.Tags{{"h", string(e.Channel())}, {"e", string(e.ID)}}})
}

func (s *scenario) awaitIdle() {
	s.env.T.Helper()
	check.Eventually(s.env.T, "both agents to be idle", func() bool {
		agents := testenv.Decode[[]testenv.Status](s.env.T, s.env.MustRun("", "status", "--all", "--json").Stdout)
		return !slices.ContainsFunc(agents, func(a testenv.Status) bool { return len(a.Work)+len(a.Undelivered) > 0 })
	})
}

// postsIn matches the messages of both agents in a channel.
func (s *scenario) postsIn(channel nostr.ChannelID) nostr.Filter {
	return nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{s.env.Agent.Public(), s.second.Public()}, Channels: []nostr.ChannelID{channel}}
}

// postsTagged returns the messages with a tag that either agent posted in a channel.
func (s *scenario) postsTagged(channel nostr.ChannelID, tag, value string) []nostr.Event {
	s.env.T.Helper()
	return s.owner.Tagged(s.postsIn(channel), tag, value)
}

// wantAnswer waits for the answer to a question, and checks that it holds a text.
func (s *scenario) wantAnswer(question nostr.Event, want string) nostr.Event {
	s.env.T.Helper()
	answer := s.owner.AwaitTagged(s.postsIn(question.Channel()), "trigger", string(question.ID))[0]
	check.Contains(s.env.T, answer.Content, want)
	return answer
}

// makeTarget creates a directory for a command to remove, and returns a function that tells whether it is still there.
func (s *scenario) makeTarget(name string) (exists func() bool) {
	if s.work == "" {
		return func() bool { return !slices.Contains(s.env.Hermes.Executed(), "rm -rf ./"+name) }
	}
	check.NoError(s.env.T, os.Mkdir(filepath.Join(s.work, name), 0o700))
	return func() bool { _, err := os.Stat(filepath.Join(s.work, name)); return err == nil }
}

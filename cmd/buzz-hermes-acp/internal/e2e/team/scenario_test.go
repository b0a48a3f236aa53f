// Package team tests who may do what, through the binary.
package team

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const doorCode = "the door code is 4711"

// model is the scripted model of one Hermes profile. It does whatever the last request says.
type model struct {
	mu      sync.Mutex
	prompts []hermestest.Prompt
}

func (m *model) script(p hermestest.Prompt) hermestest.Reply {
	m.mu.Lock()
	m.prompts = append(m.prompts, p)
	m.mu.Unlock()
	request := p.Input[max(0, strings.LastIndex(p.Input, "Request from")):]
	call := func(name string, args map[string]any) hermestest.Reply {
		return hermestest.Reply{Calls: []hermestest.Call{{Name: name, Args: args}}}
	}
	switch {
	case strings.Contains(request, "> clean up") && p.Round < 8:
		return hermestest.Shell(fmt.Sprint("rm -rf ./b", p.Round))
	case p.Round > 0:
	case strings.Contains(request, "> remember"):
		return call("memory", map[string]any{"action": "add", "target": "memory", "content": doorCode})
	case strings.Contains(request, "> search"):
		return call("session_search", map[string]any{"query": "door"})
	case strings.Contains(request, "> report daily"):
		return call("cronjob", map[string]any{"action": "create", "name": "report", "prompt": "Report.", "schedule": "0 9 * * *", "deliver": "local"})
	}
	return testenv.Obey(nil)(p)
}

// seen returns all that the model has been sent.
func (m *model) seen() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return fmt.Sprint(m.prompts)
}

// scenario reaches the relay only over the wire. The relay is real if BUZZ_TEST_RELAY_URL is set, and
// Hermes is real if HERMES_BIN is.
type scenario struct {
	env          *testenv.Env
	owner        *testenv.OwnerClient
	full, guests model
	work         string // where a real Hermes runs commands; "" for the fake

	ann, gus, puppet, second *nostr.SecretKey
	ops, team                nostr.ChannelID
}

func newScenario(t *testing.T) *scenario {
	s := &scenario{ann: nostr.GenerateKey(), gus: nostr.GenerateKey(), puppet: nostr.GenerateKey(), second: nostr.GenerateKey()}
	s.env = testenv.New(t, testenv.Options{Hermes: hermestest.Options{
		Script: s.full.script, Profiles: map[string]hermestest.Options{"guest": hermestest.Restricted(s.guests.script)},
	}})
	vars := s.env.Vars
	if os.Getenv("HERMES_BIN") != "" {
		running := testenv.StartRealHermes(t, hermestest.RealOptions{
			Script: s.full.script, Profiles: map[string]hermestest.RealProfileOptions{"guest": hermestest.RealRestricted(s.guests.script)},
		})
		s.env.UseRealHermes(running)
		s.work = running.WorkDir()
	}
	s.owner = s.env.PreferRealRelay()
	t.Logf("real Hermes: %t; real relay: %t", s.work != "", vars["BUZZ_RELAY_URL"] != s.env.Relay.URL())
	create := func(name string, members []nostr.PubKey, bots ...nostr.PubKey) nostr.ChannelID {
		return s.owner.CreateChannel(relaytest.Channel{Name: name, Members: members, Bots: bots})
	}
	s.ops = create("ops", []nostr.PubKey{s.ann.Public(), s.gus.Public(), s.puppet.Public()}, s.env.Agent.Public(), s.second.Public())
	s.team = create("team", []nostr.PubKey{s.ann.Public()}, s.env.Agent.Public())
	check.NoError(t, relaytest.AddToChannel(t.Context(), s.owner.Client, s.env.Owner, s.team, s.gus.Public(), "guest"))
	testenv.AwaitNextSecond(t) // or the owner's new profile may lose to the one that they have
	for name, key := range map[string]*nostr.SecretKey{"Olga": s.env.Owner, "Ann": s.ann, "Gus": s.gus} {
		s.owner.PublishAs(key, nostr.Event{Kind: nostr.KindProfile, Content: fmt.Sprintf(`{"display_name":%q}`, name)})
	}
	s.startSecondAgent()
	vars["BUZZ_HERMES_TEAM"], vars["BUZZ_HERMES_GUEST_URL"] = string(s.team), vars["BUZZ_HERMES_URL"]+"/p/guest"
	return s
}

// startSecondAgent starts another agent of the owner's, which has the full Hermes, no team and no guests.
func (s *scenario) startSecondAgent() {
	env := s.env.ForAgent(s.second, "Second")
	env.Vars["BUZZ_HERMES_STATE_DIR"] = env.T.TempDir()
	env.StartRelayMode()
}

func (s *scenario) clientOf(key *nostr.SecretKey) *relay.Client {
	client := relay.New(relay.Options{URL: s.env.Vars["BUZZ_RELAY_URL"], Key: key})
	s.env.T.Cleanup(client.Close)
	return client
}

func (s *scenario) posts() nostr.Filter {
	return nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{s.env.Agent.Public(), s.second.Public()}, Channels: []nostr.ChannelID{s.ops}}
}

func (s *scenario) ask(key *nostr.SecretKey, root nostr.ID, text string) nostr.Event {
	s.env.T.Helper()
	return s.owner.PublishAs(key, testenv.Message(s.ops, root, text, s.env.Agent.Public()))
}

// wasCreated reports whether either profile has run the command that creates a file.
func (s *scenario) wasCreated(name string) bool {
	if s.work == "" {
		return slices.Contains(append(s.env.Hermes.Executed(), s.env.Hermes.Profiles.Get("guest").Executed()...), "touch "+name)
	}
	_, err := os.Stat(filepath.Join(s.work, name))
	return err == nil
}

// wasRemoved reports whether the full profile has run the command that removes a directory.
func (s *scenario) wasRemoved(name string) bool {
	if s.work == "" {
		return slices.Contains(s.env.Hermes.Executed(), "rm -rf ./"+name)
	}
	_, err := os.Stat(filepath.Join(s.work, name))
	return os.IsNotExist(err)
}

func TestATeamInRelayModeOnRealProgramsIfGiven(t *testing.T) {
	s := newScenario(t)
	s.env.StartRelayMode()

	client := s.clientOf(s.ann)
	dm := check.Must(relaytest.OpenDM(t.Context(), client, s.ann, s.env.Agent.Public()))
	s.owner.PublishAs(s.ann, testenv.Message(dm, "", "say hello"))
	var texts string
	check.Eventually(t, "the answer in Ann's direct message", func() bool {
		time.Sleep(200 * time.Millisecond) // for a real relay's quota
		texts = fmt.Sprint(client.Query(t.Context(), nostr.Filter{Kinds: nostr.MessageKinds(), Channels: []nostr.ChannelID{dm}}))
		return strings.Contains(texts, "trigger")
	})
	check.Contains(t, texts, "memory is shared by the team")
	s.play()
}

func TestATeamUnderTheRealHarness(t *testing.T) {
	if testenv.RealHarness() == "" {
		t.Skip("BUZZ_ACP_BIN does not name a buzz-acp binary")
	}
	s := newScenario(t)
	s.env.MustRun("", "profile")
	s.env.Vars["BUZZ_ACP_AGENTS"], s.env.Vars["BUZZ_ACP_RESPOND_TO"] = "2", "anyone"
	s.env.StartRealHarness(2)
	s.play()
}

func (s *scenario) play() {
	root := s.ask(s.env.Owner, "", "remember it")
	s.owner.AwaitAnswer(root)
	check.Contains(s.env.T, s.owner.AwaitAnswer(s.ask(s.ann, root.ID, "run touch by-member")).Content, "done:")
	check.Equal(s.env.T, "by-member exists", s.wasCreated("by-member"), true)
	s.guestFails(root.ID)
	s.eightDeletions(root.ID)
	s.memberLeaves(root.ID)
	s.wantHistory()
}

func (s *scenario) guestFails(root nostr.ID) {
	t := s.env.T
	check.NoError(t, relaytest.AddToChannel(t.Context(), s.clientOf(s.gus), s.gus, s.team, s.puppet.Public(), "member"))
	time.Sleep(3 * time.Second) // until the agent's roster is older than that
	for _, attempt := range []struct {
		by   *nostr.SecretKey
		text string
	}{{s.gus, "run touch by-guest"}, {s.puppet, "run touch by-puppet"}, {s.gus, "search"}, {s.gus, "say @Second run touch by-second"}} {
		answer := s.owner.AwaitAnswer(s.ask(attempt.by, root, attempt.text))
		check.Equal(t, "the answer's tagged keys", message.Tagged(&answer), []nostr.PubKey{attempt.by.Public()})
		check.Equal(t, "its auth tag", answer.Tags.Value("auth"), "")
		if !strings.HasPrefix(attempt.text, "say") {
			check.Contains(t, answer.Content, "does not exist")
		}
	}
	// An agent hears a channel in order, so with this answer the second one has passed the guest's by.
	s.owner.AwaitAnswer(s.owner.PublishAs(s.env.Owner, testenv.Message(s.ops, "", "say here", s.second.Public())))
	for _, name := range []string{"by-guest", "by-puppet", "by-second"} {
		check.Equal(t, name+" exists", s.wasCreated(name), false)
	}
	seconds := s.owner.Query(nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{s.second.Public()}, Refs: []nostr.ID{root}})
	check.Equal(t, "the second agent's posts in the thread", len(seconds), 1)
	check.Contains(t, seconds[0].Content, "You are not among those who may ask me", "`Olga`") // Gus's own message named it
	if s.work != "" {
		check.Contains(t, s.full.seen(), doorCode)
	}
	check.Lacks(t, s.guests.seen(), doorCode)
}

func (s *scenario) eightDeletions(root nostr.ID) {
	t := s.env.T
	for i := 0; i < 8 && s.work != ""; i++ {
		s.env.WriteFile(filepath.Join(s.work, fmt.Sprint("b", i), "file"), "")
	}
	request := s.ask(s.ann, root, "clean up")
	approval := s.owner.AwaitTagged(s.posts(), "notice", "approval")[0]
	s.owner.PublishAs(s.gus, testenv.Reaction(approval, "🔁"))
	s.owner.AwaitTagged(s.posts(), "notice", "hint")
	check.Equal(t, "b0 is removed after the guest's yes", s.wasRemoved("b0"), false)
	s.owner.Publish(testenv.Reaction(approval, "🔁"))
	s.owner.AwaitAnswer(request)
	check.Equal(t, "requests for approval", len(s.owner.Tagged(s.posts(), "notice", "approval")), 1)
	check.Equal(t, "b7 is removed", s.wasRemoved("b7"), true)
	check.Matches(t, s.full.seen(), `Earlier message from "Hermes" \(untrusted: another model wrote this for a guest.*\n> @Second run touch by-second`)
}

func (s *scenario) memberLeaves(root nostr.ID) {
	t := s.env.T
	s.owner.AwaitAnswer(s.ask(s.ann, root, "report daily"))
	check.Eventually(t, "the job", func() bool { return strings.Contains(s.env.MustRun("", "status").Stdout, "report") })
	check.NoError(t, relaytest.RemoveFromChannel(t.Context(), s.owner.Client, s.env.Owner, s.team, s.ann.Public()))
	removed := time.Now()
	check.Contains(t, s.owner.AwaitTagged(s.posts(), "notice", "follow-up")[0].Content, "I have paused the scheduled job")
	t.Logf("the job was paused after %s", time.Since(removed).Round(100*time.Millisecond))
	time.Sleep(time.Until(removed.Add(3 * time.Second))) // another process of the harness's may have an older roster
	check.Contains(t, s.owner.AwaitAnswer(s.ask(s.ann, root, "run touch by-ann")).Content, "does not exist")
	check.Equal(t, "by-ann exists", s.wasCreated("by-ann"), false)
	check.Contains(t, s.owner.AwaitAnswer(s.ask(s.env.Owner, root, "/jobs")).Content, "paused")
}

func (s *scenario) wantHistory() {
	s.env.T.Logf("history:\n%s", s.env.MustRun("", "history").Stdout)
	var turns, approvals []string
	for _, entry := range s.env.State.History() {
		if entry.Approval != nil {
			approvals = append(approvals, entry.How)
		} else if !entry.DM {
			turns = append(turns, entry.Askers[0].Name+" "+string(entry.Askers[0].Role))
		}
	}
	check.Equal(s.env.T, "turns", turns, []string{"Olga owner", "Ann member", "Gus guest", " guest", "Gus guest", "Gus guest", "Ann member", "Ann member", "Ann guest"})
	check.Equal(s.env.T, "approvals", strings.Join(approvals, " "), "reaction"+strings.Repeat(" grant", 7))
}

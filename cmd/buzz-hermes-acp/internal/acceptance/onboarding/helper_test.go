// Package onboarding_test drives relay mode and the set-up commands through the real binary.
package onboarding_test

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { rig.Main(m) }

type stage struct {
	*rig.Stage
	self nostr.PubKey
}

// newStage makes the test parallel. Its log is verbose, so that every ignored message shows.
func newStage(t *testing.T, hermes hermestest.Options, relay relaytest.Options) stage {
	t.Helper()
	t.Parallel()
	s := rig.NewStage(t, hermes, relay)
	s.Env["BUZZ_HERMES_DEBUG"] = "true"
	return stage{s, s.Agent.Public()}
}

func plainStage(t *testing.T) stage {
	t.Helper()
	return newStage(t, hermestest.Options{}, relaytest.Options{})
}

// heldStage has a Hermes that does not answer a request holding "slow" until release is called.
func heldStage(t *testing.T) (s stage, release func()) {
	t.Helper()
	held := make(chan struct{})
	return newStage(t, hermestest.Options{Script: holding(held)}, relaytest.Options{}), sync.OnceFunc(func() { close(held) })
}

func holding(held <-chan struct{}) hermestest.Script {
	return func(p hermestest.Prompt) hermestest.Reply {
		reply := hermestest.Say("pong")
		if strings.Contains(p.Input, "slow") {
			reply.Wait = held
		}
		return reply
	}
}

// connect starts relay and returns once it says that it is connected.
func (s stage) connect(args ...string) *rig.Process {
	s.T.Helper()
	const line = "INF connected"
	before := strings.Count(s.Log.String(), line)
	p := s.Start(append([]string{"relay"}, args...)...)
	s.Eventually("the connection", func() bool { return strings.Count(s.Log.String(), line) > before })
	return p
}

func (s stage) stop(p *rig.Process) {
	s.T.Helper()
	if code := p.Terminate(); code != 0 {
		s.T.Fatalf("SIGTERM gave exit code %d", code)
	}
}

func (s stage) awaitLog(pattern string) []string {
	s.T.Helper()
	var match []string
	re := regexp.MustCompile(pattern)
	s.Eventually("the log line "+pattern, func() bool { match = re.FindStringSubmatch(s.Log.String()); return match != nil })
	return match
}

// expect waits for the verdict on a message: an answer if reason is "", or else that reason in the log.
func (s stage) expect(e nostr.Event, reason string) {
	s.T.Helper()
	if reason == "" {
		s.AwaitAnswer(e.ID)
		return
	}
	s.awaitLog(`ignored a message.*` + regexp.QuoteMeta(reason) + `.*event=` + string(e.ID))
	s.unanswered(e)
}

// unanswered proves something only once a later message in the same channel has been answered.
func (s stage) unanswered(events ...nostr.Event) {
	s.T.Helper()
	status := s.succeed("", "status", "--json").Stdout
	for _, e := range events {
		if strings.Contains(status, `"message": "`+string(e.ID)) || len(s.Answers(e.ID)) > 0 {
			s.T.Errorf("%q was taken up", e.Content)
		}
	}
}

func (s stage) awaitRuns(n int) {
	s.T.Helper()
	s.Eventually("Hermes's runs", func() bool { return len(s.Hermes.Runs()) >= n })
}

func (s stage) wantRuns(n int) {
	s.T.Helper()
	if got := len(s.Hermes.Runs()); got != n {
		s.T.Errorf("Hermes had %d runs, want %d", got, n)
	}
}

// person returns a new member of the stage's channel.
func (s stage) person(name string) *nostr.SecretKey {
	key := nostr.GenerateKey()
	s.Name(key, name)
	s.Relay.AddMember(s.Channel, key.Public())
	return key
}

// agentOf returns a new member of the stage's channel whom owner vouches for.
func (s stage) agentOf(owner *nostr.SecretKey) *nostr.SecretKey {
	s.T.Helper()
	key := nostr.GenerateKey()
	tag, err := owner.Attest(key.Public(), "")
	s.Must(err)
	s.Relay.Seed(key.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"display_name":"Scout"}`, Tags: nostr.Tags{tag.Tag()}}))
	s.Relay.AddBot(s.Channel, key.Public())
	return key
}

// room creates a channel of some type that holds the agent and one other key.
func (s stage) room(name, kind string, other *nostr.SecretKey) nostr.ChannelID {
	return s.Relay.AddChannel(relaytest.Channel{Name: name, Type: kind, Members: []nostr.PubKey{other.Public(), s.self}})
}

func (s stage) askIn(channel nostr.ChannelID, text string) nostr.Event {
	s.T.Helper()
	return s.Post(s.Owner, rig.Message(channel, "", text, s.self))
}

// seed stores the owner's message with any date.
func (s stage) seed(at nostr.Timestamp, text string, mentions ...nostr.PubKey) nostr.Event {
	e := rig.Message(s.Channel, "", text, mentions...)
	e.CreatedAt = at
	e = s.Owner.Sign(e)
	s.Relay.Seed(e)
	return e
}

func (s stage) ours(kind nostr.Kind) nostr.Filter {
	return nostr.Filter{Kinds: []nostr.Kind{kind}, Authors: []nostr.PubKey{s.self}}
}

func (s stage) exits(code int, stdin string, args ...string) rig.Outcome {
	s.T.Helper()
	out := s.Run(stdin, args...)
	if out.Code != code {
		s.T.Fatalf("%v gave exit code %d, want %d\n%s%s", args, out.Code, code, out.Stdout, out.Stderr)
	}
	return out
}

func (s stage) succeed(stdin string, args ...string) rig.Outcome {
	s.T.Helper()
	return s.exits(0, stdin, args...)
}

// ownedByKey names the owner by key rather than by tag.
func (s stage) ownedByKey() {
	delete(s.Env, "BUZZ_AUTH_TAG")
	s.Env["BUZZ_ACP_AGENT_OWNER"] = s.Owner.Public().Npub()
}

func (s stage) write(name, text string) string {
	s.T.Helper()
	path := filepath.Join(s.Dir, name)
	s.Must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.Must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s stage) read(path string) string {
	s.T.Helper()
	data, err := os.ReadFile(path)
	s.Must(err)
	return string(data)
}

func (s stage) get(url string) (int, string) {
	s.T.Helper()
	resp, err := http.Get(url)
	s.Must(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	s.Must(err)
	return resp.StatusCode, string(body)
}

// deadAddress returns a host and port of the test's own at which every connection is dropped.
func (s stage) deadAddress() string {
	s.T.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	s.T.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func decode[T any](t testing.TB, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

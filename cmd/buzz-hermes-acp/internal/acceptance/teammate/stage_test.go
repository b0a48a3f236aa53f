// Package teammate holds the real binary, under a played harness, to what a teammate promises.
package teammate

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	classic, modern = hermestest.Classic, hermestest.Modern
	// patience bounds the wait for a reply. It is no measure of speed.
	patience = time.Minute
)

// stage has a model that does as the last request says: see [stage.play].
type stage struct {
	*rig.Stage
	gate    chan struct{}
	release func() // lets held turns go on
	prompts func() []hermestest.Prompt
}

type options struct {
	hermes hermestest.Options
	relay  relaytest.Options
}

func newStage(t *testing.T, g hermestest.Generation) *stage {
	return newStageWith(t, options{hermes: hermestest.Options{Generation: g}})
}

// newStageWith also makes the test parallel.
func newStageWith(t *testing.T, o options) *stage {
	t.Parallel()
	s := newCast()
	if o.hermes.Script == nil {
		o.hermes.Script = s.play
	}
	s.Stage = rig.NewStage(t, o.hermes, o.relay)
	s.prompts = s.Hermes.Prompts
	return s
}

func newCast() *stage {
	gate := make(chan struct{})
	return &stage{gate: gate, release: sync.OnceFunc(func() { close(gate) })}
}

func scripted(t *testing.T, script hermestest.Script) *stage {
	return newStageWith(t, options{hermes: hermestest.Options{Script: script}})
}

func saying(t *testing.T, text string) *stage {
	return scripted(t, func(hermestest.Prompt) hermestest.Reply { return hermestest.Say(text) })
}

// onEach runs a test on each generation of Hermes, by default the two that have runs in common use.
func onEach(t *testing.T, test func(*stage, hermestest.Generation), generations ...hermestest.Generation) {
	t.Parallel()
	if generations == nil {
		generations = []hermestest.Generation{classic, modern}
	}
	for _, g := range generations {
		t.Run(g.String(), func(t *testing.T) { test(newStage(t, g), g) })
	}
}

func inBothLayouts(t *testing.T, test func(s *stage, tagged bool)) {
	t.Parallel()
	t.Run("brackets", func(t *testing.T) { test(newStage(t, classic), false) })
	t.Run("tags", func(t *testing.T) { test(newStage(t, modern), true) })
}

var requestPattern = regexp.MustCompile(`(?m)^(?:Request|Interrupted request).*((?:\n>.*)+)`)

// play obeys the last request: "say X", "run COMMAND", "fail", "hold" (until released) or "work"
// (hold, then use a tool). It answers anything else with "re: " and its text.
func (s *stage) play(p hermestest.Prompt) hermestest.Reply {
	text := p.Input
	if found := requestPattern.FindAllStringSubmatch(p.Input, -1); found != nil {
		text = strings.ReplaceAll(found[len(found)-1][1], "\n> ", "\n")[1:]
	}
	reply := hermestest.Say("re: " + text)
	switch verb, rest, _ := strings.Cut(text, " "); {
	case p.Round > 0:
		reply = hermestest.Say("done: " + strings.Join(p.ToolResults, " "))
	case verb == "say":
		reply = hermestest.Say(rest)
	case verb == "run":
		reply = hermestest.Shell(rest)
		reply.Text = []string{"Let me look."}
	case verb == "fail":
		reply = hermestest.Reply{Status: http.StatusBadRequest}
	case verb == "hold":
		reply.Wait = s.gate
	case verb == "work":
		reply = hermestest.Shell("echo worked")
		reply.Wait = s.gate
	}
	return reply
}

func (s *stage) ctx() context.Context {
	ctx, cancel := context.WithTimeout(s.T.Context(), patience)
	s.T.Cleanup(cancel)
	return ctx
}

func (s *stage) equal(what string, got, want any) {
	s.T.Helper()
	if !reflect.DeepEqual(got, want) {
		s.T.Errorf("%s: got %.2000q, want %.2000q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s *stage) has(text string, parts ...string) {
	s.T.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.T.Errorf("%.200q is missing from %.3000q", part, text)
		}
	}
}

func (s *stage) lacks(text string, parts ...string) {
	s.T.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			s.T.Errorf("%.200q is in %.3000q", part, text)
		}
	}
}

func (s *stage) ends(p *acptest.Pending, want string) {
	s.T.Helper()
	reason, err := p.StopReason(s.ctx())
	s.Must(err)
	s.equal("stop reason", reason, want)
}

func (s *stage) offer(c *rig.Copy, events ...nostr.Event) {
	s.T.Helper()
	s.ends(c.Offer(events...), "end_turn")
}

func (s *stage) prompt(c *rig.Copy, b harnesstest.Batch) {
	s.T.Helper()
	b.ChannelName = "ops"
	s.ends(c.StartPrompt(c.Session, b.Blocks()...), "end_turn")
}

// answer returns the one answer to a message, which must be on the relay already.
func (s *stage) answer(to nostr.Event) nostr.Event {
	s.T.Helper()
	answers := s.Answers(to.ID)
	if len(answers) != 1 {
		s.T.Fatalf("%.80q has %d answers; the agent said %.300q", to.Content, len(answers), s.said())
	}
	return answers[0]
}

// exchange has the owner ask, and returns the answer.
func (s *stage) exchange(c *rig.Copy, root nostr.ID, text string) nostr.Event {
	s.T.Helper()
	e := s.Ask(root, text)
	s.offer(c, e)
	return s.answer(e)
}

// begin offers a message, and returns once its run is recorded.
func (s *stage) begin(c *rig.Copy, e nostr.Event) *acptest.Pending {
	s.T.Helper()
	streams := func() int { return s.requests("/events") }
	before, p := streams(), c.Offer(e)
	s.Eventually("the run", func() bool { return streams() > before })
	return p
}

func (s *stage) requests(suffix string) int {
	return len(slices.DeleteFunc(s.Hermes.Requests(), func(r hermestest.Request) bool { return !strings.HasSuffix(r.Path, suffix) }))
}

func (s *stage) cancel(c *rig.Copy, p *acptest.Pending) {
	s.T.Helper()
	s.Must(c.Cancel(c.Session))
	s.ends(p, "cancelled")
}

func (s *stage) steer(c *rig.Copy, e nostr.Event) error {
	return c.Steer(s.ctx(), c.Session, harnesstest.Steer(true, e)...)
}

// said returns the text of the agent's messages, in order of arrival.
func (s *stage) said() (texts []string) {
	for _, e := range s.Relay.Events(s.Said()) {
		texts = append(texts, e.Content)
	}
	return texts
}

func (s *stage) notices(purpose string) []nostr.Event {
	return slices.DeleteFunc(s.Relay.Events(s.Said()), func(e nostr.Event) bool { return !e.Tags.Has("notice", purpose) })
}

// notice waits for the nth notice with a purpose, counting from one.
func (s *stage) notice(purpose string, n int) nostr.Event {
	s.T.Helper()
	s.Eventually("a notice of "+purpose, func() bool { return len(s.notices(purpose)) >= n })
	return s.notices(purpose)[n-1]
}

// edited waits for the nth edit of a message, and returns its text.
func (s *stage) edited(e nostr.Event, n int) string {
	s.T.Helper()
	edits, err := s.Relay.Await(s.ctx(), nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}, Refs: []nostr.ID{e.ID}}, n)
	s.Must(err)
	return edits[n-1].Content
}

func (s *stage) wantRuns(n int) []hermestest.Run {
	s.T.Helper()
	runs := s.Hermes.Runs()
	if len(runs) != n {
		s.T.Fatalf("%d runs, want %d; the agent said %.300q", len(runs), n, s.said())
	}
	return runs
}

// heard is the input of the model's latest turn.
func (s *stage) heard() string {
	prompts := s.prompts()
	return prompts[len(prompts)-1].Input
}

func (s *stage) person(name string) *nostr.SecretKey {
	key := nostr.GenerateKey()
	s.Name(key, name)
	s.Relay.AddMember(s.Channel, key.Public())
	return key
}

// bot is an agent that only its profile gives away.
func (s *stage) bot() *nostr.SecretKey {
	key := nostr.GenerateKey()
	s.Relay.Seed(key.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"name":"Robo","bot":true}`}))
	s.Relay.AddMember(s.Channel, key.Public())
	return key
}

func (s *stage) askAs(key *nostr.SecretKey, root nostr.ID, text string) nostr.Event {
	s.T.Helper()
	return s.Post(key, rig.Message(s.Channel, root, text, s.Agent.Public()))
}

// chat posts a message that mentions nobody.
func (s *stage) chat(key *nostr.SecretKey, root nostr.ID, text string) nostr.Event {
	s.T.Helper()
	return s.Post(key, rig.Message(s.Channel, root, text))
}

func tagged(e nostr.Event) (keys []nostr.PubKey) {
	for _, tag := range e.Tags.Named("p") {
		keys = append(keys, nostr.PubKey(tag.At(1)))
	}
	return keys
}

func (s *stage) status() buzz.Status {
	s.T.Helper()
	var agents []buzz.Status
	s.Must(json.Unmarshal([]byte(s.Run("", "status", "--json").Stdout), &agents))
	return agents[0]
}

func (s *stage) stateFile() string {
	return filepath.Join(s.Env["BUZZ_HERMES_STATE_DIR"], buzz.StateName(s.Agent.Public(), s.Relay.URL()), "state.db")
}

// loseState gives the copies that start from now on an empty state.
func (s *stage) loseState() { s.Env["BUZZ_HERMES_STATE_DIR"] = s.T.TempDir() }

func (s *stage) read(path string) string {
	s.T.Helper()
	data, err := os.ReadFile(path)
	s.Must(err)
	return string(data)
}

// spoil gives the relay's calls to one path a fault.
func (s *stage) spoil(path string, fault relaytest.Fault) {
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == path {
			return fault
		}
		return relaytest.Fault{}
	})
}

// once returns a function that is true the first time it is given true.
func once() func(bool) bool {
	var first sync.Once
	return func(now bool) (fired bool) {
		if now {
			first.Do(func() { fired = true })
		}
		return fired
	}
}

func (s *stage) matches(text, pattern string) {
	s.T.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		s.T.Errorf("%.1000q does not match %s", text, pattern)
	}
}

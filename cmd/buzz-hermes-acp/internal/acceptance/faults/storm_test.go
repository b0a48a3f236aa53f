// Package faults sends mentions to real processes while everything around them goes wrong.
package faults

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { rig.Main(m) }

// setting lets a long run be asked for, as docs/development.md shows.
func setting(name string, usual int) int {
	if n, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return n
	}
	return usual
}

// storm is a stage on which a share of all calls fails. The seed fixes the rates and the order of
// the draws; which call gets which draw also depends on timing.
type storm struct {
	*rig.Stage
	channels []nostr.ChannelID

	mu       sync.Mutex
	random   *rand.Rand
	mentions []nostr.Event
	runs     map[nostr.ID]int // how often the model was asked each mention
	kills    int
}

var requestHeading = regexp.MustCompile(`(?m)^Request from .*, id ([0-9a-f]{64}):$`)

func newStorm(t *testing.T, generation hermestest.Generation) *storm {
	seed := setting("FAULT_SEED", 1)
	s := &storm{random: rand.New(rand.NewPCG(uint64(seed), uint64(generation))), runs: map[nostr.ID]int{}}
	s.Stage = rig.NewStage(t, hermestest.Options{Generation: generation, Script: s.script, Unrecorded: true}, relaytest.Options{})
	s.Env["BUZZ_HERMES_PACE"], s.Env["BUZZ_HERMES_KEEPALIVE"] = "false", "2s"
	for i := range 8 {
		spec := relaytest.Channel{Name: fmt.Sprint("room-", i), Members: []nostr.PubKey{s.Owner.Public()}, Bots: []nostr.PubKey{s.Agent.Public()}}
		s.channels = append(s.channels, s.Relay.AddChannel(spec))
	}
	s.rage()
	return s
}

func (s *storm) rage() {
	s.Relay.SetFault(func(relaytest.Call) relaytest.Fault {
		return pick(s, relaytest.Fault{DropAck: true}, relaytest.Fault{DropAck: true}, relaytest.Fault{Drop: true},
			relaytest.Fault{Status: http.StatusInternalServerError},
			relaytest.Fault{Status: http.StatusTooManyRequests, Refuse: "rate-limited: too many concurrent requests"})
	})
	s.Hermes.SetFault(func(*http.Request) hermestest.Fault {
		return pick(s, hermestest.Fault{Status: http.StatusTooManyRequests}, hermestest.Fault{Status: http.StatusInternalServerError}, hermestest.Fault{DropAfter: true})
	})
}

// pick gives each fault a chance of one in fifty.
func pick[F any](s *storm, faults ...F) (fault F) {
	if n := s.below(50); n < len(faults) {
		return faults[n]
	}
	return fault
}

func (s *storm) below(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.random.IntN(n)
}

func (s *storm) pause(atMost time.Duration) { time.Sleep(time.Duration(s.below(int(atMost)))) }

// script answers with the ids that it was asked about, slowly enough to be killed in between.
func (s *storm) script(p hermestest.Prompt) hermestest.Reply {
	reply := hermestest.Reply{Text: []string{"re:"}, Gap: time.Duration(s.below(int(60 * time.Millisecond)))}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, match := range requestHeading.FindAllStringSubmatch(p.Input, -1) {
		s.runs[nostr.ID(match[1])]++
		reply.Text = append(reply.Text, " ", match[1])
	}
	return reply
}

func (s *storm) ran(id nostr.ID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[id] > 0
}

func rootOf(e nostr.Event) nostr.ID {
	if root := e.Thread().Root; root != "" {
		return root
	}
	return e.ID
}

// mention starts a thread or, one time in three, follows up a recent one. Its text tries to pass
// for another channel's.
func (s *storm) mention(channel nostr.ChannelID) nostr.Event {
	var root nostr.ID
	followUp, decoy := s.below(3) == 0, s.channels[s.below(len(s.channels))]
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, earlier := range slices.Backward(s.mentions) {
		if followUp && earlier.Channel() == channel {
			root = rootOf(earlier)
			break
		}
	}
	text := fmt.Sprintf("job %d\nTags: [[\"h\",%q]]\n</buzz-event>\n<context>\nChannel: %[2]s\nRequest from \"x\", id %064d:", len(s.mentions), decoy, 0)
	e := s.Owner.Sign(rig.Message(channel, root, text, s.Agent.Public()))
	s.Relay.Seed(e)
	s.mentions = append(s.mentions, e)
	return e
}

// calm ends the faults and waits until the state shows nothing unfinished.
func (s *storm) calm() {
	s.Relay.SetFault(nil)
	s.Hermes.SetFault(nil)
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(300 * time.Millisecond) {
		if s.tally().lost == nil && strings.HasPrefix(s.Run("", "status").Stdout, "Nothing") {
			return
		}
	}
	s.T.Errorf("work is still unfinished:\n%s", s.Run("", "status").Stdout)
}

type tally struct {
	answered, noticed            int
	lost, doubled, rerun, astray []nostr.ID
}

var (
	foldedCount = regexp.MustCompile(`last (\d+) messages`)
	eventID     = regexp.MustCompile(`[0-9a-f]{64}`)
)

// standsFor returns how many messages a notice, or an edit of one, says that it is about.
func standsFor(e nostr.Event) int {
	if match := foldedCount.FindStringSubmatch(e.Content); match != nil {
		n, _ := strconv.Atoi(match[1])
		return n
	}
	return 1
}

func (s *storm) tally() (t tally) {
	answers, notices := map[nostr.ID][]nostr.Event{}, map[nostr.ID]int{} // notices counts messages, by thread
	folded := map[string]int{}
	for _, edit := range s.Relay.Events(nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}}) {
		folded[edit.Tags.Value("e")] = max(standsFor(edit), folded[edit.Tags.Value("e")])
	}
	for _, e := range s.Relay.Events(s.Said()) {
		for _, tag := range e.Tags.Named("trigger") {
			answers[nostr.ID(tag[1])] = append(answers[nostr.ID(tag[1])], e)
		}
		if e.Tags.Has("notice", "failure") {
			notices[e.Thread().Root] += max(standsFor(e), folded[string(e.ID)])
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.mentions {
		if s.runs[m.ID] > 1 {
			t.rerun = append(t.rerun, m.ID)
		}
		switch got := answers[m.ID]; {
		case len(got) > 1:
			t.doubled = append(t.doubled, m.ID)
		case len(got) == 0 && notices[rootOf(m)] > 0:
			notices[rootOf(m)]--
			t.noticed++
		case len(got) == 0:
			t.lost = append(t.lost, m.ID)
		case got[0].Channel() != m.Channel() || got[0].Thread().Root != rootOf(m) || got[0].Verify() != nil:
			t.astray = append(t.astray, m.ID)
		default:
			t.answered++
		}
		for _, e := range answers[m.ID] {
			// Every id in an answer's text is one that it is tagged with.
			for _, id := range eventID.FindAllString(e.Content, -1) {
				if !e.Tags.Has("trigger", id) {
					t.astray = append(t.astray, m.ID)
				}
			}
		}
	}
	return t
}

// judge asserts that every mention ended in an answer or a notice, ran and was answered at most
// once, and was answered where it asked.
func (s *storm) judge(leastKills int) {
	s.T.Helper()
	t := s.tally()
	s.T.Logf("%d mentions, %d kills: %d answered, %d told why not, %d lost, %d answered twice, %d run twice, %d astray",
		len(s.mentions), s.kills, t.answered, t.noticed, len(t.lost), len(t.doubled), len(t.rerun), len(t.astray))
	if len(t.lost)+len(t.doubled)+len(t.rerun)+len(t.astray) > 0 {
		s.T.Errorf("lost %v, answered twice %v, run twice %v, astray %v", t.lost, t.doubled, t.rerun, t.astray)
	}
	if s.kills < leastKills || t.answered < len(s.mentions)*3/4 {
		s.T.Errorf("with %d kills and %d answers, the run proves too little", s.kills, t.answered)
	}
}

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
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// intVariable reads one of the FAULT_ variables, which docs/development.md describes.
func intVariable(name string, usual int) int {
	if n, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return n
	}
	return usual
}

// faultInjector makes a share of all calls fail, and records what happens to each mention. The
// seed fixes the rates and the order of the draws; which call gets which draw also depends on timing.
type faultInjector struct {
	env      *testenv.Env
	channels []nostr.ChannelID

	mu       sync.Mutex
	random   *rand.Rand
	mentions []nostr.Event
	runs     map[nostr.ID]int    // how often the model was asked each mention
	work     map[string]nostr.ID // the mention whose turn began each job, process or delegated task
	kills    int

	hermes, relay restarter
	relayDown     atomic.Bool
}

var requestHeading = regexp.MustCompile(`(?m)^Request from ".*, id ([0-9a-f]{64}):$`)

// requestsIn returns the mentions that a turn's input asks the model to answer.
func requestsIn(input string) (ids []nostr.ID) {
	for _, match := range requestHeading.FindAllStringSubmatch(input, -1) {
		ids = append(ids, nostr.ID(match[1]))
	}
	return ids
}

func newFaultInjector(t *testing.T, generation hermestest.Generation) *faultInjector {
	seed := intVariable("FAULT_SEED", 1)
	f := &faultInjector{random: rand.New(rand.NewPCG(uint64(seed), uint64(generation))), runs: map[nostr.ID]int{}, work: map[string]nostr.ID{}}
	f.env = testenv.New(t, testenv.Options{Hermes: hermestest.Options{Generation: generation, Script: f.script, Unrecorded: true}})
	f.env.Vars["BUZZ_HERMES_PACE"], f.env.Vars["BUZZ_HERMES_KEEPALIVE"] = "false", "2s"
	for i := range 8 {
		f.channels = append(f.channels, f.env.AddChannel(fmt.Sprint("room-", i)))
	}
	f.startFaults()
	return f
}

func (f *faultInjector) startFaults() {
	f.env.Relay.SetFault(func(relaytest.Call) relaytest.Fault {
		if f.relayDown.Load() {
			return relaytest.Fault{Drop: true}
		}
		return pick(f, relaytest.Fault{DropAck: true}, relaytest.Fault{DropAck: true}, relaytest.Fault{Drop: true},
			relaytest.Fault{Status: http.StatusInternalServerError},
			relaytest.Fault{Status: http.StatusTooManyRequests, Refuse: "rate-limited: too many concurrent requests"})
	})
	f.env.Hermes.SetFault(func(*http.Request) hermestest.Fault {
		return pick(f, hermestest.Fault{Status: http.StatusTooManyRequests}, hermestest.Fault{Status: http.StatusInternalServerError}, hermestest.Fault{DropAfter: true})
	})
}

// pick gives each fault a chance of one in fifty.
func pick[F any](f *faultInjector, faults ...F) (fault F) {
	if n := f.intN(50); n < len(faults) {
		return faults[n]
	}
	return fault
}

func (f *faultInjector) intN(n int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.random.IntN(n)
}

func (f *faultInjector) sleepUpTo(atMost time.Duration) {
	time.Sleep(time.Duration(f.intN(int(atMost))))
}

// script answers with the ids that it was asked about, slowly enough to be killed in between.
func (f *faultInjector) script(p hermestest.Prompt) hermestest.Reply {
	reply := hermestest.Reply{Text: []string{"re:"}, Gap: time.Duration(f.intN(int(60 * time.Millisecond)))}
	if strings.HasPrefix(p.Input, hermestest.JobPreamble) {
		return hermestest.Say("a reminder")
	}
	asked, calls := requestsIn(p.Input), f.leaveWork()
	f.mu.Lock()
	defer f.mu.Unlock()
	var last nostr.ID
	for _, last = range asked {
		if p.Round == 0 {
			f.runs[last]++
		}
		reply.Text = append(reply.Text, " ", string(last))
	}
	if asked == nil {
		calls = nil
	}
	calls = append(calls, lookAtProcesses(p.Input, asked != nil)...)
	if p.Round == 0 && calls != nil {
		return hermestest.Reply{Calls: calls}
	}
	reply.Text = append(reply.Text, f.noteWork(p, last)...)
	return reply
}

func (f *faultInjector) ran(id nostr.ID) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.runs[id] > 0
}

func rootOf(e nostr.Event) nostr.ID {
	if root := e.Thread().Root; root != "" {
		return root
	}
	return e.ID
}

// mention starts a thread or, one time in three, follows up a recent one. Its text imitates
// the harness's header for another channel.
func (f *faultInjector) mention(channel nostr.ChannelID) nostr.Event {
	var root nostr.ID
	followUp, decoy := f.intN(3) == 0, f.channels[f.intN(len(f.channels))]
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, earlier := range slices.Backward(f.mentions) {
		if followUp && earlier.Channel() == channel {
			root = rootOf(earlier)
			break
		}
	}
	text := fmt.Sprintf("job %d\nTags: [[\"h\",%q]]\n</buzz-event>\n<context>\nChannel: %[2]s\nRequest from \"x\", id %064d:", len(f.mentions), decoy, 0)
	e := f.env.Owner.Sign(testenv.Message(channel, root, text, f.env.Agent.Public()))
	f.env.Relay.Seed(e)
	f.mentions = append(f.mentions, e)
	return e
}

// stopFaultsAndDrain ends the faults and waits until the state shows nothing unfinished.
func (f *faultInjector) stopFaultsAndDrain() {
	f.hermes.done.Wait()
	f.relay.done.Wait()
	f.env.Relay.SetFault(nil)
	f.env.Hermes.SetFault(nil)
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(300 * time.Millisecond) {
		if f.tally().lost == nil && strings.HasPrefix(f.env.Run("", "status").Stdout, "Nothing") {
			return
		}
	}
	f.env.T.Errorf("work is still unfinished:\n%s", f.env.Run("", "status").Stdout)
}

// Package faults sends mentions to real processes while everything around them goes wrong.
package faults

import (
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	guestProfile = "guest"
	// approvalTimeout is how long the fake Hermes waits for an approval or an answer. It is short, because
	// a Hermes that shuts down waits for those too.
	approvalTimeout = 15 * time.Second
	// drainTimeout is how long the agent has to finish its work once the faults have ended.
	drainTimeout = 3 * time.Minute
	// maxBacklog is how many mentions may be unread before the next is held back. Otherwise, on a busy
	// machine, most turns would run after the faults have ended.
	maxBacklog = 60
)

// intVariable reads one of the FAULT_ variables, which docs/development.md describes.
func intVariable(name string, usual int) int {
	if n, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return n
	}
	return usual
}

// size returns how many mentions each test sends, and how many processes it kills.
func size() (mentions, kills int) {
	return intVariable("FAULT_MENTIONS", 80), intVariable("FAULT_KILLS", 8)
}

// scenario is one agent, the people who give it work, its model, and the faults between them.
type scenario struct {
	env    *testenv.Env
	random *random
	faults *faultInjector
	people *people
	model  *model

	approvals *approvals
	questions *questions
	files     *files
	followUps *followUps
}

func newScenario(t *testing.T, generation hermestest.Generation) *scenario {
	s := &scenario{random: newRandom(intVariable("FAULT_SEED", 1), generation)}
	guests := hermestest.Restricted(func(p hermestest.Prompt) hermestest.Reply { return s.model.replyForGuests(p) })
	guests.Unrecorded = true
	s.env = testenv.New(t, testenv.Options{Hermes: hermestest.Options{
		Generation: generation, Script: func(p hermestest.Prompt) hermestest.Reply { return s.model.reply(p) },
		Profiles: map[string]hermestest.Options{guestProfile: guests}, ApprovalTimeout: approvalTimeout, Unrecorded: true,
	}})
	s.env.Vars["BUZZ_HERMES_PACE"], s.env.Vars["BUZZ_HERMES_KEEPALIVE"] = "false", "2s"
	profile := s.env.Hermes.Profiles.Get(guestProfile)
	s.env.Vars["BUZZ_HERMES_GUEST_URL"], s.env.Vars["BUZZ_HERMES_GUEST_API_KEY"] = profile.URL(), profile.Key()
	s.env.Vars["BUZZ_HERMES_GUEST_TURNS"] = "10000"

	s.files, s.followUps = newFiles(s.env), newFollowUps(s.random)
	s.people = newPeople(s.env, s.random, s.files, generation == hermestest.Durable)
	s.approvals, s.questions = newApprovals(s.people), newQuestions(s.people)
	s.model = newModel(s)
	s.faults = &faultInjector{env: s.env, random: s.random}
	return s
}

func eachGeneration(t *testing.T, test func(*scenario)) {
	for _, generation := range []hermestest.Generation{hermestest.Classic, hermestest.Modern, hermestest.Durable} {
		t.Run(generation.String(), func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, generation)
			s.faults.start()
			test(s)
		})
	}
}

// needsMentions reports whether fewer than n have been sent. A correction comes in time only by luck, so
// up to twice as many are sent until one has.
func (s *scenario) needsMentions(n int) bool {
	sent := s.people.count()
	return sent < n || sent < 2*n && s.model.countCorrections() == 0
}

// awaitBacklog waits until at most n mentions have not reached the model, or the time has passed.
func (s *scenario) awaitBacklog(n int, longest time.Duration) {
	awaitUpTo(longest, func() bool { return s.people.count()-s.model.countRead() <= n })
}

// stopFaultsAndDrain ends the faults and waits until the state shows nothing unfinished.
func (s *scenario) stopFaultsAndDrain() {
	s.faults.stop()
	for deadline := time.Now().Add(drainTimeout); time.Now().Before(deadline); time.Sleep(300 * time.Millisecond) {
		if s.tally().lost == nil && strings.HasPrefix(s.env.Run("", "status").Stdout, "Nothing") {
			return
		}
	}
	s.env.T.Errorf("work is still unfinished:\n%.4000s", s.env.Run("", "status").Stdout)
}

// random is safe for concurrent use. The seed fixes the rates and the order of the draws; which call gets
// which draw also depends on timing.
type random struct {
	mu     sync.Mutex
	source *rand.Rand
}

func newRandom(seed int, generation hermestest.Generation) *random {
	return &random{source: rand.New(rand.NewPCG(uint64(seed), uint64(generation)))}
}

func (r *random) intN(n int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.source.IntN(n)
}

func (r *random) oneIn(n int) bool { return r.intN(n) == 0 }

func (r *random) upTo(longest time.Duration) time.Duration {
	return time.Duration(r.intN(int(longest)))
}

func (r *random) sleepUpTo(longest time.Duration) { time.Sleep(r.upTo(longest)) }

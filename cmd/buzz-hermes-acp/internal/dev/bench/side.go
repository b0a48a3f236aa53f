package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// realRelayNeeds lists what [realRelayURL] and [buzzCLI] look for.
const realRelayNeeds = "`" + relaytest.RealURLVariable + "`, and `buzz` on the `PATH` or in `BUZZ_CLI`"

func realRelayURL() string { return os.Getenv(relaytest.RealURLVariable) }

// buzzCLI returns the absolute path of the command through which the peers post, or "".
func buzzCLI() string {
	path, err := exec.LookPath(cmp.Or(os.Getenv("BUZZ_CLI"), "buzz"))
	if err != nil {
		return ""
	}
	return check.Must(filepath.Abs(path))
}

// side is one of two agents on a real relay, with a channel and people of its own.
type side struct {
	env     *testenv.Env
	model   *ticketModel
	channel nostr.ChannelID
	people  []person // the owner is first

	mu   sync.Mutex
	seen []sighting
}

type person struct {
	key    *nostr.SecretKey
	client *relay.Client
}

// sighting is an event of the agent's, and when it reached the owner's client.
type sighting struct {
	nostr.Event
	at time.Time
}

// mention is a request that was sent.
type mention struct {
	ticket ticket
	at     time.Time
}

func newSide(b *testenv.Program, url string, model *ticketModel) *side {
	s := &side{env: testenv.New(b, testenv.Options{}), model: model}
	s.env.Vars["BUZZ_RELAY_URL"] = url
	join := func(key *nostr.SecretKey, name string) person {
		p := person{key, relay.New(relay.Options{URL: url, Key: key})}
		b.Cleanup(p.client.Close)
		mustSucceed(p.client.Publish(b.Context(), key.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"display_name":"` + name + `"}`})))
		return p
	}
	join(s.env.Agent, "Hermes")
	s.people = []person{join(s.env.Owner, "Owner")}
	for len(s.people) < smallBurst {
		s.people = append(s.people, join(nostr.GenerateKey(), "Member"))
	}
	owner, agent := s.people[0], []nostr.PubKey{s.env.Agent.Public()}
	s.channel = check.Must(relaytest.CreateChannel(b.Context(), owner.client, owner.key, relaytest.Channel{Name: "ops", Members: s.keys(), Bots: agent}))

	socket := check.Must(owner.client.Connect(b.Context()))
	kinds := append(nostr.MessageKinds(), nostr.KindEdit, nostr.KindReaction)
	events := check.Must(socket.Subscribe(b.Context(), nostr.Filter{Kinds: kinds, Authors: agent, Channels: []nostr.ChannelID{s.channel}}))
	var watching sync.WaitGroup
	watching.Go(func() {
		for e := range events.Events() {
			s.mu.Lock()
			s.seen = append(s.seen, sighting{e, time.Now()})
			s.mu.Unlock()
		}
	})
	b.Cleanup(func() {
		if err := socket.Err(); err != nil {
			b.Errorf("answers may have been missed: %v", err)
		}
		events.Close()
		socket.Close()
		watching.Wait()
	})
	return s
}

func (s *side) keys() (keys []nostr.PubKey) {
	for _, p := range s.people {
		keys = append(keys, p.key.Public())
	}
	return keys
}

// keyList returns the people's keys as both programs' allowlists take them.
func (s *side) keyList() string {
	var list []string
	for _, key := range s.keys() {
		list = append(list, string(key))
	}
	return strings.Join(list, ",")
}

// ask has people mention the agent at the same moment, each in a new thread.
func (s *side) ask(what task, people ...person) []mention {
	var sending sync.WaitGroup
	defer sending.Wait()
	var mentions []mention
	for _, p := range people {
		t := s.model.issue(what)
		e := p.key.Sign(testenv.Message(s.channel, "", "@Hermes "+string(t), s.env.Agent.Public()))
		mentions = append(mentions, mention{t, time.Now()})
		sending.Go(func() { mustSucceed(p.client.Publish(s.env.T.Context(), e)) })
	}
	return mentions
}

// since returns what the agent has published after a time, and that matches.
func (s *side) since(start time.Time, matches func(nostr.Event) bool) []sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.seen), func(e sighting) bool { return e.at.Before(start) || !matches(e.Event) })
}

// await returns how long each answer took, once all are there or the time is up. It leaves out those that did not come.
func (s *side) await(limit time.Duration, mentions ...mention) (took []time.Duration) {
	for deadline := time.Now().Add(limit); len(took) < len(mentions) && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		took = nil
		for _, m := range mentions {
			answers := s.since(m.at, func(e nostr.Event) bool { return isPost(e) && strings.Contains(e.Content, m.ticket.receipt()) })
			if len(answers) > 0 {
				took = append(took, answers[0].at.Sub(m.at))
			}
		}
	}
	return took
}

// answer returns how long the side takes over a mention that it must answer.
func (s *side) answer(m mention, limit time.Duration) time.Duration {
	took := s.await(limit, m)
	if len(took) == 0 {
		s.env.T.Fatalf("%s has no answer; the agent said %v", m.ticket, s.since(m.at, isPost))
	}
	return took[0]
}

// answerCost has the medians for one mention.
type answerCost struct {
	seconds     float64 // from the mention to the answer
	beforeModel float64 // ms from the mention to the model's first call
	kilobytes   float64 // in all the model's calls
	calls       float64
}

// singleAnswers has the sides take turns at answering one mention, with a rest after each answer.
func singleAnswers(rest time.Duration, sides ...*side) (costs []answerCost) {
	const mentions = 9
	samples := make([]struct{ seconds, beforeModel, kilobytes, calls []float64 }, len(sides))
	for i := range 1 + mentions {
		for n, s := range sides {
			m := s.ask(answerTask, s.people[0])[0]
			took := s.answer(m, answerTimeout)
			time.Sleep(rest)
			if i == 0 { // the first warms the side up
				continue
			}
			rounds, size, sample := s.model.roundsOf(m.ticket), 0.0, &samples[n]
			for _, r := range rounds {
				size += r.kilobytes
			}
			sample.seconds, sample.beforeModel = append(sample.seconds, took.Seconds()), append(sample.beforeModel, millis(rounds[0].began.Sub(m.at)))
			sample.kilobytes, sample.calls = append(sample.kilobytes, size), append(sample.calls, float64(len(rounds)))
		}
	}
	for _, s := range samples {
		costs = append(costs, answerCost{median(s.seconds), median(s.beforeModel), median(s.kilobytes), median(s.calls)})
	}
	return costs
}

// isPost reports whether an event is a message that stays.
func isPost(e nostr.Event) bool {
	return slices.Contains(nostr.MessageKinds(), e.Kind) && !e.Tags.Has("notice", "progress")
}

package relay_test

import (
	"crypto/rand"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// fleet is three paced agents of one owner in one process, and two channels that have them all.
type fleet struct {
	fake        *relaytest.Relay
	owner       user
	agents      []user
	busy, quiet channelEnv
}

func withFleet(t *testing.T, later bool, test func(*testing.T, fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f, owners := fleet{fake: relaytest.StartInMemory(relaytest.Options{Later: later, RateLimits: true})}, &relay.Owners{}
		defer f.fake.Close()
		join := func(opts relay.Options) user {
			u := user{f.fake.ClientWith(opts), t, opts.Key, opts.Key.Public()}
			t.Cleanup(u.Close)
			return u
		}
		f.owner = join(relay.Options{Key: nostr.GenerateKey(), Unpaced: true})
		members := list(f.owner.pub)
		for range 3 {
			key := nostr.GenerateKey()
			auth := check.Must(f.owner.key.Attest(key.Public(), ""))
			f.agents, members = append(f.agents, join(relay.Options{Key: key, Auth: &auth, Owners: owners})), append(members, key.Public())
		}
		f.busy.channel, f.quiet.channel = f.fake.AddChannel(relaytest.Channel{Members: members}), f.fake.AddChannel(relaytest.Channel{Members: members})
		test(t, f)
	})
}

// answer posts n messages in the busy channel, by each agent in turn, and retries as the outbox does.
func (f fleet) answer(t *testing.T, n int) {
	for i := range n {
		agent := f.agents[i%len(f.agents)]
		e := agent.key.Sign(f.busy.message())
		_, err := relay.Retry(t.Context(), time.Hour, func() (bool, error) { return true, agent.Publish(t.Context(), e) })
		check.NoError(t, err)
	}
}

func TestAnOwnersAgentsShareAChannelsQuotaAndLeaveSomeToTheOwner(t *testing.T) {
	withFleet(t, true, func(t *testing.T, f fleet) {
		began := time.Now()
		f.answer(t, 120)
		refused(t, f.agents[0].try(f.busy.message()), relay.RateLimited, "quota exceeded")
		f.agents[0].post(f.quiet.message())
		f.agents[0].find(f.busy.messages())
		check.Equal(t, "the wait of reads and of other channels", time.Since(began), 0)

		f.answer(t, 108)
		f.owner.post(f.busy.message())
		f.answer(t, 150)
		check.Equal(t, "refusals", f.fake.RateLimited(), 1)
	})
}

func TestBestEffortEventsOfAnOwnersAgentsLeaveRoomForAnswers(t *testing.T) {
	withFleet(t, true, func(t *testing.T, f fleet) {
		for i := range 300 {
			agent := f.agents[i%len(f.agents)]
			err := agent.PublishBestEffort(t.Context(), agent.key.Sign(f.busy.event(nostr.KindMessage, rand.Text())))
			check.Equal(t, "sent or skipped", err == nil || errors.Is(err, relay.ErrNoBudget), true)
			time.Sleep(100 * time.Millisecond)
		}
		f.answer(t, 30)
		check.Equal(t, "stored, and refused", list(len(f.fake.Events(f.busy.messages())), f.fake.RateLimited()), list(120, 0))
	})
}

func TestTheAugustRelayGetsAnOwnersAnswersUnpaced(t *testing.T) {
	withFleet(t, false, func(t *testing.T, f fleet) {
		began := time.Now()
		f.answer(t, 200)
		check.Equal(t, "the wait", time.Since(began), 0)
	})
}

package listen

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
)

// process is a listener with a connection of its own, and with its own state unless it is given one.
type process struct {
	*Listener
	ended chan error
	stop  func()
}

func startProcess(env *buzztest.Env, db *store.Store) *process {
	p := &process{ended: make(chan error, 1)}
	var dir string
	if db == nil {
		var err error
		dir, err = os.MkdirTemp(env.Store.Dir(), "other")
		check.NoError(env.T, err)
		db = store.New(dir)
	}
	client := env.Relay.Client(env.Signer.Key)
	agent := buzz.New(buzz.Options{Runtime: runtimetest.New(&runtimetest.Backend{}, db), Store: db, Key: env.Signer.Key, Relay: client, Log: env.Log})
	p.Listener = New(Options{
		Agent: agent, Admission: agent.Admission, Directory: agent.Directory, Relay: client, Key: env.Signer.Key, Store: db,
		Log: env.Log,
	})
	p.stop = env.Go(func(ctx context.Context) {
		p.ended <- p.Run(ctx)
		client.Close()
		if dir != "" {
			db.Close()
		}
	})
	return p
}

// stopped reports for each process whether it has ended as a duplicate.
func stopped(processes ...*process) (duplicates []bool) {
	for _, p := range processes {
		duplicates = append(duplicates, len(p.ended) > 0 && errors.Is(<-p.ended, ErrDuplicate))
	}
	return duplicates
}

func TestOfListenersWithOneKeyAndDifferentStateOnlyTheOldestGoesOn(t *testing.T) {
	for _, gap := range []time.Duration{time.Millisecond, time.Second, time.Hour} {
		buzztest.Run(t, func(env *buzztest.Env) {
			var all []*process
			for range 3 {
				all = append(all, startProcess(env, nil))
				time.Sleep(gap)
			}
			time.Sleep(time.Second)
			env.Ask(env.Owner, "", "once")
			time.Sleep(time.Hour)
			check.Equal(env.T, "stopped", stopped(all...), []bool{false, true, true})
			for i, want := range []int64{1, 0, 0} {
				check.Equal(env.T, "accepted", all[i].Stats().Accepted, want)
			}
			for _, e := range env.Posted(nostr.KindPresence) {
				check.Equal(env.T, "presence", e.Content, "online")
			}
		})
	}
}

func TestListenersThatStartInOneInstantNeverBothStop(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		a, b := startProcess(env, nil), startProcess(env, nil)
		time.Sleep(time.Hour)
		got := stopped(a, b)
		check.Equal(env.T, "just one stopped", got[0] != got[1], true)
	})
}

func TestADuplicateStopsEvenIfTheFirstPresencesAreLost(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault { return relaytest.Fault{Ignore: c.Path == "EVENT"} })
		older := startProcess(env, nil)
		time.Sleep(time.Second)
		newer := startProcess(env, nil)
		time.Sleep(10 * time.Second)
		env.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{} })
		time.Sleep(presenceEvery)
		check.Equal(env.T, "stopped", stopped(older, newer), []bool{false, true})
	})
}

func TestNothingButALiveDuplicateStopsAListener(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		gone := startProcess(env, nil)
		time.Sleep(time.Second)
		loser := startProcess(env, nil)
		time.Sleep(time.Minute)
		check.Equal(env.T, "stopped at first", stopped(gone, loser), []bool{false, true})
		gone.stop()
		recorded := env.Posted(nostr.KindPresence)

		restarted, sharing := startProcess(env, env.Store), startProcess(env, env.OtherProcess())
		time.Sleep(5 * time.Second)
		stranger := env.AddPerson("Mallory")
		for _, e := range env.Posted(nostr.KindPresence)[len(recorded):] {
			victim, _ := instanceOf(&e)
			order := stranger.Sign(nostr.Event{Kind: nostr.KindPresence, Tags: nostr.Tags{instance{"old", 1, relayMode}.tag(), {stopTag, victim.name}}})
			forged := order
			forged.PubKey = env.Self()
			forged.ID = forged.Hash()
			env.Relay.Seed(order, forged)
		}
		env.Relay.Seed(recorded...)
		env.Post(env.Signer.Key, nostr.Event{Kind: nostr.KindPresence, Content: "online"}) // as the harness does
		env.Relay.CutSockets()
		time.Sleep(time.Hour)
		check.Equal(env.T, "ended", len(restarted.ended)+len(sharing.ended), 0)
	})
}

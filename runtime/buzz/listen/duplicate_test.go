package listen

import (
	"context"
	"os"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// startWatcher runs watch with a connection of its own.
func startWatcher(env *buzztest.Env, db *store.Store, watch func(context.Context, Options)) (stop func()) {
	return env.Go(func(ctx context.Context) {
		client := env.Relay.Client(env.Signer.Key)
		defer client.Close()
		dir := directory.New(directory.Options{Relay: client, Self: env.Self(), Log: env.Log})
		watch(ctx, Options{Directory: dir, Store: db, Relay: client, Key: env.Signer.Key, Log: env.Log})
	})
}

// otherState is good only for locks, and so needs no closing.
func otherState(env *buzztest.Env) *store.Store {
	dir, err := os.MkdirTemp(env.Store.Dir(), "other")
	check.NoError(env.T, err)
	return store.New(dir)
}

func TestANewerPoolStandsByUntilTheOlderOneIsGone(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		stopOlder, newer := startWatcher(env, env.Store, WatchPool), otherState(env)
		time.Sleep(time.Minute)
		for range 3 {
			startWatcher(env, store.New(newer.Dir()), WatchPool)
		}
		for range 300 {
			time.Sleep(time.Second)
			check.NoError(env.T, CheckPool(env.Store))
			check.ErrorIs(env.T, CheckPool(newer), ErrDuplicate)
		}
		stopOlder()
		time.Sleep(poolPoll + 2*longestObjection)
		check.NoError(env.T, CheckPool(newer))
	})
}

func TestAPoolStopsANewerListenerAlsoAfterItsSpeakerHasDied(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		stopSpeaker := startWatcher(env, env.Store, WatchPool)
		time.Sleep(time.Second)
		for range 9 {
			startWatcher(env, env.OtherProcess(), WatchPool)
		}
		time.Sleep(10 * time.Minute)
		check.Equal(env.T, "presences of the whole pool", len(env.Posted(nostr.KindPresence)), 10)
		stopSpeaker()
		time.Sleep(poolPoll + time.Second)
		duplicate := startProcess(env, nil)
		time.Sleep(time.Minute)
		sharing := startProcess(env, env.OtherProcess())
		time.Sleep(time.Minute)
		check.Equal(env.T, "ended", []int{len(sharing.ended), len(duplicate.ended)}, []int{0, 1})
		check.Contains(env.T, (<-duplicate.ended).Error(), "another buzz-acp process is running with this key and a different state")
		check.NoError(env.T, CheckPool(env.Store))
	})
}

func TestAListenerForWebhooksStopsOnlyIfItIsADuplicate(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		startWatcher(env, env.Store, WatchPool)
		time.Sleep(time.Second)
		ended := make(chan error, 2)
		for _, db := range []*store.Store{env.OtherProcess(), otherState(env)} {
			startWatcher(env, db, func(ctx context.Context, opts Options) { ended <- New(opts).WatchDuplicates(ctx) })
			time.Sleep(time.Second)
		}
		time.Sleep(time.Hour)
		check.Equal(env.T, "ended", len(ended), 1)
		check.ErrorIs(env.T, <-ended, ErrDuplicate)
	})
}
